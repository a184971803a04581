import os
import pickle
import sys

import box_room
import numpy as np
import pytest
import torch
from evaluation.layouts import (
    ALIGNMENT,
    cubes,
    write,
    write_cloud,
    write_objects,
    write_ply,
    write_processed,
    write_scannet,
)
from PIL import Image

from llava3d_ros import InputError
from llava3d_ros.datasets.catalog import open_dataset
from llava3d_ros.datasets.pickles import read_pickle, read_torch
from llava3d_ros.scene.file import write_scene

SCAN = cubes()


def read(root, **options):
    return open_dataset("scans", root, "all", **options).scan(SCAN.id)


def assert_is_the_scan(scan):
    np.testing.assert_allclose(scan.xyz, SCAN.xyz, atol=1e-5)
    np.testing.assert_array_equal(scan.rgb, SCAN.rgb)
    np.testing.assert_array_equal(scan.instances, SCAN.instances)
    assert scan.names == SCAN.names
    assert (scan.xyz.dtype, scan.rgb.dtype) == (np.float32, np.uint8)


@pytest.mark.parametrize("layout", [write_scannet, write_processed])
def test_scannet_layouts_give_the_aligned_scan_and_its_segments(tmp_path, layout):
    layout(tmp_path, SCAN)
    scan = read(tmp_path)
    assert_is_the_scan(scan)
    np.testing.assert_array_equal(scan.superpoints, SCAN.superpoints)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("label_type", ["u4", "i4", "f4"])
def test_a_labelled_cloud_reads_alike_in_every_encoding(tmp_path, encoding, label_type):
    write_cloud(tmp_path, SCAN, encoding=encoding, label_type=label_type)
    assert_is_the_scan(read(tmp_path))


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
@pytest.mark.parametrize("share", [0, 0.005, 0.5, 0.9995])
def test_a_cloud_that_is_cut_off_is_refused(tmp_path, encoding, share):
    path = write_cloud(tmp_path, SCAN, encoding=encoding)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{path.name} is cut off"):
        read(tmp_path)


def test_a_cloud_needs_labels_that_are_ids(tmp_path):
    path = tmp_path / "clouds" / f"{SCAN.id}.ply"
    write_ply(path, SCAN.xyz, SCAN.rgb)
    with pytest.raises(InputError, match="has no label"):
        read(tmp_path)
    write_ply(path, SCAN.xyz, SCAN.rgb, SCAN.instances, label_type="i4")
    with pytest.raises(InputError, match=r"vertex 600: .* got -1"):
        read(tmp_path)


def test_typed_labels_become_scannet200_classes(tmp_path):
    write_scannet(tmp_path, cubes(("books", "stick", "zeppelin")))
    table = (
        "id\traw_category\tcategory\n22\tbooks\tbook\n1163\tobject\tobject\n1163\tstick\tstick\n"
    )
    write(tmp_path / "scannetv2-labels.combined.tsv", table)
    dataset = open_dataset("scannet200", tmp_path, "all")
    names = dataset.scan(SCAN.id).names
    assert names == {0: "book", 1: "object", 2: "zeppelin"}
    assert [name in dataset.classes for name in names.values()] == [True, True, False]


def test_segments_of_another_mesh_are_refused(tmp_path):
    folder = write_scannet(tmp_path, SCAN)
    write(next(folder.glob("*.segs.json")), {"segIndices": [1, 2]})
    with pytest.raises(InputError, match="2 segments for the 800 vertices"):
        read(tmp_path)


def test_frames_beside_a_mesh_are_aligned_with_it(tmp_path):
    folder, frame = write_scannet(tmp_path, SCAN), box_room.view(box_room.pose(0))
    for kind, picture in (("color", frame.color), ("depth", frame.depth)):
        Image.fromarray(picture).save(write(folder / kind / "0.png", b""))
        matrix = "130 0 79.5 0\n0 130 59.5 0\n0 0 1 0\n0 0 0 1\n"
        write(folder / "intrinsic" / f"intrinsic_{kind}.txt", matrix)
    np.savetxt(write(folder / "pose" / "0.txt", b""), frame.T_world_camera)
    (keyframe,) = read(tmp_path).read_keyframes()
    np.testing.assert_allclose(keyframe.T_world_camera, ALIGNMENT @ frame.T_world_camera, atol=1e-6)


def test_a_saved_scene_with_boxes_is_a_scan_without_masks(tmp_path):
    write_objects(tmp_path, SCAN, boxes=True)
    write_scene(SCAN.scene, tmp_path / "anywhere.scene")
    scan = read(tmp_path, maps={SCAN.id: tmp_path / "anywhere.scene"})
    assert scan.boxes[1].tolist() == [2.5, 0.5, 0.5, 1, 1, 1]
    assert set(scan.instances) == {-1}
    assert scan.scene is scan.mapped
    np.testing.assert_array_equal(scan.scene.xyz, SCAN.xyz)


def test_a_split_comes_from_its_list_or_its_folder(tmp_path):
    write_processed(tmp_path, SCAN, "train")
    assert open_dataset("scannet200", tmp_path, "train").scan_ids == [SCAN.id]
    with pytest.raises(InputError, match=r"no scannetv2_val\.txt"):
        open_dataset("scannet200", tmp_path, "val")
    write(tmp_path / "meta" / "scannetv2_val.txt", f"{SCAN.id}\r\nscene0002_00\r\n")
    with pytest.raises(InputError, match=r"lacks 1 of the 2 scans .* scene0002_00"):
        open_dataset("scannet200", tmp_path, "val")
    assert open_dataset("scannet200", tmp_path, "val", skip_missing=True).scan_ids == [SCAN.id]


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def dump(content, path, protocol=4):
    path.write_bytes(pickle.dumps(content, protocol))


@pytest.mark.parametrize(("save", "load"), [(dump, read_pickle), (torch.save, read_torch)])
def test_a_pickle_cannot_run_code(tmp_path, save, load):
    save({"coord": np.array([MakesAFolder(tmp_path / "ran")])}, tmp_path / "scan.pth")
    with pytest.raises(InputError, match="more than tensors and arrays"):
        load(tmp_path / "scan.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_of_any_pickle_protocol_are_read(tmp_path, protocol):
    dump({"a": ALIGNMENT, "b": np.float32(2)}, tmp_path / "a.pkl", protocol)
    content = read_pickle(tmp_path / "a.pkl")
    assert (content["a"].tolist(), content["b"]) == (ALIGNMENT.tolist(), 2)


@pytest.mark.parametrize("core", [b"numpy.core.", b"numpy._core."])
def test_arrays_of_either_numpy_are_read(tmp_path, core):
    data = pickle.dumps(ALIGNMENT, 2).replace(b"numpy._core.", b"numpy.core.")
    path = write(tmp_path / "a.pkl", data.replace(b"numpy.core.", core))
    assert read_pickle(path).tolist() == ALIGNMENT.tolist()


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    write_cloud(tmp_path, SCAN)
    monkeypatch.setitem(sys.modules, "trimesh.exchange.ply", None)
    with pytest.raises(InputError, match=r"pip install '\.\[eval\]'"):
        read(tmp_path)

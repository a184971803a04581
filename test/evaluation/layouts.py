"""Writes scans and sentences the way that each data set's makers do."""

import json
import pickle

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from llava3d_ros.datasets import Scan

ALIGNMENT = np.eye(4)
ALIGNMENT[:3, :3] = Rotation.from_euler("z", 90, degrees=True).as_matrix()
ALIGNMENT[:3, 3] = (1.0, -2.0, 0.25)
_PLY_TYPES = {"f4": "float", "u1": "uchar", "u4": "uint", "i4": "int"}


def cubes(names=("chair", "table", "wall"), points=200, id="scene0001_00"):
    """Object k fills the unit cube that starts at x = 2k. One more cube has no label."""
    random = np.random.default_rng(0)
    count = len(names) + 1
    cube = np.repeat(np.arange(count), points)
    xyz = random.uniform(0, 1, (count, points, 3))
    xyz[:, 0], xyz[:, 1] = 0, 1
    xyz = (xyz.reshape(-1, 3) + np.outer(2 * cube, [1, 0, 0])).astype(np.float32)
    rgb = random.integers(0, 256, xyz.shape, np.uint8)
    superpoints = (np.arange(len(xyz)) // (points // 2)).astype(np.int32)
    instances = np.where(cube < len(names), cube, -1).astype(np.int32)
    return Scan(id, xyz, rgb, superpoints, instances, dict(enumerate(names)))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes | str):
        content = json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_lines(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def write_ply(path, xyz, rgb, labels=None, *, encoding="binary_little_endian", label_type="u4"):
    """With a face, as a mesh has, unless it has labels."""
    fields = [(n, "f4") for n in "xyz"] + [(n, "u1") for n in ("red", "green", "blue")]
    fields.append(("alpha", "u1") if labels is None else ("label", label_type))
    columns = [*xyz.T, *rgb.T, np.full(len(xyz), 255) if labels is None else labels]
    order = ">" if encoding == "binary_big_endian" else "<"
    rows = np.rec.fromarrays(columns, dtype=[(name, order + kind) for name, kind in fields])
    header = ["ply", f"format {encoding} 1.0", f"element vertex {len(rows)}"]
    header += [f"property {_PLY_TYPES[kind]} {name}" for name, kind in fields]
    body = rows.tobytes()
    if labels is None:
        header += ["element face 1", "property list uchar int vertex_indices"]
        body += b"\3" + np.array([2, 1, 0], "<i4").tobytes()
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist()).encode()
    return write(path, "\n".join([*header, "end_header\n"]).encode() + body)


def write_objects(root, scan, *, boxes=False):
    rows = [{"object_id": id, "name": name} for id, name in scan.names.items()]
    for row in rows if boxes else ():
        points = scan.xyz[scan.instances == row["object_id"]]
        row["center"] = ((points.min(axis=0) + points.max(axis=0)) / 2).tolist()
        row["size"] = np.ptp(points, axis=0).tolist()
    return write(root / "boxes" / f"{scan.id}.json", rows)


def write_cloud(root, scan, **options):
    write_objects(root, scan)
    path = root / "clouds" / f"{scan.id}.ply"
    return write_ply(path, scan.xyz, scan.rgb, scan.instances + 1, **options)


def write_scannet(root, scan):
    folder, segments = root / "scans" / scan.id, 7 * scan.superpoints + 3
    write_ply(folder / f"{scan.id}_vh_clean_2.ply", _unaligned(scan), scan.rgb)
    write(folder / f"{scan.id}_vh_clean_2.0.010000.segs.json", {"segIndices": segments.tolist()})
    groups = [
        {"objectId": id, "label": name, "segments": np.unique(segments[scan.mask([id])]).tolist()}
        for id, name in scan.names.items()
    ]
    write(folder / f"{scan.id}.aggregation.json", {"segGroups": groups})
    matrix = " ".join(map(str, ALIGNMENT.ravel()))
    write(folder / f"{scan.id}.txt", f"axisAlignment = {matrix} \ncolorHeight = 968\n")
    return folder


def write_processed(root, scan, split="val"):
    folder = root / "data" / "scannet"
    class_of = {"wall": 0, "chair": 1, "floor": 2, "table": 3, None: -1}
    content = {
        "coord": _unaligned(scan),
        "color": scan.rgb.astype(np.float32),
        "scene_id": scan.id,
        "instance_gt": scan.instances.astype(int),
        "semantic_gt200": np.array([class_of[scan.names.get(id)] for id in scan.instances]),
    }
    path = write(folder / split / f"{scan.id}.pth", b"")
    torch.save(content, path)
    write(folder / "super_points" / f"{scan.id}.bin", scan.superpoints.astype("<i8").tobytes())
    write(folder / "scannet_axis_align_matrix_trainval.pkl", pickle.dumps({scan.id: ALIGNMENT}))
    return path


def _unaligned(scan):
    return ((scan.xyz - ALIGNMENT[:3, 3]) @ ALIGNMENT[:3, :3]).astype(np.float32)

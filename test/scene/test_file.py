import json
import os
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from box_room import sweep

from llava3d_ros import InputError, load_scene
from llava3d_ros.scene.file import decode_scene, encode_scene, write_scene
from llava3d_ros.scene.library import SceneLibrary
from llava3d_ros.scene.mapper import Mapper
from llava3d_ros.scene.scene import EngineState
from llava3d_ros.sources.settings import SourceSettings


@pytest.fixture(scope="module")
def scene():
    mapper = Mapper()
    for frame in sweep(3):
        mapper.integrate(frame)
    return replace(
        mapper.snapshot(), engine_state=EngineState("some engine", {"a/b": np.arange(3)})
    )


def contents(scene):
    plain = {each.name: getattr(scene, each.name) for each in fields(scene)}
    plain["keyframes"] = [(k.id, k.camera, k.T_world_camera, k.stamp) for k in scene.keyframes]
    plain["free_space"] = scene.free_space.cells
    plain["engine_state"] = vars(scene.engine_state)
    return plain


def test_a_saved_scene_opens_whole_and_is_private(scene, tmp_path):
    write_scene(scene, tmp_path / "room.scene")
    np.testing.assert_equal(contents(load_scene(tmp_path / "room.scene")), contents(scene))
    assert (tmp_path / "room.scene").stat().st_mode & 0o077 == 0


def test_up_can_be_corrected_on_loading(scene, tmp_path):
    write_scene(scene, tmp_path / "room.scene")
    assert load_scene(tmp_path / "room.scene", SourceSettings(up="-y")).up.tolist() == [0, -1, 0]


def test_a_file_of_format_1_opens():
    scene = load_scene(Path(__file__).with_name("format_1.scene"))
    assert (len(scene), len(scene.keyframes), scene.frame_count, scene.revision) == (482, 1, 1, 1)
    assert scene.keyframes[0].color().shape == (24, 32, 3)
    assert scene.free_space.contains([0.4, 0.0, 1.1])
    assert scene.last_seen.max() == 100.0


def test_keyframes_that_the_reader_has_are_not_sent(scene):
    known = {each.id: each for each in scene.keyframes[1:]}
    partial = encode_scene(scene, without=known)
    assert len(partial) < len(encode_scene(scene)) - sum(len(k.color_jpeg) for k in known.values())
    np.testing.assert_equal(contents(decode_scene(partial, known)), contents(scene))


def test_damage_is_either_harmless_or_named(scene):
    random, data = np.random.default_rng(0), encode_scene(scene, compress=True)
    refused = 0
    # The directory at the end is where damage is hardest to notice.
    for at in [*random.integers(len(data), size=30), *range(len(data) - 900, len(data), 7)]:
        flipped = bytearray(data)
        flipped[at] ^= 1 << random.integers(8)
        for damaged in (data[:at], bytes(flipped)):
            try:
                np.testing.assert_equal(contents(decode_scene(damaged)), contents(scene))
            except InputError:
                refused += 1
    assert refused > 150


def rewritten(path, name, data):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, content in (members | {name: data(members[name])}).items():
            archive.writestr(each, content)
    return path


def test_a_newer_format_says_to_upgrade(scene, tmp_path):
    write_scene(scene, path := tmp_path / "room.scene")
    rewritten(path, "header.json", lambda old: json.dumps(json.loads(old) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"room\.scene.*version 99.*Upgrade"):
        load_scene(path)


def test_a_pickle_is_never_loaded(scene, tmp_path):
    write_scene(scene, path := tmp_path / "room.scene")
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    rewritten(path, "xyz.npy", lambda _: (tmp_path / "objects.npy").read_bytes())
    with pytest.raises(InputError, match="allow_pickle"):
        load_scene(path)


def test_a_failed_save_leaves_the_previous_file(scene, tmp_path, monkeypatch):
    write_scene(scene, path := tmp_path / "room.scene")

    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        write_scene(replace(scene, revision=50), path)
    assert load_scene(path).revision == scene.revision
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["", "../up", "/tmp/abs", "a/b", ".hidden", "x" * 200, "a\n"])
def test_a_name_cannot_leave_the_library(scene, tmp_path, name):
    with pytest.raises(InputError, match="not a path"):
        SceneLibrary(str(tmp_path / "scenes")).save(scene, name)
    assert list(tmp_path.iterdir()) == []

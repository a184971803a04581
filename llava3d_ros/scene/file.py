"""The `.scene` format: a zip of plain NumPy arrays and a JSON header. It holds no pickle.

The mapper sends the same bytes to the assistant, less the keyframes that it already has.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from llava3d_ros.errors import InputError
from llava3d_ros.files import write_atomically
from llava3d_ros.scene.frame import Camera
from llava3d_ros.scene.free_space import FreeSpace
from llava3d_ros.scene.keyframes import Keyframe
from llava3d_ros.scene.scene import EngineState, Scene

FORMAT_VERSION = 1
_ARRAYS = ("xyz", "rgb", "normals", "superpoints", "up", "last_seen")
_VALUES = ("has_color", "frame_id", "map_id", "revision", "frame_count")


def write_scene(scene: Scene, path: str | Path) -> None:
    """Replace `path` at once or not at all. Only its owner can read it: it holds photos."""
    write_atomically(Path(path), encode_scene(scene, compress=True))


def read_scene(path: Path) -> Scene:
    try:
        return decode_scene(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def encode_scene(scene: Scene, *, without: Collection[str] = (), compress: bool = False) -> bytes:
    """`without` names the keyframes whose pictures the reader already has."""
    header = {name: getattr(scene, name) for name in _VALUES}
    header["format_version"] = FORMAT_VERSION
    header["keyframes"] = [
        {
            "id": keyframe.id,
            "camera": asdict(keyframe.camera),
            "T_world_camera": keyframe.T_world_camera.tolist(),
            "stamp": keyframe.stamp,
        }
        for keyframe in scene.keyframes
    ]
    arrays = {name: getattr(scene, name) for name in _ARRAYS if getattr(scene, name) is not None}
    arrays["free_cells"] = scene.free_space.cells
    if scene.engine_state:
        header["engine"] = scene.engine_state.fingerprint
        arrays |= {f"engine/{name}": array for name, array in scene.engine_state.arrays.items()}
    buffer = io.BytesIO()
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(buffer, "w", method, compresslevel=1) as archive:
        archive.writestr("header.json", json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
        for keyframe in scene.keyframes:
            if keyframe.id not in without:
                for suffix, data in (("jpg", keyframe.color_jpeg), ("png", keyframe.depth_png)):
                    archive.writestr(f"keyframes/{keyframe.id}.{suffix}", data, zipfile.ZIP_STORED)
    return buffer.getvalue()


def decode_scene(data: bytes, known: Mapping[str, Keyframe] | None = None) -> Scene:
    """`known` holds the keyframes that `encode_scene` left out."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _decode(archive, known or {})
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"This is not a whole .scene file ({error}).") from error


def _decode(archive: zipfile.ZipFile, known: Mapping[str, Keyframe]) -> Scene:
    header = json.loads(archive.read("header.json"))
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The scene has format version {header['format_version']}, and this llava3d_ros reads "
            f"up to {FORMAT_VERSION}. Upgrade llava3d_ros."
        )
    arrays = {
        name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    keyframes = []
    for entry in header["keyframes"]:
        if held := known.get(entry["id"]):
            jpeg, png = held.color_jpeg, held.depth_png
        else:
            jpeg, png = (archive.read(f"keyframes/{entry['id']}.{kind}") for kind in ("jpg", "png"))
        pose = np.array(entry["T_world_camera"], float)
        keyframes.append(Keyframe(jpeg, png, Camera(**entry["camera"]), pose, entry["stamp"]))
    state = {
        name.removeprefix("engine/"): array
        for name, array in arrays.items()
        if name.startswith("engine/")
    }
    return Scene(
        **{name: arrays[name] for name in _ARRAYS if name != "last_seen"},
        **{name: header[name] for name in _VALUES},
        last_seen=arrays.get("last_seen"),
        keyframes=tuple(keyframes),
        free_space=FreeSpace(arrays["free_cells"]),
        engine_state=EngineState(header["engine"], state) if "engine" in header else None,
    )

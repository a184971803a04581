"""A PLY file's vertices, in the file's order and with all of their properties.

Open3D, which reads clouds for mapping, skips unsigned properties, and labels are usually those.
"""

from pathlib import Path

import numpy as np

from llava3d_ros.datasets.extras import require
from llava3d_ros.errors import InputError
from llava3d_ros.sources.clouds import to_bytes


def read_vertices(path: Path, *extras: str) -> list[np.ndarray]:
    """Positions (N, 3) float32, colours (N, 3) uint8, and then each extra property (N,)."""
    ply = require("trimesh.exchange.ply")
    try:
        with path.open("rb") as file:
            content = ply.load_ply(file, skip_materials=True, fix_texture=False)
        vertex = content["metadata"]["_ply_raw"]["vertex"]
        columns = {name: np.ravel(vertex["data"][name]) for name in vertex["properties"]}
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is cut off, damaged or not a PLY file: {error}") from error
    colors = ("red", "green", "blue")
    if absent := [name for name in (*"xyz", *colors, *extras) if name not in columns]:
        raise InputError(f"{path} has no {', '.join(absent)}; its vertices have {list(columns)}.")
    if any(len(c) != vertex["length"] or c.dtype == object for c in columns.values()):
        raise InputError(f"{path} is cut off: its header promises {vertex['length']} vertices.")
    xyz = np.column_stack([columns[axis] for axis in "xyz"]).astype(np.float32)
    if len(broken := np.flatnonzero(~np.isfinite(xyz).all(axis=1))):
        raise InputError(f"{path}, vertex {broken[0]}: the position is {xyz[broken[0]]}.")
    rgb = to_bytes(np.column_stack([columns[name] for name in colors]))
    return [xyz, rgb, *(columns[name] for name in extras)]

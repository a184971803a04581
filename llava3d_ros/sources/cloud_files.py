"""PLY and PCD files."""

import contextlib
import io
import re
from pathlib import Path

import numpy as np
import open3d as o3d

from llava3d_ros.errors import InputError
from llava3d_ros.sources.clouds import cloud_to_frame, to_bytes
from llava3d_ros.sources.recording import Recording


def open_cloud_file(path: Path) -> Recording:
    # Open3D reports a broken file only by printing, and returns whatever it had read.
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        cloud = o3d.t.io.read_point_cloud(str(path), format=path.suffix[1:].lower()).point
    complaints = re.findall(r"Read P\w\w failed: ([^\n\x1b]*)", printed.getvalue())
    if complaints or "positions" not in cloud:
        cause = complaints[0].rstrip(".") if complaints else "it has no x, y and z"
        raise InputError(f"{path} is cut off, damaged or not a point cloud: {cause}.")
    shape = (_pcd_rows(path) if path.suffix.lower() == ".pcd" else 1, -1, 3)
    xyz = cloud.positions.numpy().astype(np.float32).reshape(shape)
    rgb = to_bytes(cloud.colors.numpy()).reshape(shape) if "colors" in cloud else None
    if rgb is not None and (rgb == rgb[0, 0, 0]).all():
        rgb = None  # exporters fill in black, white or grey when there is no colour
    frame = cloud_to_frame(xyz, rgb, None, 0.0)
    return Recording(lambda: iter([frame]), 1, timed=False)


def _pcd_rows(path: Path) -> int:
    """Open3D neither says that a file is an image, nor notices that a text one stops short."""
    with path.open("rb") as file:
        header: dict[bytes, list[bytes]] = {}
        for name, *values in filter(None, map(bytes.split, file)):
            header[name] = values
            if name == b"DATA":
                break
        width, height = (int(header.get(name, [b"1"])[0]) for name in (b"WIDTH", b"HEIGHT"))
        if header[b"DATA"] == [b"ascii"]:
            lines = sum(len(line.split()) >= len(header[b"FIELDS"]) for line in file)
            if lines < width * height:
                raise InputError(f"{path} is cut off: it has {lines} of {width * height} points.")
    return max(height, 1)

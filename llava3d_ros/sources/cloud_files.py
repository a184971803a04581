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
    shape = (_rows(path), -1, 3)
    xyz = cloud.positions.numpy().astype(np.float32).reshape(shape)
    rgb = to_bytes(cloud.colors.numpy()).reshape(shape) if "colors" in cloud else None
    if rgb is not None and (rgb == rgb[0, 0, 0]).all():
        rgb = None  # exporters fill in black, white or grey when there is no colour
    frame = cloud_to_frame(xyz, rgb, None, 0.0)
    return Recording(lambda: iter([frame]), 1, timed=False)


def _rows(path: Path) -> int:
    """An organised PCD file is an image, which Open3D does not say."""
    with path.open("rb") as file:
        height = re.search(rb"^HEIGHT +(\d+)", file.read(4096), re.MULTILINE)
    return max(1, int(height[1])) if height else 1

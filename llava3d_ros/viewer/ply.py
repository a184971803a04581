"""Objects as a labelled PLY file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from llava3d_ros.files import write_atomically
from llava3d_ros.grounding.objects import labeled_rows
from llava3d_ros.grounding.reply import SceneObject
from llava3d_ros.scene.scene import Scene


def write_labeled_ply(path: Path, scene: Scene, objects: Sequence[SceneObject]) -> None:
    """Open3D would write this, but it refuses a cloud with no points, and "not found" is one."""
    rows, labels = labeled_rows(objects)
    vertices = np.empty(len(rows), [("xyz", "<f4", 3), ("rgb", "u1", 3), ("label", "<i4")])
    vertices["xyz"], vertices["rgb"], vertices["label"] = scene.xyz[rows], scene.rgb[rows], labels
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(rows)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "property int label",
        "end_header\n",
    ]
    write_atomically(path, "\n".join(header).encode() + vertices.tobytes())

"""The space that a sensor has seen through."""

from dataclasses import dataclass, field

import numpy as np

from llava3d_ros.scene.voxels import voxel_keys

CELL = 0.1
"""Metres."""


@dataclass(frozen=True, eq=False)
class FreeSpace:
    """Cells that a ray crossed and that hold no surface. The rest is occupied or unknown."""

    cells: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """Sorted voxel keys."""

    def __post_init__(self) -> None:
        self.cells.flags.writeable = False

    def contains(self, xyz: np.ndarray) -> np.ndarray:
        """Whether each point (..., 3) of the scene's frame was seen to be free."""
        keys = voxel_keys(np.asarray(xyz), CELL)
        return np.searchsorted(self.cells, keys, "right") > np.searchsorted(self.cells, keys)

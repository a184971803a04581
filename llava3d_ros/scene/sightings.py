"""When each place was last seen."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from llava3d_ros.scene.free_space import CELL
from llava3d_ros.scene.voxels import unpack, voxel_keys


@dataclass(frozen=True, eq=False)
class Sightings:
    """The stamp at which a surface was last seen in each of some cells."""

    cells: np.ndarray
    stamps: np.ndarray

    def at(self, xyz: np.ndarray, reach: float = np.inf) -> np.ndarray:
        """The stamp of the cell nearest to each point; -inf if none is within `reach` metres."""
        keys, cell_of_point = np.unique(voxel_keys(xyz, CELL), return_inverse=True)
        tree = cKDTree(unpack(self.cells))
        nearest = tree.query(unpack(keys), distance_upper_bound=reach / CELL)[1]
        return np.append(self.stamps, -np.inf)[nearest][cell_of_point]

    def since(self, stamp: float) -> "Sightings":
        recent = self.stamps > stamp
        return Sightings(self.cells[recent], self.stamps[recent])

"""What rays tell beyond the surface: where space is free, and when each place was last seen."""

import itertools

import numba
import numpy as np

from llava3d_ros.scene.free_space import CELL, FreeSpace
from llava3d_ros.scene.sightings import Sightings
from llava3d_ros.scene.voxels import pack

_CHUNK = 32


class RayLog:
    def __init__(self) -> None:
        self._crossed: dict[tuple[int, ...], np.ndarray] = {}
        self._stamps: dict[int, float] = {}

    def add_hits(self, cells: np.ndarray, stamps: np.ndarray | float) -> None:
        each = np.broadcast_to(stamps, len(cells)).tolist()
        self._stamps.update(zip(cells.tolist(), each, strict=True))

    def add_rays(self, origin: np.ndarray, ends: np.ndarray) -> None:
        start, stops = origin / CELL, ends.astype(np.float64) / CELL
        low = np.floor(np.minimum(start, stops.min(axis=0)) / _CHUNK).astype(int)
        shape = np.floor(np.maximum(start, stops.max(axis=0)) / _CHUNK).astype(int) - low + 1
        crossed = np.zeros((*shape, _CHUNK, _CHUNK, _CHUNK), bool)
        _trace(start - low * _CHUNK, stops - low * _CHUNK, crossed)
        for chunk in itertools.product(*map(range, shape)):
            if crossed[chunk].any():
                key = tuple((low + chunk).tolist())
                self._crossed[key] = crossed[chunk] | self._crossed.get(key, False)

    def crossed_cells(self) -> np.ndarray:
        cells = [
            pack(np.argwhere(chunk) + np.multiply(key, _CHUNK))
            for key, chunk in self._crossed.items()
        ]
        return np.concatenate([FreeSpace().cells, *cells])

    def sightings(self) -> Sightings:
        return Sightings(
            np.fromiter(self._stamps, np.int64), np.fromiter(self._stamps.values(), float)
        )


@numba.njit(cache=True, nogil=True)
def _trace(start: np.ndarray, stops: np.ndarray, crossed: np.ndarray) -> None:
    """Mark the cells along each ray, in steps of half a cell, up to one cell short of its end."""
    for stop in stops:
        dx, dy, dz = stop[0] - start[0], stop[1] - start[1], stop[2] - start[2]
        length = np.sqrt(dx * dx + dy * dy + dz * dz)
        for step in range(int(2 * (length - 1))):
            along = 0.5 * step / length
            x, y = int(start[0] + along * dx), int(start[1] + along * dy)
            z = int(start[2] + along * dz)
            crossed[x // _CHUNK, y // _CHUNK, z // _CHUNK, x % _CHUNK, y % _CHUNK, z % _CHUNK] = (
                True
            )

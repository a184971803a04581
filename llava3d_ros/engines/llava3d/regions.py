"""The room-sized parts of a scan that the model looks at, each encoded once."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from llava3d_ros.engines.llava3d.scan import Scan
from llava3d_ros.model import Cloud, EncodedScene, SceneEncoder
from llava3d_ros.model.rooms import split_into_rooms
from llava3d_ros.progress import Progress

KEPT_WINDOWS = 4


@dataclass(frozen=True, eq=False)
class Region:
    rows: np.ndarray
    """Of the scan, in the order of `encoded.cloud`."""
    encoded: EncodedScene

    @property
    def superpoints(self) -> np.ndarray:
        """The scan's numbers for the encoded superpoints."""
        return self.encoded.cloud.superpoint_ids.cpu().numpy()


class Regions:
    """Rooms tile the scan. In a flat, windows around a place spare it from lying on a cut."""

    def __init__(
        self, encoder: SceneEncoder, scan: Scan, room_size: float, progress: Progress
    ) -> None:
        self._scan, self._window_size = scan, room_size * 2 / 3

        @torch.no_grad()
        def encode(rows: np.ndarray) -> Region:
            arrays = scan.xyz[rows], scan.rgb[rows], scan.superpoints[rows]
            return Region(rows, encoder([Cloud.from_arrays(*arrays, encoder.device)])[0])

        # Closures, not methods: a cycle through `self` would hold an old revision's GPU memory.
        @lru_cache(KEPT_WINDOWS)
        def window(x: float, y: float, size: float) -> Region:
            inside = (np.abs(scan.centers - (x, y)) <= size / 2).all(axis=1)
            return encode(np.flatnonzero(inside[scan.superpoints]))

        self._window = window
        rooms = split_into_rooms(scan.xyz, scan.superpoints, room_size)
        self.rooms = [encode(rows) for rows in progress(rooms, "Encoding", len(rooms))]

    def around(self, place: np.ndarray) -> Region:
        """The region to ask about something at `place` (2,), in the scan's frame."""
        if len(self.rooms) == 1:
            return self.rooms[0]
        centers = self._scan.centers
        mapped = centers[np.linalg.norm(centers - place, axis=1).argmin()]
        # On a lattice, so that a robot which moves a little keeps its window.
        pitch = self._window_size / 4
        return self._window(*(np.round(mapped / pitch) * pitch), self._window_size)

    def nearest_first(self, place: np.ndarray) -> list[Region]:
        distances = np.linalg.norm(self._scan.centers - place, axis=1)
        return sorted(self.rooms, key=lambda room: distances[room.superpoints].min())

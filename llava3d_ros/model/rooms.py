"""Cuts a whole flat into pieces the size of the rooms that the model was trained on."""

import math

import numpy as np
from scipy import ndimage

from llava3d_ros.scene.voxels import group_mean

ROOM_SIZE = 12.0
"""Metres. Few ScanNet scans are longer."""


def split_into_rooms(xyz: np.ndarray, superpoints: np.ndarray, size: float) -> list[np.ndarray]:
    """Disjoint sets of rows of `xyz`, each with its superpoints' centres within `size` in x and y.

    Superpoints (numbered with no gaps) stay whole, and cuts go where they cross the fewest.
    """
    if max(np.ptp(xyz[:, 0]), np.ptp(xyz[:, 1])) <= size:
        return [np.arange(len(xyz))]
    count = int(superpoints.max()) + 1
    centers = group_mean(xyz[:, :2], superpoints, count)
    reach = np.sqrt(3 * group_mean((xyz[:, :2] - centers[superpoints]) ** 2, superpoints, count))
    room_of_superpoint = np.empty(count, int)
    for room, members in enumerate(_split(np.arange(count), centers, reach, size)):
        room_of_superpoint[members] = room
    return [rows for (rows,) in ndimage.value_indices(room_of_superpoint[superpoints]).values()]


def _split(
    members: np.ndarray, centers: np.ndarray, reach: np.ndarray, size: float
) -> list[np.ndarray]:
    axis = np.ptp(centers[members], axis=0).argmax()
    along = centers[members, axis]
    low, high = along.min(), along.max()
    pieces = math.ceil((high - low) / size)
    if pieces <= 1:
        return [members]
    before = pieces // 2
    even = low + (high - low) * before / pieces
    # Stay near the even cut, and leave neither side too long for its number of pieces.
    first = max(even - size / 6, high - (pieces - before) * size)
    last = min(even + size / 6, low + before * size)
    cuts = np.linspace(first, last, 41)
    crossed = (np.abs(along - cuts[:, None]) < reach[members, axis]).sum(axis=1)
    below = along <= cuts[np.lexsort([np.abs(cuts - even), crossed])[0]]
    return [
        room for side in (below, ~below) for room in _split(members[side], centers, reach, size)
    ]

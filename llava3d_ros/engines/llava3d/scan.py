"""Makes a robot's map look like the ScanNet scans that the model was trained on."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from llava3d_ros.scene.frame import transform
from llava3d_ros.scene.scene import Scene
from llava3d_ros.scene.voxels import group_mean, voxel_keys

FINEST_SPACING = 0.02
COARSEST_SPACING = 0.045
"""Metres between points. Further apart, they have too few neighbours in the U-Net's 2 cm grid."""
BELOW_FLOOR = 0.1
"""The model takes the lowest point for the floor, so reflections under it have to go."""
POINTS_PER_SUPERPOINT = 50
"""At least, on average. ScanNet's segments hold a hundred or so."""


@dataclass(frozen=True, eq=False)
class Scan:
    """The points that the model sees: floor at zero, and walls along the axes."""

    xyz: np.ndarray
    """(M, 3) float32."""
    rgb: np.ndarray
    superpoints: np.ndarray
    """(M,), numbered from 0 with no gaps."""
    sources: np.ndarray
    """(M,): the row of `scene.xyz` that each came from."""
    superpoint_of_scene_point: np.ndarray
    """(N,), or -1 where the model sees nothing."""
    T_scan_world: np.ndarray

    @cached_property
    def centers(self) -> np.ndarray:
        """(S, 2): where each superpoint stands."""
        return group_mean(self.xyz[:, :2], self.superpoints, int(self.superpoints.max()) + 1)

    def scene_rows(self, superpoints: np.ndarray) -> np.ndarray:
        """The sorted rows of `scene.xyz` in these superpoints."""
        order, bounds = self._members
        spans = [order[bounds[index] : bounds[index + 1]] for index in superpoints]
        return np.sort(np.concatenate([order[:0], *spans]))

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.superpoint_of_scene_point, kind="stable")
        labels = np.arange(len(self.centers) + 1)
        return order, np.searchsorted(self.superpoint_of_scene_point[order], labels)


def make_scan(scene: Scene, room_size: float) -> Scan:
    """The same scan, to rounding, whatever the map's origin and yaw."""
    T_scan_world = _wall_frame(scene) @ scene.T_upright_world
    placed = transform(T_scan_world, scene.xyz)
    seen = np.flatnonzero(placed[:, 2] >= -BELOW_FLOOR)
    xyz, sources = placed[seen], seen
    spacing = _spacing(scene)
    if spacing > COARSEST_SPACING:
        xyz, copies = _spread(xyz, scene.normals[seen] @ T_scan_world[:3, :3].T, spacing)
        sources = seen.repeat(copies)
    elif spacing < 0.9 * FINEST_SPACING:
        kept = np.unique(voxel_keys(xyz, FINEST_SPACING), return_index=True)[1]
        xyz, sources = xyz[kept], seen[kept]
    labels = np.full(len(scene), -1)
    whole = _cut_long(placed[seen], scene.superpoints[seen], room_size)
    labels[seen] = _merge_small(placed[seen], whole, whole[np.searchsorted(seen, sources)])
    return Scan(
        xyz.astype(np.float32), scene.rgb[sources], labels[sources], sources, labels, T_scan_world
    )


def _wall_frame(scene: Scene) -> np.ndarray:
    """(4, 4) from the upright frame to one centred on the scene, with walls along the axes."""
    normals, xy = scene.upright_normals, scene.upright_xyz[:, :2]
    steep = normals[np.abs(normals[:, 2]) < 0.3]
    # Four times the angle, so that the four walls of a room agree.
    votes = np.exp(4j * np.arctan2(steep[:, 1], steep[:, 0]))
    angle = np.angle(votes.sum())
    for _ in range(5):  # from the mean to the mode, which furniture at an angle does not move
        angle = np.angle(votes[(votes * np.exp(-1j * angle)).real > 0.8].sum())
    middle = xy.mean(axis=0, dtype=float)
    turned = (xy - middle) @ [1, 1j] * np.exp(-1j * angle / 4)
    # Of the four quarter turns that are left, take the one where the points trail off along x.
    skew = np.mean(turned * np.abs(turned) ** 2)
    yaw = angle / 4 + np.round(np.angle(skew) / (np.pi / 2)) * np.pi / 2
    frame = np.eye(4)
    frame[:3, :3] = Rotation.from_rotvec([0, 0, -yaw]).as_matrix()
    frame[:2, 3] = -frame[:2, :2] @ middle
    return frame


def _spacing(scene: Scene) -> float:
    """The side of the square of surface that one point stands for."""
    count = min(13, len(scene))
    radii, _ = scene.tree.query(scene.xyz[:: max(1, len(scene) // 2000)], [count])
    return float(np.median(radii) * np.sqrt(np.pi / count))


def _spread(xyz: np.ndarray, normals: np.ndarray, spacing: float) -> tuple[np.ndarray, int]:
    """Replace each point by a patch in its tangent plane. Returns the points, and how many each."""
    side = min(math.ceil(spacing / (1.5 * FINEST_SPACING)), 4)
    steps = (np.arange(side) - (side - 1) / 2) * min(spacing / side, COARSEST_SPACING)
    across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    patch = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    offsets = patch @ np.stack([across, np.cross(normals, across)], axis=1)
    return (xyz[:, None] + offsets).reshape(-1, 3), len(patch)


def _cut_long(xyz: np.ndarray, superpoints: np.ndarray, room_size: float) -> np.ndarray:
    """In a flat, cut up floors and walls, so that each room gets its own part of them."""
    xy, count = xyz[:, :2], int(superpoints.max()) + 1
    if max(np.ptp(xy[:, 0]), np.ptp(xy[:, 1])) <= room_size:
        return superpoints
    offsets = xy - group_mean(xy, superpoints, count)[superpoints]
    lengths = np.sqrt(12 * group_mean(offsets**2, superpoints, count).max(axis=1))
    rows = np.flatnonzero((lengths > room_size / 3)[superpoints])
    cells = np.unique(voxel_keys(xyz[rows] * [1, 1, 0], room_size / 6), return_inverse=True)[1]
    pieces = superpoints.copy()
    pieces[rows] = count + np.unique(cells * count + superpoints[rows], return_inverse=True)[1]
    return pieces


def _merge_small(xyz: np.ndarray, superpoints: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """Give the points of the smallest superpoints to their neighbours, while there are too many.

    Sizes are counted in `sampled`, the labels of the points that the model will see.
    """
    sizes = np.bincount(sampled, minlength=superpoints.max() + 1)
    allowed = min(int(np.count_nonzero(sizes)), max(100, len(sampled) // POINTS_PER_SUPERPOINT))
    renumbered = np.full(len(sizes), -1)
    renumbered[np.sort(np.argsort(-sizes, kind="stable")[:allowed])] = np.arange(allowed)
    labels = renumbered[superpoints]
    if (loose := labels < 0).any():
        nearest = cKDTree(xyz[~loose], balanced_tree=False).query(xyz[loose])[1]
        labels[loose] = labels[~loose][nearest]
    return labels

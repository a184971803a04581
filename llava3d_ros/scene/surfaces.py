"""Two ways to turn readings into surface points: a TSDF for images, averaging for scans."""

from dataclasses import dataclass

import numpy as np
import open3d as o3d
from scipy.spatial import cKDTree

from llava3d_ros.scene.frame import Camera
from llava3d_ros.scene.voxels import voxel_keys

UNCOLORED = 160
"""The grey of a point whose colour no sensor gave."""

_BLOCK = 8
_TRUNCATION_VOXELS = 3.0
_SHIFT = np.array([0.00031, 0.00017, 0.00023], np.float32)
"""Open3D loses a surface that lies exactly on its grid, as a simulator's walls do."""


@dataclass(frozen=True, eq=False)
class Surface:
    """At most one point for each voxel."""

    xyz: np.ndarray
    rgb: np.ndarray
    facing: np.ndarray
    """(N, 3) roughly towards where each point was seen from; zero if that is not known."""
    has_color: bool

    def __len__(self) -> int:
        return len(self.xyz)

    def normals(self) -> np.ndarray:
        """From planes through neighbours: a TSDF's gradient leans towards the camera."""
        if len(self) < 3:
            return np.tile(np.array([0, 0, 1], np.float32), (len(self), 1))
        cloud = o3d.t.geometry.PointCloud(o3d.core.Tensor(self.xyz - self.xyz.mean(axis=0)))
        cloud.estimate_normals(max_nn=12)
        normals = cloud.point.normals.numpy()
        return np.where((normals * self.facing).sum(axis=1, keepdims=True) < 0, -normals, normals)


NO_SURFACE = Surface(
    np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8), np.empty((0, 3), np.float32), False
)


def overlay(top: Surface, below: Surface, voxel_size: float) -> Surface:
    """`top`, and `below` only where `top` has nothing, so that no wall is there twice."""
    if not len(top) or not len(below):
        return top if len(top) else below
    tree = cKDTree(top.xyz, balanced_tree=False)
    keep = np.isinf(tree.query(below.xyz, distance_upper_bound=2 * voxel_size)[0])
    return Surface(
        np.concatenate([top.xyz, below.xyz[keep]]),
        np.concatenate([top.rgb, below.rgb[keep]]),
        np.concatenate([top.facing, below.facing[keep]]),
        top.has_color or below.has_color,
    )


class TsdfVolume:
    """Open3D's hashed TSDF. It has one weight for shape and colour, so the two cannot be mixed."""

    def __init__(self, voxel_size: float, has_color: bool) -> None:
        self._voxel_size, self._has_color = voxel_size, has_color
        # With no colour channel, Open3D raises when its blocks hold no surface.
        channels = {"tsdf": 1, "weight": 1, "color": 3}
        self._grid = o3d.t.geometry.VoxelBlockGrid(
            attr_names=list(channels),
            attr_dtypes=[o3d.core.float32] * len(channels),
            attr_channels=[(count,) for count in channels.values()],
            voxel_size=voxel_size,
            block_resolution=_BLOCK,
            block_count=4096,
        )

    def integrate(
        self,
        depth: np.ndarray,
        color: np.ndarray | None,
        camera: Camera,
        T_world_camera: np.ndarray,
    ) -> None:
        """`depth` is uint16 millimetres, already cut to the range that is trusted."""
        # Open3D allocates from every fourth pixel, and raises if none of those has a reading.
        height, width = (size // 4 * 4 for size in depth.shape)
        if not depth[:height:4, :width:4].any():
            return
        images = [_image(depth)] if color is None else [_image(depth), _image(color)]
        T_grid_camera = T_world_camera.copy()
        T_grid_camera[:3, 3] += _SHIFT
        pose = o3d.core.Tensor(camera.matrix), o3d.core.Tensor(np.linalg.inv(T_grid_camera))
        units = {"depth_scale": 1000.0, "depth_max": 100.0}
        units["trunc_voxel_multiplier"] = _TRUNCATION_VOXELS
        blocks = self._grid.compute_unique_block_coordinates(images[0], *pose, **units)
        self._grid.integrate(blocks, *images, *pose, **units)

    def surface(self) -> Surface:
        blocks = self._grid.hashmap().size()
        if blocks == 0:
            return NO_SURFACE
        cloud = self._grid.extract_point_cloud(weight_threshold=0.5).point
        if len(cloud.positions) == 0:
            return NO_SURFACE
        xyz, normals = cloud.positions.numpy() - _SHIFT, cloud.normals.numpy()
        # Open3D gives up to three points for a voxel, in an order that its threads decide.
        keys = voxel_keys(xyz + self._voxel_size / 2, self._voxel_size)
        order = np.lexsort((xyz @ np.array([1, 2, 4], np.float32), keys))
        rows = order[np.r_[True, np.diff(keys[order]) != 0]]
        rgb = np.full((len(rows), 3), UNCOLORED, np.uint8)
        if self._has_color:
            rgb[:] = np.rint(cloud.colors.numpy()[rows] * 255).clip(0, 255)
        return Surface(xyz[rows], rgb, normals[rows], self._has_color)


class PointAverage:
    """The mean position and colour in each voxel. A TSDF would lose a sparse scan's points."""

    _PENDING_POINTS = 1_000_000

    def __init__(self, voxel_size: float) -> None:
        self._voxel_size = voxel_size
        # Each row of sums is x, y, z, the count, r, g, b and the count of coloured points.
        self._keys, self._sums = [np.empty(0, np.int64)], [np.empty((0, 8))]

    def integrate(self, xyz: np.ndarray, rgb: np.ndarray | None) -> None:
        sums = np.zeros((len(xyz), 8))
        sums[:, :3], sums[:, 3] = xyz, 1
        if rgb is not None:
            sums[:, 4:7], sums[:, 7] = rgb, 1
        self._keys.append(voxel_keys(xyz, self._voxel_size))
        self._sums.append(sums)
        if sum(map(len, self._keys[1:])) > max(self._PENDING_POINTS, len(self._keys[0])):
            self._merge()

    def _merge(self) -> None:
        keys, voxel = np.unique(np.concatenate(self._keys), return_inverse=True)
        columns = [np.bincount(voxel, column, len(keys)) for column in np.concatenate(self._sums).T]
        self._keys, self._sums = [keys], [np.stack(columns, axis=1)]

    def surface(self) -> Surface:
        self._merge()
        (sums,) = self._sums
        if len(sums) == 0:
            return NO_SURFACE
        xyz, colored = sums[:, :3] / sums[:, 3:4], sums[:, 7:]
        rgb = np.where(colored > 0, np.rint(sums[:, 4:7] / np.maximum(colored, 1)), UNCOLORED)
        facing = np.zeros(xyz.shape, np.float32)
        return Surface(xyz.astype(np.float32), rgb.astype(np.uint8), facing, bool(colored.any()))


def _image(pixels: np.ndarray) -> "o3d.t.geometry.Image":
    return o3d.t.geometry.Image(
        o3d.core.Tensor.from_numpy(np.require(pixels, requirements=("C", "W")))
    )

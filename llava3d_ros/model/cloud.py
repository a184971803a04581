"""Points as the encoder takes them, and their voxels (section 3.1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from llava3d_ros.errors import InputError
from llava3d_ros.model.pooling import group_mean
from llava3d_ros.model.sparse.backends import Backend
from llava3d_ros.model.sparse.grid import Grid

MIN_GRID_SIDE = 128


@dataclass(frozen=True, eq=False)
class Cloud:
    """One room, with the middle of its footprint and its lowest point at the origin."""

    xyz: Tensor
    """(N, 3) float32 metres, z up."""
    colors: Tensor
    """(N, 3) float32, from -1 to 1."""
    superpoints: Tensor
    """(N,) int64, numbered from 0 with no gaps."""
    superpoint_ids: Tensor
    """(S,) int64, sorted: what the caller named each superpoint."""

    @classmethod
    def from_arrays(
        cls,
        xyz: np.ndarray,
        rgb: np.ndarray,
        superpoints: np.ndarray,
        device: torch.device | str = "cpu",
    ) -> "Cloud":
        """From points (N, 3) at any origin, colours (N, 3) up to 255, and integer labels (N,)."""
        xyz, rgb, superpoints = np.asarray(xyz), np.asarray(rgb), np.asarray(superpoints)
        _check(xyz, rgb, superpoints)
        columns = np.ascontiguousarray(xyz.T)
        low, high = columns.min(axis=1), columns.max(axis=1)
        origin = np.append((low[:2] + high[:2]) / 2, low[2])
        ids, rows = np.unique(superpoints, return_inverse=True)
        return cls(
            torch.as_tensor(xyz - origin, dtype=torch.float32, device=device),
            torch.as_tensor(rgb / 127.5 - 1, dtype=torch.float32, device=device),
            torch.as_tensor(rows, dtype=torch.int64, device=device),
            torch.as_tensor(ids.astype(np.int64), device=device),
        )

    def __len__(self) -> int:
        return len(self.xyz)

    def pool(self, values: Tensor) -> Tensor:
        """Superpoint pooling: (N, C) to (S, C)."""
        return group_mean(values, self.superpoints, len(self.superpoint_ids))


def voxelize(
    clouds: Sequence[Cloud], voxel_size: float, backend: Backend
) -> tuple[Tensor, Grid, Tensor]:
    """The voxels' features (V, 6), their grid, and the voxel of each point, cloud after cloud."""
    cells, shapes, features = [], [], []
    for index, cloud in enumerate(clouds):
        scaled = cloud.xyz.double() / voxel_size
        cell = (scaled - scaled.amin(0)).long()
        cells.append(torch.nn.functional.pad(cell, (1, 0), value=index))
        shapes.append((cell.amax(0) + 1).clamp(min=MIN_GRID_SIDE))
        features.append(torch.cat([cloud.colors, cloud.xyz - cloud.xyz.mean(0)], dim=1))
    grid, voxel_of_point = Grid.from_cells(torch.cat(cells), torch.stack(shapes), backend)
    return group_mean(torch.cat(features), voxel_of_point, len(grid)), grid, voxel_of_point


def _check(xyz: np.ndarray, rgb: np.ndarray, superpoints: np.ndarray) -> None:
    count = superpoints.size
    if not count or (xyz.shape, rgb.shape, superpoints.shape) != ((count, 3), (count, 3), (count,)):
        raise InputError(
            "xyz, rgb and superpoints must be (N, 3), (N, 3) and (N,), with N above 0; "
            f"got {xyz.shape}, {rgb.shape} and {superpoints.shape}."
        )
    if not np.isfinite(xyz).all():
        raise InputError("xyz holds NaN or infinity. Drop those points first.")
    if not 0 <= rgb.min() <= rgb.max() <= 255:
        raise InputError(f"rgb must be from 0 to 255; got {rgb.min()} to {rgb.max()}.")
    if not np.issubdtype(superpoints.dtype, np.integer):
        raise InputError(f"superpoints must be integers; got {superpoints.dtype}.")

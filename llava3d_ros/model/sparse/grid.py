"""The occupied voxels of a batch of scenes, at one resolution."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from llava3d_ros.errors import InputError
from llava3d_ros.model.sparse.backends import Backend
from llava3d_ros.model.sparse.kernel_map import KernelMap

_BITS = 16
_STRIDES = (1 << 3 * _BITS, 1 << 2 * _BITS, 1 << _BITS, 1)
# The last index of each axis stays empty, so that a step off one edge finds nothing at the other.
MAX_SIDE = (1 << _BITS) - 1


@dataclass(frozen=True, eq=False)
class Grid:
    keys: Tensor
    """(V,) int64, sorted: each voxel's scene, x, y and z as one number."""
    shapes: Tensor
    """(scenes, 3) int64. Each scene has its own, so that a batch equals its scenes one by one."""
    backend: Backend

    @classmethod
    def from_cells(cls, cells: Tensor, shapes: Tensor, backend: Backend) -> tuple["Grid", Tensor]:
        """The grid of `cells` (N, 4: scene, x, y, z), and each cell's row in it."""
        if shapes.max() > MAX_SIDE:
            raise InputError(
                f"A scene can span at most {MAX_SIDE} voxels; this one spans {int(shapes.max())}. "
                "Check that it is in metres."
            )
        keys, rows = (cells * cells.new_tensor(_STRIDES)).sum(1).unique(return_inverse=True)
        return cls(keys, shapes, backend), rows

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def cells(self) -> Tensor:
        shifts = self.keys.new_tensor([3 * _BITS, 2 * _BITS, _BITS, 0])
        return self.keys[:, None] >> shifts & MAX_SIDE

    @cached_property
    def neighbours(self) -> KernelMap:
        """For a 3x3x3 submanifold convolution: tap (a, b, c) reads offset (a-1, b-1, c-1)."""
        steps = self.keys.new_tensor(list(product((-1, 0, 1), repeat=2)))
        offsets = (steps * steps.new_tensor(_STRIDES[1:3])).sum(1)
        return KernelMap(self.backend.find_neighbours(self.keys, offsets), len(self))

    @cached_property
    def identity(self) -> KernelMap:
        """For a 1x1x1 convolution."""
        rows = torch.arange(len(self), dtype=torch.int32, device=self.keys.device)
        return KernelMap(rows[None], len(self))

    def pyramid(self, count: int) -> list["Step"]:
        """`count` steps, each to half the resolution of the one before."""
        steps: list[Step] = []
        for _ in range(count):
            steps.append((steps[-1].coarse if steps else self).coarsen())
        return steps

    def coarsen(self) -> "Step":
        cells, shapes = self.cells, self.shapes // 2
        parents = torch.cat([cells[:, :1], cells[:, 1:] >> 1], dim=1)
        # As in spconv, which the released weights were trained on, the last slice of an odd axis
        # has no parent.
        children = (parents[:, 1:] < shapes[cells[:, 0]]).all(1).nonzero()[:, 0]
        coarse, rows = Grid.from_cells(parents[children], shapes, self.backend)
        taps = ((cells[children, 1:] & 1) * cells.new_tensor([4, 2, 1])).sum(1)
        down = cells.new_full((8, len(coarse)), -1, dtype=torch.int32)
        up = cells.new_full((8, len(self)), -1, dtype=torch.int32)
        down[taps, rows], up[taps, children] = children.int(), rows.int()
        return Step(coarse, KernelMap(down, len(self)), KernelMap(up, len(coarse)))


class Step(NamedTuple):
    """A grid at half the resolution, and the stride-2 maps down to it and up from it."""

    coarse: Grid
    down: KernelMap
    up: KernelMap

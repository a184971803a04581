"""The Sparse 3D U-Net (section 3.1)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from llava3d_ros.model.sparse.grid import Grid, Step
from llava3d_ros.model.sparse.layers import NORM_EPSILON, NormReluConv, SparseConv

POINT_CHANNELS = 6
"""Colour and position."""


class SparseUNet(nn.Module):
    def __init__(self, channels: Sequence[int], blocks: int) -> None:
        super().__init__()
        self.depth = len(channels)
        self.stem = SparseConv(POINT_CHANNELS, channels[0], taps=27)
        self.level = Level(channels, blocks)
        self.norm = nn.BatchNorm1d(channels[0], eps=NORM_EPSILON)

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        """(V, 6) to (V, channels[0])."""
        steps = grid.pyramid(self.depth - 1)
        features = self.stem(features, grid.neighbours, grid.backend)
        return self.norm(self.level(features, grid, steps)).relu_()


class Level(nn.Module):
    """One resolution, holding all the coarser ones."""

    def __init__(self, channels: Sequence[int], blocks: int) -> None:
        super().__init__()
        width, *coarser = channels
        self.blocks = nn.ModuleList(ResidualBlock(width, width) for _ in range(blocks))
        self.inner = Level(coarser, blocks) if coarser else None
        if coarser:
            self.down = NormReluConv(width, coarser[0], taps=8)
            self.up = NormReluConv(coarser[0], width, taps=8)
            self.tail = nn.ModuleList(
                ResidualBlock(width if index else 2 * width, width) for index in range(blocks)
            )

    def forward(self, features: Tensor, grid: Grid, steps: Sequence[Step]) -> Tensor:
        for block in self.blocks:
            features = block(features, grid)
        if self.inner is None:
            return features
        (coarse, down, up), *deeper = steps
        context = self.inner(self.down(features, down, grid.backend), coarse, deeper)
        halves = features, self.up(context, up, grid.backend)
        features = torch.cat(halves, 1) if torch.is_grad_enabled() else grid.backend.join(*halves)
        for block in self.tail:
            features = block(features, grid)
        return features


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.skip = None if inputs == outputs else SparseConv(inputs, outputs, taps=1)
        self.first = NormReluConv(inputs, outputs, taps=27)
        self.second = NormReluConv(outputs, outputs, taps=27)

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        hidden = self.first(features, grid.neighbours, grid.backend)
        skipped = self.skip(features, grid.identity, grid.backend) if self.skip else features
        return self.second(hidden, grid.neighbours, grid.backend, skipped)

"""Our U-Net's weights on other libraries' sparse convolutions."""

import copy
from abc import ABC, abstractmethod
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from llava3d_ros.model import SceneEncoder
from llava3d_ros.model.sparse.grid import Grid
from llava3d_ros.model.sparse.layers import NormReluConv, SparseConv
from llava3d_ros.model.unet import Level, ResidualBlock, SparseUNet


class PeerUNet(nn.Module, ABC):
    """Walks the network with a library's own tensors, kernel maps and convolutions."""

    def __init__(self, unet: SparseUNet) -> None:
        super().__init__()
        self.unet, self.stem = unet, unet.stem
        self._layers: dict[SparseConv, nn.Module] = {}

    @abstractmethod
    def wrap(self, features: Tensor, grid: Grid) -> Any: ...

    @abstractmethod
    def with_features(self, x: Any, features: Tensor) -> Any: ...

    @abstractmethod
    def layer(self, weight: Tensor, kind: str, depth: int) -> nn.Module:
        """`kind` is same, down or up."""

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        x = self._convolve(self.stem, self.wrap(features, grid), "same", 0)
        return self.unet.norm(self._level(self.unet.level, x, 0).features).relu_()

    def _convolve(self, conv: SparseConv, x: Any, kind: str, depth: int) -> Any:
        if conv not in self._layers:
            self._layers[conv] = self.layer(conv.weight, kind, depth).to(conv.weight.device).eval()
        return self._layers[conv](x)

    def _unit(self, unit: NormReluConv, x: Any, kind: str, depth: int) -> Any:
        active = self.with_features(x, unit.norm(x.features).relu_())
        return self._convolve(unit.conv, active, kind, depth)

    def _block(self, block: ResidualBlock, x: Any, depth: int) -> Any:
        y = self._unit(block.second, self._unit(block.first, x, "same", depth), "same", depth)
        skipped = x.features @ block.skip.weight[0] if block.skip else x.features
        return self.with_features(y, y.features + skipped)

    def _level(self, level: Level, x: Any, depth: int) -> Any:
        for block in level.blocks:
            x = self._block(block, x, depth)
        if level.inner:
            coarse = self._level(level.inner, self._unit(level.down, x, "down", depth), depth + 1)
            up = self._unit(level.up, coarse, "up", depth)
            x = self.with_features(x, torch.cat([x.features, up.features], dim=1))
            for block in level.tail:
                x = self._block(block, x, depth)
        return x


class SpconvUNet(PeerUNet):
    def wrap(self, features: Tensor, grid: Grid) -> Any:
        spconv = import_module("spconv.pytorch")
        return spconv.SparseConvTensor(features, grid.cells.int(), grid.shapes[0].tolist(), 1)

    def with_features(self, x: Any, features: Tensor) -> Any:
        return x.replace_feature(features)

    def layer(self, weight: Tensor, kind: str, depth: int) -> nn.Module:
        spconv, sizes = import_module("spconv.pytorch"), weight.shape[1:]
        if kind == "same":
            layer = spconv.SubMConv3d(*sizes, 3, padding=1, bias=False, indice_key=f"same{depth}")
        elif kind == "down":
            layer = spconv.SparseConv3d(*sizes, 2, stride=2, bias=False, indice_key=f"step{depth}")
        else:
            layer = spconv.SparseInverseConv3d(*sizes, 2, bias=False, indice_key=f"step{depth}")
        layer.weight.copy_(weight.permute(2, 0, 1).reshape(layer.weight.shape))
        return layer


class MinkowskiUNet(PeerUNet):
    """It gives every voxel a parent, so it differs from spconv at the end of an odd axis."""

    def wrap(self, features: Tensor, grid: Grid) -> Any:
        return import_module("MinkowskiEngine").SparseTensor(features, grid.cells.int())

    def with_features(self, x: Any, features: Tensor) -> Any:
        return import_module("MinkowskiEngine").SparseTensor(
            features,
            coordinate_map_key=x.coordinate_map_key,
            coordinate_manager=x.coordinate_manager,
        )

    def layer(self, weight: Tensor, kind: str, depth: int) -> nn.Module:
        engine = import_module("MinkowskiEngine")
        build = (
            engine.MinkowskiConvolutionTranspose if kind == "up" else engine.MinkowskiConvolution
        )
        side, stride = (3, 1) if kind == "same" else (2, 2)
        layer = build(*weight.shape[1:], kernel_size=side, stride=stride, dimension=3)
        # Its taps run fastest along x, and ours along z.
        layer.kernel.copy_(weight.unflatten(0, (side,) * 3).transpose(0, 2).flatten(0, 2))
        return layer


def installed_peers(encoder: SceneEncoder) -> dict[str, SceneEncoder]:
    """The encoder with its U-Net on each library. Voxels, pooling and the OST stay ours."""
    peers = {}
    for name, unet in {"spconv": SpconvUNet, "MinkowskiEngine": MinkowskiUNet}.items():
        if find_spec(name):
            peers[name] = copy.deepcopy(encoder)
            peers[name].unet = unet(peers[name].unet)
    return peers

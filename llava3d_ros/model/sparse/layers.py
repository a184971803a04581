"""Sparse convolutions as torch modules, with gradients on every backend."""

from typing import Any

import torch
from torch import Tensor, nn

from llava3d_ros.model.sparse.backends import Backend
from llava3d_ros.model.sparse.kernel_map import KernelMap

NORM_EPSILON = 1e-4


class SparseConv(nn.Module):
    """A convolution with no bias. Its weight is (taps, in, out)."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(taps, inputs, outputs) / (taps * inputs) ** 0.5)

    def forward(self, features: Tensor, kernel_map: KernelMap, backend: Backend) -> Tensor:
        return Convolve.apply(features.to(self.weight.dtype), self.weight, kernel_map, backend)


class NormReluConv(nn.Module):
    """`residual + conv(relu(norm(x)))`: a single fused call when nothing is being learned."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs, eps=NORM_EPSILON)
        self.conv = SparseConv(inputs, outputs, taps)

    def forward(
        self,
        features: Tensor,
        kernel_map: KernelMap,
        backend: Backend,
        residual: Tensor | None = None,
    ) -> Tensor:
        norm = self.norm
        if (
            norm.training
            or torch.is_grad_enabled()
            or torch.is_autocast_enabled(features.device.type)
        ):
            output = self.conv(norm(features).relu(), kernel_map, backend)
            return output if residual is None else output + residual
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        folded = (scale, norm.bias - norm.running_mean * scale)
        return backend.convolve(features, self.conv.weight, kernel_map, folded, residual)


class Convolve(torch.autograd.Function):
    """Keeps only its input for the backward pass, where autograd would keep every tap's gather."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, kernel_map: KernelMap, backend: Backend
    ) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.kernel_map, ctx.backend = kernel_map, backend
        with torch.autocast(features.device.type, enabled=False):
            return backend.convolve(features, weight, kernel_map)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = ctx.saved_tensors
        of_features = of_weight = None
        with torch.autocast(features.device.type, enabled=False):
            if ctx.needs_input_grad[0]:
                of_features = ctx.backend.convolve(gradient, weight.mT, ctx.kernel_map.transposed)
            if ctx.needs_input_grad[1]:
                of_weight = torch.stack(
                    [
                        features.index_select(0, sources).T @ gradient.index_select(0, targets)
                        for sources, targets in ctx.kernel_map.pairs
                    ]
                )
        return of_features, of_weight, None, None

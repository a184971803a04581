"""Gather, multiply, scatter: the definition that the fused forms are tested against."""

import torch
from torch import Tensor

from llava3d_ros.model.sparse.kernel_map import Affine, KernelMap


def find_neighbours(keys: Tensor, offsets: Tensor) -> Tensor:
    """(3 x offsets, keys) int32: the row of `key + offset - 1`, `+ 0` and `+ 1`, or else -1.

    `keys` are sorted, and those that differ by one are neighbours along z.
    """
    wanted = keys + (offsets[:, None] + offsets.new_tensor([-1, 0, 1])).reshape(-1, 1)
    rows = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
    return torch.where(keys[rows] == wanted, rows, -1).to(torch.int32)


def join(left: Tensor, right: Tensor) -> Tensor:
    """Each row of `left`, and then that of `right`."""
    return torch.cat([left, right], dim=1)


def convolve(
    features: Tensor,
    weight: Tensor,
    kernel_map: KernelMap,
    norm: Affine | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`residual + conv(relu(norm(features)))`, for features (N, in) and weight (taps, in, out).

    With no norm there is no ReLU either.
    """
    if norm is not None:
        features = torch.addcmul(norm[1], features, norm[0]).relu_()
    shape = (kernel_map.output_count, weight.shape[2])
    output = features.new_zeros(shape) if residual is None else residual.clone()
    for tap, (sources, targets) in zip(weight, kernel_map.pairs, strict=True):
        output.index_add_(0, targets, features.index_select(0, sources) @ tap)
    return output

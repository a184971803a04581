"""The forms of the convolution, by name."""

import os
from importlib import import_module
from typing import Protocol, cast

import torch
from torch import Tensor

from llava3d_ros.errors import InputError
from llava3d_ros.model.sparse.kernel_map import Affine, KernelMap

_MODULES = {"torch": "plain", "numba": "cpu", "triton": "gpu"}


class Backend(Protocol):
    """What `plain` defines."""

    def find_neighbours(self, keys: Tensor, offsets: Tensor) -> Tensor: ...

    def join(self, left: Tensor, right: Tensor) -> Tensor: ...

    def convolve(
        self,
        features: Tensor,
        weight: Tensor,
        kernel_map: KernelMap,
        norm: Affine | None = None,
        residual: Tensor | None = None,
    ) -> Tensor: ...


def choose_backend(name: str, weight: Tensor) -> Backend:
    """The backend for weights like this one. "auto" is the fastest that has been measured."""
    suits_numba = weight.is_cpu and weight.dtype == torch.float32
    if name == "auto":
        name = "numba" if suits_numba else "torch"
    if name not in _MODULES:
        raise InputError(f"The convolution must be auto, {', '.join(_MODULES)}; got {name!r}.")
    if name == "numba" and not suits_numba:
        raise InputError(
            f"The numba convolution needs float32 on a CPU; got {weight.dtype} on {weight.device}."
        )
    if name == "triton" and not (weight.is_cuda or os.environ.get("TRITON_INTERPRET")):
        raise InputError(f"The triton convolution needs a GPU; the model is on {weight.device}.")
    return cast(Backend, import_module(f"{__package__}.{_MODULES[name]}"))

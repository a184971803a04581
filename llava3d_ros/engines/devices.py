"""Where models run."""

import torch

from llava3d_ros.errors import InputError


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:  # a CPU build of torch asserts
        raise InputError(f"The device {name!r} cannot be used: {error}") from error

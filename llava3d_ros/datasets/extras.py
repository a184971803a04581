"""Packages that only reading data sets and scoring need."""

from importlib import import_module
from types import ModuleType

from llava3d_ros.errors import InputError


def require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed. In the repository, run: pip install '.[eval]'"
        ) from error

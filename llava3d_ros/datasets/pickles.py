"""Reads pickles that hold tensors, arrays and plain values. Any other content is refused."""

import codecs
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from llava3d_ros.errors import InputError

_BUILDERS = {
    "multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "multiarray.scalar": np.float32().__reduce__()[0],
    "numeric._frombuffer": np.empty(0).__reduce_ex__(5)[0],
}
_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,
    # NumPy 2 renamed its core, and a file may come from either version.
    **{f"numpy.{core}.{name}": f for name, f in _BUILDERS.items() for core in ("core", "_core")},
}
_DAMAGE = (OSError, EOFError, LookupError, RuntimeError, ValueError, pickle.UnpicklingError)


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return _ALLOWED[f"{module}.{name}"]


def read_pickle(path: Path) -> Any:
    """A file that `pickle.dump` wrote."""
    try:
        with path.open("rb") as file:
            return _ArrayUnpickler(file).load()
    except _DAMAGE as error:
        raise _refusal(path, error) from error


def read_torch(path: Path) -> Any:
    """A file that `torch.save` wrote."""
    import torch

    number_types = {type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}
    allowed: list[Any] = [*number_types, *((builder, name) for name, builder in _ALLOWED.items())]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except _DAMAGE as error:
        # Torch's own message goes on to advise loading the file unsafely.
        raise _refusal(path, error.__context__ or error) from error


def _refusal(path: Path, error: BaseException) -> InputError:
    cause = str(error).partition(". ")[0] or "it ends too soon"
    return InputError(f"{path} is damaged, or holds more than tensors and arrays: {cause}.")

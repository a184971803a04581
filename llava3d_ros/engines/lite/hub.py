"""Loading pretrained models."""

from collections.abc import Iterator
from contextlib import contextmanager

from transformers.utils import logging

from llava3d_ros import stopwatch
from llava3d_ros.errors import InputError


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Name the model if it fails, and keep transformers' notes on its configs off the screen."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
    )
    try:
        with stopwatch.loading():
            yield
    except (OSError, ValueError) as error:
        raise InputError(
            f"The model {name!r} cannot be loaded. Give a hub name or a folder, and be online the "
            f"first time. {error}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)

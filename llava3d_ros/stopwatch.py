"""Times a request apart from the models that it happens to load."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_thread = threading.local()


def working_time() -> float:
    """A clock in seconds that stands still while this thread is `loading`."""
    return time.perf_counter() - getattr(_thread, "loading", 0.0)


@contextmanager
def loading() -> Iterator[None]:
    start = working_time()
    try:
        yield
    finally:
        _thread.loading = time.perf_counter() - start

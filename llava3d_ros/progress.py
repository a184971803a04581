"""How long work tells its caller where it is."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    """Wraps the steps of long work. It may draw a bar, wait, or raise to abandon the work."""

    def __call__(self, steps: Iterable[T], title: str, total: int | None = None) -> Iterable[T]: ...


def silent(steps: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    return steps


def bars(steps: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """Draw on stderr, when it is a terminal."""
    from tqdm import tqdm

    return tqdm(steps, desc=title, total=total, leave=False, disable=None, delay=0.5)

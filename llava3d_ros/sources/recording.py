"""What every reader returns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from llava3d_ros.scene.frame import AnyFrame


@dataclass(frozen=True)
class Recording:
    frames: Callable[[], Iterator[AnyFrame]]
    """Reads from the start, one frame at a time."""
    length: int
    """At most this many frames."""
    frame_id: str = "map"
    timed: bool = True
    """Whether the stamps come from a clock, and are not made up from frame numbers."""

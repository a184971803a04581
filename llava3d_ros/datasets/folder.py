"""Finds files by their published names, so that nobody has to rearrange a download."""

import filecmp
from pathlib import Path

from llava3d_ros.errors import InputError

DEPTH = 3
"""Folders below the root to look in. The authors' layout needs all three for `playground/`."""


class DataFolder:
    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser()
        if not self.root.is_dir():
            raise InputError(f"The data folder {self.root} does not exist.")

    def all(self, pattern: str) -> list[Path]:
        """The matches that lie nearest to the root."""
        for depth in range(DEPTH + 1):
            if found := sorted(self.root.glob("*/" * depth + pattern)):
                return found
        return []

    def find(self, *patterns: str) -> Path | None:
        """The file for the first pattern that has one."""
        for pattern in patterns:
            if found := self.all(pattern):
                for other in found[1:]:
                    if not filecmp.cmp(found[0], other, shallow=False):
                        raise InputError(f"{found[0]} and {other} differ. Move one of them away.")
                return found[0]
        return None

    def require(self, *patterns: str) -> Path:
        if path := self.find(*patterns):
            return path
        raise self.lacks(*patterns)

    def lacks(self, *patterns: str) -> InputError:
        return InputError(
            f"There is no {' or '.join(patterns)} in {self.root}, or up to {DEPTH} folders below."
        )

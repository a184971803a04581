"""What is in a room, and where."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from llava3d_ros.datasets.rooms.furniture import COLORS, SHAPES, SUPPORTS

T = TypeVar("T")

WALL_HEIGHT = 1.2
"""As far up as a floor robot maps them."""
_CLEARANCE = 0.15
_LARGE = ("bed", "sofa")


@dataclass(frozen=True, eq=False)
class Item:
    """An object, a wall or the floor."""

    id: int
    name: str
    color: str
    """Empty for walls and the floor."""
    rgb: np.ndarray
    boxes: np.ndarray
    """(B, 2, 3): low and high corners, in the item's own frame."""
    T_world_item: np.ndarray
    support: "Item | None" = None

    @property
    def place(self) -> np.ndarray:
        return self.T_world_item[:2, 3]

    @cached_property
    def footprint(self) -> np.ndarray:
        """(2, 2): the low and high corners of what it covers on the floor."""
        reach = np.abs(self.T_world_item[:2, :2]) @ np.abs(self.boxes[..., :2]).max(axis=(0, 1))
        return np.array([self.place - reach, self.place + reach])


@dataclass(frozen=True, eq=False)
class Room:
    size: np.ndarray
    """(2,) metres, from a corner at the origin."""
    objects: Sequence[Item]
    structure: Sequence[Item]


def pick(rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def furnish(rng: np.random.Generator) -> Room:
    """A room with look-alikes that differ in colour, and others that differ only in place."""
    size = rng.uniform([4.2, 3.6], [5.2, 4.4])
    objects: list[Item] = []
    for name, color in _shopping_list(rng):
        for _ in range(60):
            item = _place(rng, len(objects), name, color, size, objects)
            if item:
                objects.append(item)
                break
    return Room(size, objects, _structure(rng, size, len(objects)))


def _shopping_list(rng: np.random.Generator) -> list[tuple[str, str]]:
    standing = [name for name in SHAPES if name not in SUPPORTS]
    names = [standing[index] for index in rng.permutation(len(standing))[:5]]
    twin, varied = [name for name in names if name not in _LARGE][:2]
    colors = list(COLORS)
    wanted = [(name, pick(rng, colors)) for name in names if name not in (twin, varied)]
    wanted += [(twin, pick(rng, colors))] * 2
    wanted += [(varied, colors[at]) for at in rng.permutation(len(colors))[: rng.integers(2, 4)]]
    wanted.sort(key=lambda entry: entry[0] not in _LARGE)  # while there is still room for them
    carried = [pick(rng, list(SUPPORTS)) for _ in range(rng.integers(1, 3))]
    return wanted + [(name, pick(rng, colors)) for name in carried]


def _place(
    rng: np.random.Generator, id: int, name: str, color: str, size: np.ndarray, others: list[Item]
) -> Item | None:
    """One try at finding a free spot."""
    boxes = np.reshape(SHAPES[name](rng.uniform), (-1, 2, 3))
    rgb = np.clip(COLORS[color] + rng.normal(0, 10, 3), 0, 255)
    if name in SUPPORTS:
        taken = [other.support for other in others]
        free = [other for other in others if other.name in SUPPORTS[name] and other not in taken]
        if not free:
            return None
        support = pick(rng, free)
        offset = [rng.uniform(-0.1, 0.1), -0.04, support.boxes[0, 1, 2]]
        pose = support.T_world_item @ _pose(offset, rng.normal(0, 0.15))
        return Item(id, name, color, rgb, boxes, pose, support)
    yaw = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.03 if name in _LARGE else 0.25)
    item = Item(id, name, color, rgb, boxes, _pose([*rng.uniform(0, size), 0], yaw))
    low, high = item.footprint + np.array([[-_CLEARANCE], [_CLEARANCE]])
    if (low < 0).any() or (high > size).any():
        return None
    for other_low, other_high in (other.footprint for other in others):
        if (low < other_high).all() and (other_low < high).all():
            return None
    return item


def _structure(rng: np.random.Generator, size: np.ndarray, first_id: int) -> list[Item]:
    (x, y), top, thick = size, WALL_HEIGHT, 0.1
    floor = rng.uniform(90, 170) * rng.uniform([1, 0.85, 0.65], [1.1, 1, 1])
    paint = rng.uniform(150, 205) + rng.normal(0, 8, 3)
    slabs = [
        ("floor", floor, [[0, 0, -thick], [x, y, 0]]),
        ("wall", paint, [[-thick, 0, 0], [0, y, top]]),
        ("wall", paint, [[x, 0, 0], [x + thick, y, top]]),
        ("wall", paint, [[0, -thick, 0], [x, 0, top]]),
        ("wall", paint, [[0, y, 0], [x, y + thick, top]]),
    ]
    return [
        Item(id, name, "", rgb, np.array([box]), np.eye(4))
        for id, (name, rgb, box) in enumerate(slabs, first_id)
    ]


def _pose(position: Sequence[float], yaw: float) -> np.ndarray:
    (x, y, z), cos, sin = position, np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z], [0, 0, 0, 1]])

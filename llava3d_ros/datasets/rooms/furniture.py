"""Each class of object as a few boxes, in sizes that vary."""

from collections.abc import Callable
from itertools import product

import numpy as np

Boxes = list[tuple[float, float, float, float, float, float]]
"""Low x, y, z and then high x, y, z, in metres. An object stands on the origin, its back to +y."""
Draw = Callable[[float, float], float]
"""Gives a random length between two others."""


def _block(width: float, depth: float, bottom: float, top: float) -> Boxes:
    return [(-width / 2, -depth / 2, bottom, width / 2, depth / 2, top)]


def _back(width: float, depth: float, thickness: float, bottom: float, top: float) -> Boxes:
    return [(-width / 2, depth / 2 - thickness, bottom, width / 2, depth / 2, top)]


def _sides(width: float, depth: float, thickness: float, top: float) -> Boxes:
    return [
        (x, -depth / 2, 0, x + thickness, depth / 2, top)
        for x in (-width / 2 - thickness, width / 2)
    ]


def _on_legs(width: float, depth: float, height: float) -> Boxes:
    leg = 0.05
    corners = product((-width / 2, width / 2 - leg), (-depth / 2, depth / 2 - leg))
    legs: Boxes = [(x, y, 0, x + leg, y + leg, height - leg) for x, y in corners]
    return _block(width, depth, height - leg, height) + legs


def _chair(draw: Draw) -> Boxes:
    side, seat = draw(0.42, 0.52), draw(0.42, 0.5)
    return _on_legs(side, side, seat) + _back(side, side, 0.05, seat, draw(0.85, 1.0))


def _table(draw: Draw) -> Boxes:
    return _on_legs(draw(0.9, 1.3), draw(0.6, 0.85), draw(0.68, 0.78))


def _sofa(draw: Draw) -> Boxes:
    width, depth, seat = draw(1.1, 1.5), draw(0.75, 0.9), draw(0.38, 0.45)
    back = _back(width, depth, 0.2, seat, draw(0.78, 0.9))
    return _block(width, depth, 0, seat) + back + _sides(width, depth, 0.15, seat + 0.2)


def _bed(draw: Draw) -> Boxes:
    width, length, height = draw(0.9, 1.3), draw(1.85, 2.0), draw(0.42, 0.55)
    return _block(width, length, 0, height) + _back(width, length, 0.06, height, draw(0.85, 1.05))


def _cabinet(draw: Draw) -> Boxes:
    return _block(draw(0.6, 1.0), draw(0.42, 0.55), 0, draw(0.75, 1.0))


def _bookshelf(draw: Draw) -> Boxes:
    width, depth, height = draw(0.6, 0.85), draw(0.28, 0.36), draw(1.3, 1.6)
    boards = [_block(width, depth, z - 0.03, z)[0] for z in np.linspace(0.08, height, 4)]
    return boards + _sides(width, depth, 0.03, height) + _back(width, depth, 0.02, 0, height)


def _lamp(draw: Draw) -> Boxes:
    shade, height = draw(0.28, 0.4), draw(1.3, 1.6)
    stand = _block(0.05, 0.05, 0, height - shade) + _block(0.28, 0.28, 0, 0.04)
    return _block(shade, shade, height - shade, height) + stand


def _trash_can(draw: Draw) -> Boxes:
    side = draw(0.28, 0.38)
    return _block(side, side, 0, draw(0.4, 0.6))


def _backpack(draw: Draw) -> Boxes:
    width, height = draw(0.28, 0.34), draw(0.36, 0.46)
    return [*_block(width, 0.2, 0, height), (-0.1, -0.17, 0.04, 0.1, -0.1, height / 2)]


def _monitor(draw: Draw) -> Boxes:
    stand = _block(0.06, 0.05, 0, 0.14) + _block(0.22, 0.18, 0, 0.02)
    return _block(draw(0.48, 0.58), 0.05, 0.14, draw(0.45, 0.52)) + stand


SHAPES: dict[str, Callable[[Draw], Boxes]] = {
    "chair": _chair,
    "table": _table,
    "sofa": _sofa,
    "bed": _bed,
    "cabinet": _cabinet,
    "bookshelf": _bookshelf,
    "lamp": _lamp,
    "trash can": _trash_can,
    "backpack": _backpack,
    "monitor": _monitor,
}
"""The first box is the body, and whatever an object carries stands on top of that."""
SUPPORTS = {"backpack": ("table", "sofa", "bed", "cabinet"), "monitor": ("table", "cabinet")}
"""The classes that stand on others, and on which."""
COLORS = {
    "red": (190, 40, 40),
    "green": (45, 150, 65),
    "blue": (45, 80, 190),
    "yellow": (225, 200, 50),
    "white": (235, 235, 232),
    "black": (35, 35, 38),
}

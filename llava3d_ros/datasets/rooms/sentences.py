"""Referring sentences, questions and captions whose answers are worked out from the layout.

Classes, colours and places are drawn independently, so the words alone give no answer away.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from llava3d_ros.datasets.rooms.furniture import COLORS, SHAPES
from llava3d_ros.datasets.rooms.layout import Item, Room, pick
from llava3d_ros.datasets.samples import Sample, Task

MARGIN = 0.5
"""Metres by which the nearest or furthest object must win, so that nobody could disagree."""


@dataclass(frozen=True)
class _Sentence:
    text: str
    objects: Sequence[Item]
    answer: str = ""


def describe_room(scan_id: str, room: Room, rng: np.random.Generator) -> list[Sample]:
    """About 18 samples: a fixed number of each kind, where the room allows for them."""
    objects = room.objects
    plan = [
        (Task.REFER, "unique", 1, _by_class(objects)),
        (Task.REFER, "color", 2, _by_color(objects)),
        (Task.REFER, "place", 1, _by_place(objects)),
        (Task.REFER_ANY, "several", 1, _several(objects)),
        (Task.REFER_ANY, "none", 1, _absent(objects, rng)),
        (Task.QUESTION, "color", 3, _color_questions(objects)),
        (Task.QUESTION, "count", 2, _count_questions(objects)),
        (Task.QUESTION, "exists", 2, _existence_questions(objects, rng)),
        (Task.QUESTION, "object", 1, _object_questions(objects)),
        (Task.QUESTION, "place", 1, _place_questions(objects)),
        (Task.CAPTION, "", 2, _captions(objects)),
    ]
    samples = []
    for task, kind, count, sentences in plan:
        options = list(sentences)
        for index in rng.permutation(len(options))[:count]:
            chosen = options[index]
            answers = (chosen.answer,) if chosen.answer else ()
            targets = tuple(item.id for item in chosen.objects)
            samples.append(Sample("", scan_id, task, chosen.text, answers, targets, kind=kind))
    return [replace(sample, id=f"{scan_id}-{index}") for index, sample in enumerate(samples)]


def _matching(objects: Sequence[Item], name: str = "", color: str = "") -> list[Item]:
    return [item for item in objects if name in ("", item.name) and color in ("", item.color)]


def _unique(objects: Sequence[Item]) -> list[Item]:
    return [item for item in objects if len(_matching(objects, item.name)) == 1]


def _plural(name: str) -> str:
    return "bookshelves" if name == "bookshelf" else f"{name}s"


def _clearly_nearest(anchor: Item, candidates: Sequence[Item], sign: int = 1) -> Item | None:
    """By the distance between middles. A `sign` of -1 gives the furthest."""
    distances = [sign * float(np.linalg.norm(item.place - anchor.place)) for item in candidates]
    order = np.argsort(distances)
    clear = len(order) > 1 and distances[order[1]] - distances[order[0]] > MARGIN
    return candidates[order[0]] if clear else None


def _standing_apart_from(anchor: Item, objects: Sequence[Item]) -> list[Item]:
    return [item for item in objects if item is not anchor and not item.support]


def _by_class(objects: Sequence[Item]) -> Iterator[_Sentence]:
    for item in _unique(objects):
        yield _Sentence(f"the {item.name}", [item])


def _by_color(objects: Sequence[Item]) -> Iterator[_Sentence]:
    for item in objects:
        alike = _matching(objects, item.name)
        if len(alike) > 1 and len(_matching(alike, color=item.color)) == 1:
            yield _Sentence(f"the {item.color} {item.name}", [item])


def _by_place(objects: Sequence[Item]) -> Iterator[_Sentence]:
    for anchor, name in product(_unique(objects), SHAPES):
        twins = _matching(objects, name)
        if len({item.color for item in twins}) == 1:
            for words, sign in (("nearest to", 1), ("furthest from", -1)):
                if item := _clearly_nearest(anchor, twins, sign):
                    yield _Sentence(f"the {name} {words} the {anchor.name}", [item])


def _several(objects: Sequence[Item]) -> Iterator[_Sentence]:
    for name, color in product(SHAPES, ["", *COLORS]):
        if len(found := _matching(objects, name, color)) > 1:
            yield _Sentence(" ".join(f"all the {color} {_plural(name)}".split()), found)


def _missing(objects: Sequence[Item], rng: np.random.Generator) -> str:
    """Words for what is not there: half of the time only the colour is wrong."""
    name = pick(rng, objects).name
    if rng.random() < 0.5:
        name = pick(rng, [other for other in SHAPES if not _matching(objects, other)])
    color = pick(rng, [color for color in COLORS if not _matching(objects, name, color)])
    return name if not _matching(objects, name) and rng.random() < 0.5 else f"{color} {name}"


def _absent(objects: Sequence[Item], rng: np.random.Generator) -> Iterator[_Sentence]:
    yield _Sentence(f"the {_missing(objects, rng)}", [])


def _color_questions(objects: Sequence[Item]) -> Iterator[_Sentence]:
    for name in SHAPES:
        found = _matching(objects, name)
        if len({item.color for item in found}) == 1:
            subject = f"is the {name}" if len(found) == 1 else f"are the {_plural(name)}"
            yield _Sentence(f"What color {subject}?", found, found[0].color)


def _count_questions(objects: Sequence[Item]) -> Iterator[_Sentence]:
    for name in SHAPES:
        found = _matching(objects, name)
        yield _Sentence(f"How many {_plural(name)} are there?", found, str(len(found)))


def _existence_questions(objects: Sequence[Item], rng: np.random.Generator) -> Iterator[_Sentence]:
    # Yes and no are drawn apart, or one answer would give away the other.
    for index in rng.permutation(len(objects))[:2]:
        name, color = objects[index].name, objects[index].color if rng.random() < 0.75 else ""
        if rng.random() < 0.5:
            words = f"{color} {name}".strip()
            yield _Sentence(f"Is there a {words}?", _matching(objects, name, color), "yes")
        else:
            yield _Sentence(f"Is there a {_missing(objects, rng)}?", [], "no")


def _object_questions(objects: Sequence[Item]) -> Iterator[_Sentence]:
    for color in COLORS:
        if len(found := _matching(objects, color=color)) == 1:
            yield _Sentence(f"What is the {color} object?", found, found[0].name)


def _place_questions(objects: Sequence[Item]) -> Iterator[_Sentence]:
    unique = _unique(objects)
    for item in objects:
        if item.support and item.support in unique:
            yield _Sentence(f"What is on the {item.support.name}?", [item], item.name)
        if item.support and item in unique:
            yield _Sentence(f"What is the {item.name} on?", [item.support], item.support.name)
        nearest = _clearly_nearest(item, _standing_apart_from(item, objects))
        if nearest and item in unique and not item.support:
            yield _Sentence(f"What stands nearest to the {item.name}?", [nearest], nearest.name)


def _captions(objects: Sequence[Item]) -> Iterator[_Sentence]:
    for item in objects:
        others = _standing_apart_from(item, objects)
        nearest = min(others, key=lambda other: float(np.linalg.norm(other.place - item.place)))
        where = f"on a {item.support.name}" if item.support else f"near a {nearest.name}"
        yield _Sentence("", [item], f"a {item.color} {item.name} {where}.")

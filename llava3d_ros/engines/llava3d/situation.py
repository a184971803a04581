"""The asker's pose in words, the way SQA3D's situations put it."""

from collections.abc import Sequence

import numpy as np

from llava3d_ros.grounding.reply import SceneObject
from llava3d_ros.grounding.viewpoint import Viewpoint
from llava3d_ros.scene.scene import Scene

REACH = 4.0
"""Metres. Further things are no landmarks."""
OVERHEAD = 2.0

_SIDES = {3: "on my right", 1: "on my left", 2: "behind me"}
"""By quarter turns anticlockwise from straight ahead."""


def describe_situation(scene: Scene, objects: Sequence[SceneObject], asker: Viewpoint) -> str:
    """Such as "I am facing a desk and there is a bed on my left."; empty with no landmarks."""
    position, heading = asker.upright(scene)
    landmarks = []
    for candidate in objects:
        points = scene.upright_xyz[candidate.indices]
        offsets = (points[:, :2] - position[:2]) @ [1, 1j] / complex(*heading)
        distance = np.abs(offsets).min()
        if distance <= REACH and points[:, 2].min() < OVERHEAD:
            side = round(np.angle(offsets.mean()) / (np.pi / 2)) % 4
            landmarks.append((distance, side, _with_article(candidate.label)))
    nearest = {side: name for _, side, name in sorted(landmarks, reverse=True)}
    clauses = [f"I am facing {nearest[0]}"] if 0 in nearest else []
    if beside := [f"{nearest[side]} {words}" for side, words in _SIDES.items() if side in nearest]:
        clauses.append("there is " + " and ".join(beside))
    sentence = " and ".join(clauses)
    return sentence and f"{sentence[0].upper()}{sentence[1:]}."


def _with_article(label: str) -> str:
    if label.endswith("s") and not label.endswith("ss"):
        return label
    return f"an {label}" if label[0] in "aeiou" else f"a {label}"

"""The colours that objects are shown in, everywhere."""

from collections.abc import Sequence

from llava3d_ros.grounding.reply import Role, SceneObject

RGB = tuple[int, int, int]

_TARGETS = [
    (255, 0, 170),
    (0, 140, 255),
    (255, 190, 0),
    (150, 70, 255),
    (0, 200, 140),
    (255, 100, 0),
    (170, 220, 0),
    (0, 210, 230),
]
_ROLES = {  # as in the figures of FE-3DGQA
    Role.IN_QUESTION: (0, 220, 0),
    Role.NOT_IN_QUESTION: (0, 230, 230),
    Role.CONTEXT: (240, 30, 30),
}


def highlight_colors(objects: Sequence[SceneObject]) -> list[RGB]:
    """Each role has its colour. Targets differ from each other."""
    return [
        _ROLES.get(found.role, _TARGETS[index % len(_TARGETS)])
        for index, found in enumerate(objects)
    ]

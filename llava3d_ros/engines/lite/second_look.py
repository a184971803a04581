"""Checks each likely object on a close-up.

A region's embedding borrows from its surroundings, so a dark corner beside a plant is named a
plant. A crop of the corner alone is not, and that tells the two apart.
"""

from collections.abc import Sequence

import numpy as np

from llava3d_ros.engines.lite.catalog import FOUND
from llava3d_ros.engines.lite.models import Models
from llava3d_ros.engines.lite.naming import Namer
from llava3d_ros.engines.lite.photos import photo_of
from llava3d_ros.engines.lite.selection import Instance
from llava3d_ros.progress import Progress
from llava3d_ros.scene.scene import Scene

_WEIGHT = 0.25
_CONVINCING = 0.3
_GROWTH = 1.4
"""An object that has grown or shrunk by this factor is looked at again."""


class SecondLook:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._seen: dict[tuple[str, int], tuple[int, np.ndarray | None]] = {}
        """By map and object id: its number of points then, and its close-up's embedding."""

    def revise(
        self,
        scene: Scene,
        found: Sequence[tuple[int, np.ndarray, Instance]],
        namer: Namer,
        progress: Progress,
    ) -> None:
        """Update the instances, each given with its id and its points. They need naming again."""
        likely = {
            (scene.map_id, id): (mask, each) for id, mask, each in found if each.score >= FOUND
        }
        self._seen = {
            key: (count, embedding)
            for key, (count, embedding) in self._seen.items()
            if key in likely and 1 / _GROWTH < len(likely[key][0]) / count < _GROWTH
        }
        for key in progress([key for key in likely if key not in self._seen], "Checking objects"):
            photo = photo_of(scene.xyz[likely[key][0]], scene.keyframes, 0.15)
            embedding = None if photo is None else self._models.embeddings().embed_picture(photo)
            self._seen[key] = len(likely[key][0]), embedding
        families = namer.vocabulary.families
        for key, (_, instance) in likely.items():
            if (close_up := self._seen[key][1]) is not None and not instance.on_floor:
                (chances,) = namer.probabilities(
                    close_up[None], np.array([instance.length]), np.zeros(1)
                )
                support = chances[families == families[instance.kind]].sum() / _CONVINCING
                instance.confirmation = float(np.clip(support, 0.15, 1) ** 0.3)
                instance.embedding = (1 - _WEIGHT) * instance.embedding + _WEIGHT * close_up

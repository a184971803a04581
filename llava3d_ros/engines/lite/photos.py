"""Chooses what the vision-language model gets to see."""

from collections.abc import Sequence

import numpy as np

from llava3d_ros.scene.keyframes import Keyframe
from llava3d_ros.scene.lifting import Projection, best_view


def photo_of(xyz: np.ndarray, keyframes: Sequence[Keyframe], margin: float) -> np.ndarray | None:
    """The best view of these points, cropped with `margin` times their extent on each side."""
    keyframe = best_view(xyz, keyframes)
    if keyframe is None:
        return None
    image = keyframe.color()
    size = np.array(image.shape[1::-1])
    low, high = np.quantile(Projection.of(xyz, keyframe).uv * size, [0.01, 0.99], axis=0)
    border = np.maximum(margin * (high - low), 12)
    (left, top), (right, bottom) = np.clip([low - border, high + border], 0, size).astype(int)
    return image[top:bottom, left:right]

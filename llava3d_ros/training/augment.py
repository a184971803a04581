"""Random changes to a scan that leave its labels true."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from llava3d_ros.training.settings import Augmentation
from llava3d_ros.training.views import View

_BEND_LENGTH = 0.8
"""Metres over which an elastic distortion changes direction."""


def augment(view: View, settings: Augmentation, rng: np.random.Generator | None) -> View:
    """Superpoints keep their numbers, though a small one may lose all its points."""
    if rng is None:
        return view
    kept = np.flatnonzero(rng.random(len(view.xyz)) >= rng.uniform(0, settings.dropout))
    yaw = rng.uniform(-settings.yaw, settings.yaw) + 90 * settings.quarter_turns * rng.integers(4)
    matrix = Rotation.from_rotvec([0, 0, yaw], degrees=True).as_matrix()
    matrix *= 1 + rng.uniform(-settings.scale, settings.scale)
    if settings.mirror and rng.random() < 0.5:
        matrix[0] *= -1
    xyz = view.xyz[kept] @ matrix.T.astype(np.float32)
    if settings.elastic and rng.random() < 0.5:
        xyz += _bend(xyz, settings.elastic, rng)
    tint = 255 * rng.uniform(-settings.color, settings.color, 3).astype(np.float32)
    rgb = np.clip(view.rgb[kept] + tint, 0, 255).astype(np.uint8)
    return replace(
        view, xyz=xyz, rgb=rgb, superpoints=view.superpoints[kept], instances=view.instances[kept]
    )


def _bend(xyz: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    places = np.ascontiguousarray(xyz.T) / _BEND_LENGTH
    places -= places.min(axis=1, keepdims=True)
    fields = rng.normal(0, size, (3, *(places.max(axis=1).astype(int) + 2)))
    return np.stack([map_coordinates(one, places, np.float32, order=1) for one in fields], axis=1)

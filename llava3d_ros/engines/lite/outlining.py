"""Outlines one keyframe. This is the costly step, and it is done once for each."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from llava3d_ros.engines.lite.naming import Namer
from llava3d_ros.engines.lite.outlines import MASK_SIZE, Outlines
from llava3d_ros.grounding.objects import connected
from llava3d_ros.scene.keyframes import Keyframe
from llava3d_ros.scene.lifting import Projection
from llava3d_ros.scene.scene import Scene
from llava3d_ros.scene.voxels import group_mean

if TYPE_CHECKING:
    from llava3d_ros.engines.lite.embedding_model import EmbeddingModel
    from llava3d_ros.engines.lite.mask_model import MaskModel

_BATCH = 8
_MAX_POINTS = 96
_MAX_BOXES = 24
_MIN_QUALITY = 0.45
_MIN_PIXELS = 12
_SAME_MASK = 0.85
_CONTEXT_ECHO = 0.2
"""A region's embedding echoes its whole picture. This much of the picture's is taken off."""
_FREE_STANDING_QUALITY = 0.75


def outline_keyframe(
    mask_model: "MaskModel",
    embedding_model: "EmbeddingModel",
    namer: Namer,
    scene: Scene,
    keyframe: Keyframe,
) -> Outlines:
    image, projection = keyframe.color(), Projection.of_scene(scene, keyframe)
    # A scene with no keyframes of its own is seen through renders.
    features = embedding_model.dense_features(image, sharp=bool(scene.keyframes))
    encoded = mask_model.encode(image)
    masks, quality = [np.empty((0, MASK_SIZE**2), bool)], [np.empty(0, np.float32)]

    def prompt(uv: np.ndarray) -> np.ndarray:
        """Keep the good masks, and return the union of each prompt's smallest."""
        found, scores = mask_model.outline(encoded, uv)
        found = found.reshape(len(uv), -1, MASK_SIZE**2)
        areas = found.sum(axis=2)
        good = (scores > _MIN_QUALITY) & (areas >= _MIN_PIXELS)
        masks.append(found[good])
        quality.append(scores[good])
        smallest = found[np.arange(len(uv)), np.where(good, areas, np.inf).argmin(axis=1)]
        return smallest[good.any(axis=1)].any(axis=0)

    waiting, pixels = (
        _points(projection, scene.superpoints),
        projection.pixels(MASK_SIZE, MASK_SIZE),
    )
    for _ in range(_MAX_POINTS // _BATCH):
        if len(waiting):
            # A point inside another's smallest mask would give the same three masks again.
            explained = prompt(projection.uv[waiting[:_BATCH]])
            waiting = waiting[_BATCH:][~explained[pixels[waiting[_BATCH:]]]]
    # From a point, SAM seldom gives the whole of something intricate, such as a full shelf.
    context = embedding_model.embed_regions(features, np.ones((1, MASK_SIZE, MASK_SIZE), bool))
    families = namer.family_of(embedding_model.embed_patches(features) - _CONTEXT_ECHO * context)
    boxes = _boxes(families, _floor_patches(scene, projection, len(families)))
    for start in range(0, len(boxes), _BATCH):
        prompt(boxes[start : start + _BATCH])
    masks.append(_free_standing(scene, projection))
    quality.append(np.full(len(masks[-1]), _FREE_STANDING_QUALITY, np.float32))

    all_masks, all_quality = np.concatenate(masks), np.concatenate(quality)
    kept = _distinct(all_masks, all_quality)
    regions = all_masks[kept].reshape(-1, MASK_SIZE, MASK_SIZE)
    embeddings = embedding_model.embed_regions(features, regions) - _CONTEXT_ECHO * context
    packed = np.packbits(all_masks[kept], axis=1)
    return Outlines(packed, all_quality[kept], embeddings.astype(np.float16))


def _points(projection: Projection, superpoints: np.ndarray) -> np.ndarray:
    """The middle of each superpoint in each part of the picture, largest first."""
    if len(projection.rows) == 0:
        return np.empty(0, int)
    pieces = superpoints[projection.rows].astype(np.int64) * 16 + projection.pixels(4, 4)
    _, piece, sizes = np.unique(pieces, return_inverse=True, return_counts=True)
    offsets = projection.uv - group_mean(projection.uv, piece, len(sizes))[piece]
    central = np.lexsort((np.square(offsets).sum(axis=1), piece))[np.cumsum(sizes) - sizes]
    order = np.argsort(-sizes, kind="stable")
    return central[order[sizes[order] >= 6]]


def _floor_patches(scene: Scene, projection: Projection, side: int) -> np.ndarray:
    """Bare floor takes on the look of whatever stands on it, so geometry must say where it is."""
    votes = np.where(scene.on_floor[projection.rows], 1, -1)
    return np.bincount(projection.pixels(side, side), votes, side**2).reshape(side, side) > 0


def _free_standing(scene: Scene, projection: Projection) -> np.ndarray:
    """Masks of whatever touches nothing but the floor, with the thin legs that SAM misses."""
    raised = scene.upright_xyz[projection.rows, 2] > 0.06
    pixels = projection.pixels(MASK_SIZE, MASK_SIZE)[raised]
    piece = connected(scene.xyz[projection.rows[raised]], 0.035)
    masks = []
    for large in np.flatnonzero(np.bincount(piece) >= 60):
        mask = np.bincount(pixels[piece == large], minlength=MASK_SIZE**2) > 0
        masks.append(
            mask | ndimage.binary_closing(mask.reshape(MASK_SIZE, -1), np.ones((3, 3))).ravel()
        )
    return np.array(masks, bool).reshape(-1, MASK_SIZE**2)


def _boxes(families: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Boxes (B, 4) from 0 to 1 around the largest stretches of patches that look alike."""
    found = []
    for family in np.unique(families):
        stretches, _ = ndimage.label((families == family) & ~floor)
        for index, (rows, columns) in enumerate(ndimage.find_objects(stretches), 1):
            area = np.count_nonzero(stretches[rows, columns] == index)
            if area >= 3:
                found.append((area, columns.start, rows.start, columns.stop, rows.stop))
    largest = sorted(found, reverse=True)[:_MAX_BOXES]
    return np.reshape(largest, (-1, 5))[:, 1:] / len(families)


def _distinct(masks: np.ndarray, quality: np.ndarray) -> list[int]:
    values = masks.astype(np.float32)
    shared, areas = values @ values.T, values.sum(axis=1)
    same = shared > _SAME_MASK * (areas[:, None] + areas - shared)
    kept: list[int] = []
    for index in np.argsort(-quality, kind="stable"):
        if not same[index, kept].any():
            kept.append(index)
    return kept

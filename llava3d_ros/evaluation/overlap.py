"""How well masks and boxes agree. A box is an axis-aligned centre and size (6,)."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment

from llava3d_ros.datasets.samples import Scan


def box_around(xyz: np.ndarray) -> np.ndarray:
    low, high = xyz.min(axis=0).astype(float), xyz.max(axis=0).astype(float)
    return np.concatenate([(low + high) / 2, high - low])


def true_boxes(scan: Scan, object_ids: Iterable[int]) -> np.ndarray:
    """(K, 6). An object that the scan lacks gets an empty box, which nothing overlaps."""

    def box(id: int) -> np.ndarray:
        if scan.boxes and id in scan.boxes:
            return scan.boxes[id]
        points = scan.xyz[scan.instances == id]
        return box_around(points) if len(points) else np.zeros(6)

    return np.reshape([box(id) for id in object_ids], (-1, 6))


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(A, B), between boxes (A, 6) and (B, 6)."""
    a, b = first[:, None], second[None]
    low = np.maximum(a[..., :3] - a[..., 3:] / 2, b[..., :3] - b[..., 3:] / 2)
    high = np.minimum(a[..., :3] + a[..., 3:] / 2, b[..., :3] + b[..., 3:] / 2)
    shared = (high - low).clip(min=0).prod(axis=-1)
    union = a[..., 3:].prod(axis=-1) + b[..., 3:].prod(axis=-1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def mask_iou(first: np.ndarray, second: np.ndarray) -> float:
    """Between two (N,) bool masks; zero when both are empty."""
    return int((first & second).sum()) / max(int((first | second).sum()), 1)


def box_f1(found: np.ndarray, true: np.ndarray, threshold: float) -> float:
    """Multi3DRefer's F1, which pairs the boxes so that their IoUs add up to the most."""
    if not len(true):
        return float(not len(found))
    iou = box_iou(found, true)
    hits = np.count_nonzero(iou[linear_sum_assignment(iou, maximize=True)] >= threshold)
    return 2 * hits / (len(found) + len(true))


def match_proposals(proposals: np.ndarray, true: np.ndarray) -> list[int | None]:
    """Each true box's proposal: the best of those that overlap it more than they do any other."""
    if not len(proposals):
        return [None] * len(true)
    iou = box_iou(proposals, true)
    iou *= iou.argmax(axis=1)[:, None] == np.arange(len(true))
    return [int(column.argmax()) if column.any() else None for column in iou.T]

"""Objects from the OST's class and mask heads (section 3.2)."""

from dataclasses import dataclass

import numpy as np
import torch

from llava3d_ros.model.encoder import EncodedScene, SceneEncoder
from llava3d_ros.model.ost import objectness

MAX_CANDIDATES = 1000


@dataclass(frozen=True, eq=False)
class Instance:
    superpoints: np.ndarray
    """Sorted, as the caller numbered them."""
    label: str
    score: float
    """Objectness times the mask's mean probability."""


@torch.no_grad()
def find_instances(encoder: SceneEncoder, scene: EncodedScene, min_score: float) -> list[Instance]:
    """Disjoint instances, best first. Every superpoint of an object proposes the whole of it."""
    confidence, rows = objectness(scene.class_logits).sort(descending=True, stable=True)
    confidence, rows = confidence[:MAX_CANDIDATES], rows[:MAX_CANDIDATES]
    logits = encoder.ost.mask_logits(scene.states[-1][rows], scene.mask_features)
    inside = logits > 0
    scores = confidence * (logits.sigmoid() * inside).sum(1) / inside.sum(1).clamp(min=1)
    classes = scene.class_logits[rows, :-1].argmax(1).tolist()
    masks, ids = inside.cpu().numpy(), scene.cloud.superpoint_ids.cpu().numpy()
    sizes = torch.bincount(scene.cloud.superpoints).cpu().numpy()

    instances, free = [], np.ones(len(ids), bool)
    for index, score in sorted(enumerate(scores.tolist()), key=lambda pair: -pair[1]):
        new = masks[index] & free
        if score >= min_score and 2 * sizes[new].sum() > sizes[masks[index]].sum():
            instances.append(Instance(ids[new], encoder.config.classes[classes[index]], score))
            free &= ~new
    return instances

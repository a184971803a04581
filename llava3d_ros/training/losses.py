"""The terms of the paper's equations 2 and 3."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


def mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """(Q,): binary cross-entropy plus Dice, for logits and true masks (Q, S)."""
    logits, masks = logits.float(), masks.float()
    entropy = functional.binary_cross_entropy_with_logits(logits, masks, reduction="none").mean(1)
    predicted = logits.sigmoid()
    overlap, total = (predicted * masks).sum(1), predicted.sum(1) + masks.sum(1)
    return entropy + 1 - (2 * overlap + 1) / (total + 1)


def mask_iou(logits: Tensor, masks: Tensor, sizes: Tensor) -> list[float]:
    """Each mask's IoU in points, where `sizes` (S,) counts those of each superpoint."""
    shared, union = ((logits > 0) & masks) * sizes, ((logits > 0) | masks) * sizes
    return (shared.sum(1) / union.sum(1).clamp(min=1)).tolist()


def distillation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Mean squared error plus cosine distance, for features (S, C).

    The error is relative to the teacher's mean square, so that one weight suits any teacher.
    """
    student = student.float()
    error = functional.mse_loss(student, teacher) / teacher.square().mean()
    return error + 1 - functional.cosine_similarity(student, teacher).mean()


@dataclass(frozen=True, eq=False)
class Instances:
    """The G true objects of a scan of S superpoints."""

    masks: Tensor
    """(G, S) bool, disjoint, and none empty."""
    classes: Tensor
    """(G,)."""


@dataclass(frozen=True, eq=False)
class InstanceLoss:
    classes: Tensor
    masks: Tensor
    dense: Tensor
    """Both of the above for every superpoint of an object, taking it as given that it is one."""
    matched: Tensor
    """(G,): the query that answers for each object."""


def instance_loss(
    class_logits: Tensor,
    mask_logits: Tensor,
    truth: Instances,
    class_weight: float,
    no_object_weight: float,
) -> InstanceLoss:
    """For one layer's predictions, (S, classes + 1) and (S, S).

    Each query is a superpoint, so as in OneFormer3D it may only match the object that it lies on.
    Objects then do not compete for queries, and the best matching is each one's cheapest.
    """
    class_logits = class_logits.float()
    objects, queries = truth.masks.nonzero(as_tuple=True)
    classes = truth.classes[objects]
    mask_losses = mask_loss(mask_logits[queries], truth.masks[objects])
    costs = torch.full_like(truth.masks, torch.inf, dtype=torch.float32)
    # The logarithm tells queries apart while all are unsure, so that one comes to stand out.
    confidence = class_logits.log_softmax(1)[queries, classes]
    costs[objects, queries] = (mask_losses - class_weight * confidence).detach()
    matched = costs.argmin(1)

    no_object = class_logits.shape[1] - 1
    targets = torch.full_like(class_logits[:, 0], no_object, dtype=torch.int64)
    targets[matched] = truth.classes
    weights = class_logits.new_tensor([1.0] * no_object + [no_object_weight])
    naming = functional.cross_entropy(class_logits[queries, :-1], classes, reduction="none")
    count = max(len(truth.classes), 1)
    return InstanceLoss(
        class_weight * functional.cross_entropy(class_logits, targets, weights),
        mask_losses[queries == matched[objects]].sum() / count,
        ((mask_losses + class_weight * naming) / truth.masks.sum(1)[objects]).sum() / count,
        matched,
    )

"""The visual sampler, which has no parameters of its own (section 3.3, figure 3b)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from llava3d_ros.errors import InputError
from llava3d_ros.model.encoder import EncodedScene, SceneEncoder

INSIDE_SHARE = 0.45


@dataclass(frozen=True, eq=False)
class VisualSample:
    """What a visual prompt picks out, in the frame of the scene's `cloud.xyz`."""

    query: Tensor
    """(1, width): a state for the OST's first layer."""
    center: Tensor
    """(1, 3)."""
    box: Tensor
    """(1, 6): centre and size."""


def sample_mask(scene: EncodedScene, rows: Tensor) -> VisualSample:
    """For a mask, or for the points in a box: `rows` (M,) of the scene's points.

    The paper averages points. The released weights average the superpoints mostly inside.
    """
    cloud = scene.cloud
    points = cloud.xyz[rows]
    if not len(points):
        raise InputError("A visual prompt needs at least one point.")
    sizes = torch.bincount(cloud.superpoints)
    share = torch.bincount(cloud.superpoints[rows], minlength=len(sizes)) / sizes
    inside = share > INSIDE_SHARE if share.max() > INSIDE_SHARE else share.argmax()[None]
    low, high = points.aminmax(dim=0)
    return VisualSample(
        scene.states[0][inside].mean(0, keepdim=True),
        scene.centers[inside].mean(0, keepdim=True),
        torch.cat([(low + high) / 2, high - low])[None],
    )


def sample_click(encoder: SceneEncoder, scene: EncodedScene, click: Tensor) -> VisualSample:
    """Three-NN interpolation at `click` (3,), with PointNet++'s inverse-square weights."""
    xyz = scene.cloud.xyz
    squares, nearest = (xyz - click).square().sum(1).topk(min(3, len(xyz)), largest=False)
    weights = 1 / (squares + 1e-8)
    features = scene.point_features[nearest] + encoder.position(xyz[nearest])
    query = encoder.ost.to_query((weights / weights.sum())[None] @ features)
    return VisualSample(query, click[None], torch.cat([click, torch.zeros_like(click)])[None])

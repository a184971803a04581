"""Practice for the OST's third role, decoding a mask from a query that is no superpoint.

The paper's stage 1 never uses that role, and stage 2 keeps the OST frozen. So nothing makes a small
encoder's masks reachable from "red" and "chair". These queries stand in for [SEG] during stage 1,
and are then thrown away.
"""

import torch
from torch import Tensor, nn

from llava3d_ros.model import EncodedScene, EncoderConfig
from llava3d_ros.model.ost import OmniSuperpointTransformer, mlp
from llava3d_ros.training.losses import Instances

ALIKE = 0.5
"""Mean colours this near, on a scale from -1 to 1 in each channel, are the same colour."""


class Descriptions(nn.Module):
    """Asks for all objects of a class, or of a class and a colour. It needs no sentences."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.classes = nn.Embedding(len(config.classes), config.width)
        self.colors = mlp(3, config.width, config.width)
        nn.init.normal_(self.classes.weight, std=0.3)

    def forward(
        self, ost: OmniSuperpointTransformer, scene: EncodedScene, truth: Instances
    ) -> tuple[Tensor, Tensor]:
        """The predicted logits and the true masks, (Q, S) each."""
        masks = truth.masks.float()
        weights = masks * torch.bincount(scene.cloud.superpoints)
        colors = weights / weights.sum(1, keepdim=True) @ scene.cloud.pool(scene.cloud.colors)
        alike = (truth.classes[:, None] == truth.classes) & (torch.cdist(colors, colors) < ALIKE)
        present = truth.classes.unique()
        queries = torch.cat(
            [self.classes(present), self.classes(truth.classes) + self.colors(colors)]
        )
        meant = torch.cat([present[:, None] == truth.classes, alike])
        logits = ost.mask_logits(ost.read(queries, scene.memories), scene.mask_features)
        return logits, meant.float() @ masks > 0

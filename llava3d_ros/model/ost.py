"""The Omni Superpoint Transformer and its three heads (section 3.2).

The scene never attends to a prompt or to a [SEG] query. So it passes through once, and those
queries read its keys and values afterwards.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from llava3d_ros.model.attention import OstLayer
from llava3d_ros.model.config import EncoderConfig


def mlp(inputs: int, hidden: int, outputs: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


class OmniSuperpointTransformer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width = config.width
        self.to_query = mlp(config.channels[0], width, width)
        self.layers = nn.ModuleList(
            OstLayer(width, config.heads, config.feedforward_width) for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.class_head = mlp(width, width, len(config.classes) + 1)
        self.to_mask_features = mlp(config.channels[0], width, width)
        self.alignment_head = nn.Linear(width, config.token_width)

    def forward(self, features: Tensor, centers: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """From superpoints (S, C) at (S, 3): the states H0 to HL, and each layer's memory."""
        states, memories = [self.to_query(features)], []
        for layer in self.layers:
            state, memory = layer(states[-1], centers)
            states.append(state)
            memories.append(memory)
        return states, memories

    def read(
        self, queries: Tensor, memories: Sequence[Tensor], centers: Tensor | None = None
    ) -> Tensor:
        """The final states of extra `queries` (Q, width); `centers` is theirs, then the scene's."""
        for layer, memory in zip(self.layers, memories, strict=True):
            queries, _ = layer(queries, centers, memory)
        return queries

    def class_logits(self, states: Tensor) -> Tensor:
        """(Q, classes + 1), with "no object" last."""
        return self.class_head(self.norm(states))

    def mask_logits(self, states: Tensor, mask_features: Tensor) -> Tensor:
        """(Q, S), above zero where a superpoint is in the mask."""
        return self.norm(states) @ mask_features.T


def objectness(class_logits: Tensor) -> Tensor:
    """(Q,): the probability of the likeliest class that is an object."""
    return torch.softmax(class_logits, dim=1)[:, :-1].amax(1)

"""A layer of the OST, with distance-adaptive attention (section 3.2, equation 1)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

BIAS_ELEMENTS = 1 << 22
"""The most entries of the (heads, queries, keys) bias that exist at once."""


class OstLayer(nn.Module):
    def __init__(self, width: int, heads: int, feedforward_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.falloff = nn.Linear(width, heads)
        self.falloff_scale = nn.Parameter(torch.ones(heads))
        self.attention_norm = nn.LayerNorm(width)
        self.feedforward = nn.Sequential(
            nn.Linear(width, feedforward_width), nn.GELU(), nn.Linear(feedforward_width, width)
        )
        self.feedforward_norm = nn.LayerNorm(width)
        # Heads start with a spread of reaches, from the whole room to half a metre.
        nn.init.zeros_(self.falloff.weight)
        self.falloff.bias.data.copy_(torch.linspace(0, 2, heads))

    def forward(
        self, states: Tensor, centers: Tensor | None, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Let `states` (Q, width) attend to each other and to `memory`.

        `memory` (M, 2, heads, width / heads) is another call's keys and values. `centers`
        (Q + M, 3) places the states and then the memory; without it there is no distance bias.
        Returns the new states, and the keys and values of the old ones.
        """
        projected = self.query_key_value(states).unflatten(1, (3, self.heads, -1))
        own = projected[:, 1:]
        seen = own if memory is None else torch.cat([own, memory])
        queries = projected[None, :, 0].transpose(1, 2)
        keys, values = seen.permute(1, 2, 0, 3)[:, None].contiguous()
        if centers is None:
            attended = scaled_dot_product_attention(queries, keys, values)
        else:
            falloff = self.falloff(states) * self.falloff_scale
            attended = _attend_nearby(queries, keys, values, falloff, centers)
        states = self.attention_norm(states + self.output(attended[0].transpose(0, 1).flatten(1)))
        return self.feedforward_norm(states + self.feedforward(states)), own


def _attend_nearby(
    queries: Tensor, keys: Tensor, values: Tensor, falloff: Tensor, centers: Tensor
) -> Tensor:
    count, heads = falloff.shape
    step = max(1, BIAS_ELEMENTS // (heads * len(centers)))
    slopes = -falloff.T.contiguous()[None, :, :, None]
    parts = []
    for start in range(0, count, step):
        rows = slice(start, min(start + step, count))
        # The matrix-product form puts a point up to a millimetre from itself.
        distances = torch.cdist(centers[rows], centers, compute_mode="donot_use_mm_for_euclid_dist")
        bias = (slopes[:, :, rows] * distances).to(queries.dtype)
        parts.append(scaled_dot_product_attention(queries[:, :, rows], keys, values, bias))
    return torch.cat(parts, dim=2)

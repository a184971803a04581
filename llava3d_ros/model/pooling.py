"""Averages over voxels and superpoints (section 3.1)."""

import torch
from torch import Tensor


def group_mean(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The mean (count, C) of the rows of `values` (N, C) in each group.

    Unlike `index_add`, a bag is summed in a fixed order on a GPU too.
    """
    sizes = torch.bincount(groups, minlength=count)
    members, starts = groups.argsort(stable=True), sizes.cumsum(0) - sizes
    sums = torch.nn.functional.embedding_bag(members, values, starts, mode="sum")
    return sums / sizes.clamp(min=1)[:, None]

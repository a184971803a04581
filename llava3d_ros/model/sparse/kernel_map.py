"""Which input row each output row reads, for each tap of a kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

Affine = tuple[Tensor, Tensor]
"""A norm folded to a scale (C,) and a shift (C,)."""


@dataclass(frozen=True, eq=False)
class KernelMap:
    table: Tensor
    """(taps, outputs) int32: an input row, or -1. No tap reads a row twice."""
    input_count: int
    _layouts: dict[Callable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def output_count(self) -> int:
        return self.table.shape[1]

    @cached_property
    def pairs(self) -> list[tuple[Tensor, Tensor]]:
        """Each tap's input rows and the output rows that read them."""
        targets = [(row >= 0).nonzero()[:, 0] for row in self.table]
        return [(row[found].long(), found) for row, found in zip(self.table, targets, strict=True)]

    @cached_property
    def transposed(self) -> "KernelMap":
        """The map that carries gradients back."""
        table = self.table.new_full((len(self.table), self.input_count), -1)
        for row, (sources, targets) in zip(table, self.pairs, strict=True):
            row[sources] = targets.to(torch.int32)
        return KernelMap(table, self.output_count)

    def layout(self, arrange: Callable[["KernelMap"], T]) -> T:
        """A backend's own arrangement of the map, made once for all the layers that share it."""
        if arrange not in self._layouts:
            self._layouts[arrange] = arrange(self)
        return self._layouts[arrange]

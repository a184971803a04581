"""The convolution as one Triton kernel: norm, ReLU, gather, multiply and residual.

Each program owns a block of the output, so there are no atomics and every run gives the same bits.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from llava3d_ros.model.sparse.kernel_map import Affine, KernelMap
from llava3d_ros.model.sparse.plain import find_neighbours, join

__all__ = ["convolve", "find_neighbours", "join"]


def block_sizes(rows: int, inputs: int, outputs: int) -> dict[str, int]:
    """`tl.dot` needs powers of two from 16. The released widths are multiples of 32."""
    return {
        "BLOCK_ROWS": 64 if rows > 4096 else 32,  # coarse levels must still fill the GPU
        "BLOCK_IN": 32 if inputs > 16 else 16,
        "BLOCK_OUT": min(128, max(16, triton.next_power_of_2(outputs))),
    }


def convolve(
    features: Tensor,
    weight: Tensor,
    kernel_map: KernelMap,
    norm: Affine | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """As `plain.convolve`."""
    taps, inputs, outputs = weight.shape
    rows = kernel_map.output_count
    blocks = block_sizes(rows, inputs, outputs)
    output = features.new_empty(rows, outputs)
    operands = (features, weight, kernel_map.table, *(norm or (None, None)), residual)
    grid = (triton.cdiv(rows, blocks["BLOCK_ROWS"]), triton.cdiv(outputs, blocks["BLOCK_OUT"]))
    with torch.cuda.device_of(features):
        convolve_block[grid](
            *(None if operand is None else operand.contiguous() for operand in operands),
            output,
            rows,
            TAPS=taps,
            IN=inputs,
            OUT=outputs,
            **blocks,
        )
    return output


@triton.jit
def convolve_block(  # type: ignore[no-untyped-def]  # Triton reads the annotations
    features,
    weight,
    table,
    scale,
    shift,
    residual,
    output,
    row_count,
    TAPS: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
):
    rows = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    columns = tl.program_id(1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    total = tl.zeros((BLOCK_ROWS, BLOCK_OUT), tl.float32)
    for tap in range(TAPS):
        sources = tl.load(table + tap * row_count + rows, mask=rows < row_count, other=-1)
        # Surfaces are thin, so a whole block often has no neighbour in some direction.
        if tl.max(sources) >= 0:
            for start in range(0, IN, BLOCK_IN):
                channels = start + tl.arange(0, BLOCK_IN)
                present = (sources >= 0)[:, None] & (channels < IN)[None, :]
                gathered = features + sources.to(tl.int64)[:, None] * IN + channels[None, :]
                values = tl.load(gathered, mask=present, other=0.0)
                if scale is not None:
                    values *= tl.load(scale + channels, mask=channels < IN, other=0.0)[None, :]
                    values += tl.load(shift + channels, mask=channels < IN, other=0.0)[None, :]
                    values = tl.where(present, tl.maximum(values, 0.0), 0.0)
                weights = tl.load(
                    weight + (tap * IN + channels[:, None]) * OUT + columns[None, :],
                    mask=(channels < IN)[:, None] & (columns < OUT)[None, :],
                    other=0.0,
                )
                # Tensor cores, in three passes: one TF32 pass keeps only 10 bits of mantissa.
                total = tl.dot(values, weights, total, input_precision="tf32x3")
    places = rows[:, None] * OUT + columns[None, :]
    inside = (rows < row_count)[:, None] & (columns < OUT)[None, :]
    if residual is not None:
        total += tl.load(residual + places, mask=inside, other=0.0)
    tl.store(output + places, total, mask=inside)

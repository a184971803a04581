"""The inner loops of the CPU convolution, as LLVM vector instructions.

LLVM does not keep a row of sums in registers when it is given scalar loops, so the row is spelled
out. The vectors are generic: 96 floats become 12 registers on AVX2, and 24 on NEON.

Numba's cache does not notice a change here. After one, delete this folder's `__pycache__`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
WIDTHS = (96, 80, 64, 48, 32, 16)
"""The rows of sums that there is code for."""

GROUP = 8
SET_BITS = np.array(
    [sorted(range(GROUP), key=lambda bit: not mask >> bit & 1) for mask in range(1 << GROUP)],
    np.uint8,
)
"""For each byte, the places of its set bits, followed by the others."""

_BYTE, _INT32 = ir.IntType(8), ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


@intrinsic
def list_nonzero(  # type: ignore[no-untyped-def]  # numba reads the signature
    typing_context, values, base, set_bits, channels, count
):
    """Append to `channels[:count]` each i in `base + range(GROUP)` whose `values[i]` is not zero.

    Returns the new count. It writes `GROUP` places whatever it finds, and so needs no branch.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, base, set_bits, channels, count = _lowered(context, builder, signature, arguments)
        floats, places = ir.VectorType(ir.FloatType(), GROUP), ir.VectorType(_BYTE, GROUP)
        group = builder.load(
            builder.bitcast(builder.gep(values, [base]), floats.as_pointer()), align=4
        )
        mask = builder.bitcast(builder.fcmp_unordered("!=", group, floats(None)), _BYTE)
        table = builder.bitcast(set_bits, places.as_pointer())
        found = builder.load(builder.gep(table, [builder.zext(mask, count.type)]), align=1)
        found = builder.add(found, _broadcast(builder, builder.trunc(base, _BYTE), GROUP))
        end = builder.bitcast(builder.gep(channels, [count]), places.as_pointer())
        builder.store(found, end, align=1)
        return builder.add(count, builder.ctpop(builder.zext(mask, count.type)))

    return types.intp(values, base, set_bits, channels, count), generate


@intrinsic
def accumulate(  # type: ignore[no-untyped-def]
    typing_context, width, sums, sums_at, weights, weights_at, values, channels, first, count
):
    """`sums[sums_at:][:width] += values[first + c] * weights[weights_at + c * width:][:width]`.

    That is for each c in `channels[first:][:count]`. Arrays are contiguous, and taken as flat.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        width, sums, sums_at, weights, weights_at, values, channels, first, count = _lowered(
            context, builder, signature, arguments
        )
        starts = (sums, sums_at), (weights, weights_at), (values, first), (channels, first)
        pointers = [builder.gep(array, [start]) for array, start in starts]
        for known in WIDTHS:
            with builder.if_then(builder.icmp_signed("==", width, width.type(known))):
                _emit_loop(builder, known, count, *pointers)

    kinds = width, sums, sums_at, weights, weights_at, values, channels, first, count
    return types.void(*kinds), generate


def _emit_loop(
    builder: Any, width: int, count: Any, sums: Any, weights: Any, values: Any, channels: Any
) -> None:
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
    )

    def vectors_from(start: Any) -> list[Any]:
        first = builder.bitcast(start, _VECTOR.as_pointer())
        return [builder.gep(first, [_INT32(index)]) for index in range(width // LANES)]

    targets = vectors_from(sums)
    totals = [cgutils.alloca_once_value(builder, builder.load(at, align=4)) for at in targets]
    with cgutils.for_range(builder, count) as loop:
        channel = builder.zext(builder.load(builder.gep(channels, [loop.index])), count.type)
        value = _broadcast(builder, builder.load(builder.gep(values, [channel])), LANES)
        row = builder.gep(weights, [builder.mul(channel, count.type(width))])
        for total, at in zip(totals, vectors_from(row), strict=True):
            operands = [value, builder.load(at, align=4), builder.load(total)]
            builder.store(builder.call(multiply_add, operands), total)
    for total, at in zip(totals, targets, strict=True):
        builder.store(builder.load(total), at, align=4)


def _lowered(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Arrays as pointers to their first element, and integers all of one size."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.intp)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _INT32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT32, lanes)(None))

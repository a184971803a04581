"""The inner loop of the CPU convolution, as LLVM vector instructions.

LLVM does not keep a block of sums in registers when it is given scalar loops, so the block is
spelled out. The vectors are generic: 6 x 16 floats are 12 registers on AVX2 and 24 on NEON.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS = 6
LANES = 16

_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


@intrinsic
def multiply_rows(  # type: ignore[no-untyped-def]  # numba reads the signature
    typing_context, output, column, features, panel, sources, targets, first, last
):
    """For `ROWS` pairs from `first`: `output[target, column:][:LANES] += features[source] @ panel`.

    Arrays are C-contiguous, and `panel` is (in, LANES). Pairs beyond `last` repeat that one,
    which is harmless because all the sums are loaded before any is stored.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        output, column, features, panel, sources, targets, first, last = (
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.intp)
            for kind, value in zip(signature.args, values, strict=True)
        )
        index_type = first.type
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        def row_start(matrix: Any, row: Any) -> Any:
            width = builder.extract_value(matrix.shape, 1)
            return builder.gep(matrix.data, [builder.mul(row, width)])

        def element(indices: Any, position: Any) -> Any:
            return builder.sext(builder.load(builder.gep(indices.data, [position])), index_type)

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        def broadcast(scalar: Any) -> Any:
            vector = builder.insert_element(_VECTOR(ir.Undefined), scalar, _INT32(0))
            return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, LANES)(None))

        inputs, outputs, sums = [], [], []
        for offset in range(ROWS):
            pair = builder.add(first, index_type(offset))
            pair = builder.select(builder.icmp_signed("<", pair, last), pair, last)
            inputs.append(row_start(features, element(sources, pair)))
            target = row_start(output, element(targets, pair))
            outputs.append(as_vector(builder.gep(target, [column])))
            sums.append(cgutils.alloca_once_value(builder, builder.load(outputs[-1], align=4)))

        with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as channel:
            weights = builder.load(as_vector(row_start(panel, channel.index)), align=4)
            for row, total in zip(inputs, sums, strict=True):
                value = broadcast(builder.load(builder.gep(row, [channel.index])))
                updated = builder.call(multiply_add, [value, weights, builder.load(total)])
                builder.store(updated, total)

        for total, target in zip(sums, outputs, strict=True):
            builder.store(builder.load(total), target, align=4)

    return types.void(output, column, features, panel, sources, targets, first, last), generate

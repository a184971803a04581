"""The GPU kernel, as far as it can be tried with no GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.encoder_reference import TOLERANCE

triton = pytest.importorskip("triton")

# Triton picks its interpreter on import, so this needs a process of its own.
INTERPRETED = """
import json, torch
from benchmarks.encoder_reference import reference_errors, seeded_connector
from llava3d_ros.model.sparse import gpu, plain
from llava3d_ros.model.sparse.grid import Grid

torch.manual_seed(0)
grid, _ = Grid.from_cells((torch.rand(1, 6, 6, 6) < 0.4).nonzero(), torch.tensor([[6, 6, 6]]), gpu)
norm, residual = tuple(torch.randn(2, 37)), torch.randn(len(grid), 21)
ragged = torch.randn(len(grid), 37), torch.randn(27, 37, 21) / 30, grid.neighbours, norm, residual
errors = {"ragged widths": (gpu.convolve(*ragged) - plain.convolve(*ragged)).abs().max().item()}

# Large blocks, since each of the interpreter's steps is slow.
gpu.block_sizes = lambda rows, inputs, outputs: {
    "BLOCK_ROWS": min(4096, gpu.triton.next_power_of_2(rows)),
    "BLOCK_IN": 32 if inputs % 64 else 64,
    "BLOCK_OUT": gpu.triton.next_power_of_2(outputs),
}
connector = seeded_connector()
connector.encoder.convolution = "triton"
print(json.dumps(errors | reference_errors(connector)))
"""
# Or glibc maps fresh pages for each of the interpreter's many temporaries.
KEEP_FREED_MEMORY = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**25))


def test_it_matches_the_reference_in_the_interpreter():
    output = subprocess.check_output(
        [sys.executable, "-c", INTERPRETED],
        env=os.environ | {"TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1"} | KEEP_FREED_MEMORY,
        cwd=Path(__file__).parents[2],
    )
    errors = json.loads(output)
    assert all(error <= TOLERANCE for error in errors.values()), errors


@pytest.mark.parametrize(("capability", "shared_memory"), [(87, 163 * 1024), (90, 227 * 1024)])
@pytest.mark.parametrize(("inputs", "outputs", "fused"), [(6, 32, False), (256, 128, True)])
def test_it_compiles_for_orin_and_hopper(capability, shared_memory, inputs, outputs, fused):
    from triton.backends.compiler import GPUTarget

    from llava3d_ros.model.sparse.gpu import block_sizes, convolve_block

    constants = {"TAPS": 27, "IN": inputs, "OUT": outputs} | block_sizes(80_000, inputs, outputs)
    if not fused:
        constants |= dict.fromkeys(["scale", "shift", "residual"])
    signature = dict.fromkeys(convolve_block.arg_names, "*fp32")
    signature |= {"table": "*i32", "row_count": "i32"} | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(convolve_block, signature, constants)
    kernel = triton.compile(source, target=GPUTarget("cuda", capability, 32))
    assert f"sm_{capability}" in kernel.asm["ptx"]
    assert "mma" in kernel.asm["ptx"]
    assert kernel.asm["cubin"]
    assert kernel.metadata.shared <= shared_memory

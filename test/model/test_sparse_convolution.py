from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional

from llava3d_ros.errors import InputError
from llava3d_ros.model.sparse import cpu, plain
from llava3d_ros.model.sparse.backends import choose_backend
from llava3d_ros.model.sparse.grid import Grid
from llava3d_ros.model.sparse.layers import Convolve, NormReluConv

backends = pytest.mark.parametrize("backend", [plain, cpu], ids=["torch", "numba"])


def random_grid(seed, backend, longest=12):
    """Two scenes of one shape, odd or even on each axis, from nearly empty to nearly full."""
    torch.manual_seed(seed)
    shape = torch.randint(2, longest, (3,))
    occupied = torch.rand(2, *shape) < torch.rand(())
    occupied[0, 0, 0, 0] = True
    return Grid.from_cells(occupied.nonzero(), shape.expand(2, 3), backend)[0]


def to_dense(features, grid):
    dense = features.new_zeros(2, *grid.shapes[0], features.shape[1])
    dense[tuple(grid.cells.T)] = features
    return dense.permute(0, 4, 1, 2, 3)


def at_voxels(dense, grid):
    return dense.permute(0, 2, 3, 4, 1)[tuple(grid.cells.T)]


@backends
@pytest.mark.parametrize("seed", range(12))
def test_it_equals_a_dense_convolution(seed, backend):
    grid = random_grid(seed, backend)
    inputs, outputs = torch.randint(1, 170, (2,)).tolist()
    features = torch.randn(len(grid), inputs)
    coarse, down, up = grid.coarsen()

    def weights(side, inputs, outputs):
        weight = torch.randn(side**3, inputs, outputs) / (side**3 * inputs) ** 0.5
        return weight, weight.permute(2, 1, 0).unflatten(2, (side,) * 3)

    weight, kernel = weights(3, inputs, outputs)
    expected = at_voxels(functional.conv3d(to_dense(features, grid), kernel, padding=1), grid)
    torch.testing.assert_close(backend.convolve(features, weight, grid.neighbours), expected)

    weight, kernel = weights(2, inputs, outputs)
    halved = functional.conv3d(to_dense(features, grid), kernel, stride=2)
    coarse_features = backend.convolve(features, weight, down)
    torch.testing.assert_close(to_dense(coarse_features, coarse), halved)

    weight, kernel = weights(2, outputs, inputs)
    odd = (grid.shapes[0] % 2).tolist()
    doubled = functional.conv_transpose3d(
        halved, kernel.transpose(0, 1), stride=2, output_padding=odd
    )
    torch.testing.assert_close(
        backend.convolve(coarse_features, weight, up), at_voxels(doubled, grid)
    )


@pytest.mark.parametrize("kind", ["neighbours", "down", "up"])
def test_gradients_pass_gradcheck(kind):
    grid = random_grid(1, plain, longest=5)
    kernel_map = getattr(grid if kind == "neighbours" else grid.coarsen(), kind)
    features = torch.randn(kernel_map.input_count, 2, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(len(kernel_map.table), 2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(Convolve.apply, (features, weight, kernel_map, plain))


@pytest.mark.parametrize("seed", range(4))
def test_the_fast_gradients_are_autograds_of_the_definition(seed):
    grid = random_grid(seed, cpu)
    features = torch.randn(len(grid), 20, requires_grad=True)
    weight = (torch.randn(27, 20, 7) / 20).requires_grad_()
    upstream = torch.randn(len(grid), 7)
    fast = Convolve.apply(features, weight, grid.neighbours, cpu)
    defined = plain.convolve(features, weight, grid.neighbours)
    torch.testing.assert_close(
        *(torch.autograd.grad(output, (features, weight), upstream) for output in (fast, defined))
    )


@backends
def test_folding_the_norm_changes_nothing(backend):
    grid = random_grid(2, backend)
    layer = NormReluConv(10, 20, taps=27).eval()
    for value in (layer.norm.weight, layer.norm.bias, layer.norm.running_mean):
        value.data.normal_()
    layer.norm.running_var.uniform_(0.5, 2)
    arguments = torch.randn(len(grid), 10), grid.neighbours, backend, torch.randn(len(grid), 20)
    unfolded = layer(*arguments)
    with torch.no_grad():
        torch.testing.assert_close(layer(*arguments), unfolded)


def test_the_bits_depend_neither_on_threads_nor_on_other_callers():
    def run(_=None):
        return cpu.convolve(features, weight, random_grid_copy().neighbours)

    def random_grid_copy():
        return Grid(grid.keys, grid.shapes, cpu)

    grid = random_grid(3, cpu, longest=30)
    features, weight = torch.randn(len(grid), 32), torch.randn(27, 32, 48)
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        alone = run()
        torch.set_num_threads(3)
        with ThreadPoolExecutor(3) as callers:
            assert all(torch.equal(alone, result) for result in callers.map(run, range(6)))
    finally:
        torch.set_num_threads(threads)


def test_a_backend_that_cannot_serve_says_so():
    with pytest.raises(InputError, match="needs float32 on a CPU"):
        choose_backend("numba", torch.zeros(1, dtype=torch.float64))
    with pytest.raises(InputError, match="needs a GPU"):
        choose_backend("triton", torch.zeros(1))
    with pytest.raises(InputError, match="'spconv'"):
        choose_backend("spconv", torch.zeros(1))

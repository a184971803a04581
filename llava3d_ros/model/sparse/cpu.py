"""The convolution for float32 on a CPU, with no gathered copy of the input.

A ReLU leaves about half of the inputs zero, so each row lists its other channels, and only
their products are made. Output rows are cut into tiles that stay in cache while all the taps add to
them. One thread owns each tile and adds in a fixed order, so the result is the same bits on any
number of threads.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numba
import numpy as np
import torch
from torch import Tensor

from llava3d_ros.model.sparse.kernel_map import Affine, KernelMap
from llava3d_ros.model.sparse.microkernel import GROUP, SET_BITS, WIDTHS, accumulate, list_nonzero

TILE_ROWS = 384
PANEL_FLOATS = 5120
"""The weights in use at one time. They must fit in the first-level cache."""
CACHE_LINE = 64

_compiled = numba.njit(nogil=True, cache=True)


def find_neighbours(keys: Tensor, offsets: Tensor) -> Tensor:
    """As `plain.find_neighbours`."""
    table = np.empty((3 * len(offsets), len(keys)), np.int32)
    _in_parallel(_merge_keys, len(offsets), keys.numpy(), offsets.numpy(), table)
    return torch.from_numpy(table)


def join(left: Tensor, right: Tensor) -> Tensor:
    """As `plain.join`, but leaving torch's threads asleep: once woken they spin against ours."""
    joined = _aligned((len(left), left.shape[1] + right.shape[1]))

    def copy(start: int, stop: int, *halves: np.ndarray) -> None:
        np.concatenate([half[start:stop] for half in halves], axis=1, out=joined[start:stop])

    _in_parallel(copy, len(joined), _array(left), _array(right))
    return torch.from_numpy(joined)


def convolve(
    features: Tensor,
    weight: Tensor,
    kernel_map: KernelMap,
    norm: Affine | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """As `plain.convolve`."""
    panels = _panels(_array(weight))
    _, columns, blocks, depth, width = panels.shape
    values = _aligned((blocks, len(features), depth))
    active = values, np.empty(values.shape, np.uint8), np.empty(values.shape[:2], np.uint8)
    ones = np.ones(weight.shape[1], np.float32)
    scale, shift = map(_array, norm) if norm else (ones, 0 * ones)
    floor = np.float32(0 if norm else -np.inf)
    _in_parallel(_activate, len(features), _array(features), scale, shift, floor, *active)

    output = _aligned((kernel_map.output_count, columns * width))
    initial = np.empty((len(output), 0), np.float32) if residual is None else _array(residual)
    bounds, *pairs = kernel_map.layout(_tile)
    _in_parallel(_convolve_tiles, len(bounds) - 1, *active, panels, bounds, *pairs, initial, output)
    return torch.from_numpy(output)[:, : weight.shape[2]]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Empty, and starting on a cache line, so that no vector straddles two."""
    size = 4 * math.prod(shape)
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(np.float32).reshape(shape)


def _panels(weight: np.ndarray) -> np.ndarray:
    """(taps, in, out) cut into (taps, columns, blocks) panels of (depth, width), padded with 0."""
    taps, inputs, outputs = weight.shape
    width = min(WIDTHS, key=lambda width: -outputs % width)
    blocks = math.ceil(inputs / min(PANEL_FLOATS // width, 128))  # a channel must fit in a byte
    padding = [(0, 0), (0, -inputs % (blocks * GROUP)), (0, -outputs % width)]
    if np.any(padding):
        weight = np.pad(weight, padding)
    cut = np.moveaxis(weight.reshape(taps, blocks, weight.shape[1] // blocks, -1, width), 3, 1)
    panels = _aligned(cut.shape)
    _in_parallel(lambda start, stop: np.copyto(panels[start:stop], cut[start:stop]), taps)
    return panels


def _tile(kernel_map: KernelMap) -> tuple[np.ndarray, ...]:
    """The tiles' row bounds, then the pairs of each tile and tap: starts, sources, targets."""
    table, threads = _array(kernel_map.table), torch.get_num_threads()
    tiles = threads * max(1, round(kernel_map.output_count / (threads * TILE_ROWS)))
    bounds = np.arange(tiles + 1) * kernel_map.output_count // tiles
    starts = np.empty((tiles, len(table) + 1), np.int64)
    sources, targets = np.empty((2, table.size), np.int32)
    _in_parallel(_list_pairs, tiles, table, bounds, starts, sources, targets)
    return bounds, starts, sources, targets


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Not numba's own pool, whose default layer aborts when two threads call it at once.

    A forked process inherits no threads, so it needs a pool of its own.
    """
    return ThreadPoolExecutor(threads, "sparse_convolution")


def _in_parallel(kernel: Callable[..., None], count: int, *arguments: object) -> None:
    """Run `kernel(start, stop, *arguments)` over `range(count)` on as many threads as torch has."""
    threads = torch.get_num_threads()
    parts = max(1, min(count, 16 * threads))
    spans = pairwise(count * part // parts for part in range(parts + 1))
    waiting = iter(list(spans))

    def work() -> None:
        for start, stop in waiting:
            kernel(start, stop, *arguments)

    others = [_pool(threads, os.getpid()).submit(work) for _ in range(threads - 1)]
    work()
    for other in others:
        other.result()


@_compiled
def _merge_keys(
    start: int, stop: int, keys: np.ndarray, offsets: np.ndarray, table: np.ndarray
) -> None:
    last = len(keys) - 1
    for column in range(start, stop):
        first = 0
        for row in range(len(keys)):
            lowest = keys[row] + offsets[column] - 1
            while first < last and keys[first] < lowest:
                first += 1
            found = first
            for step in range(3):
                hit = keys[found] == lowest + step
                table[3 * column + step, row] = found if hit else -1
                found = min(found + hit, last)


@_compiled
def _list_pairs(
    start: int,
    stop: int,
    table: np.ndarray,
    bounds: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
) -> None:
    for tile in range(start, stop):
        count = bounds[tile] * len(table)  # where the tile would start if every tap had a voxel
        for tap in range(len(table)):
            starts[tile, tap] = count
            for row in range(bounds[tile], bounds[tile + 1]):
                # Write first and count afterwards, since a branch here could not be predicted.
                sources[count], targets[count] = table[tap, row], row
                count += table[tap, row] >= 0
        starts[tile, -1] = count


@_compiled
def _activate(
    start: int,
    stop: int,
    features: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    floor: float,
    values: np.ndarray,
    channels: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Write each row's activations, block by block, and list the channels that are not zero."""
    blocks, _, depth = values.shape
    for block in range(blocks):
        span = slice(block * depth, (block + 1) * depth)
        scales, shifts = scale[span], shift[span]
        for row in range(start, stop):
            raw, active = features[row, span], values[block, row]
            for channel in range(len(raw)):
                value = raw[channel] * scales[channel] + shifts[channel]
                active[channel] = floor if value < floor else value
            for channel in range(np.uintp(len(raw)), np.uintp(depth)):
                active[channel] = 0
            count, listed = 0, channels[block, row]
            for base in range(0, depth, GROUP):
                count = list_nonzero(active, base, SET_BITS, listed, count)
            counts[block, row] = count


@_compiled
def _convolve_tiles(
    start: int,
    stop: int,
    values: np.ndarray,
    channels: np.ndarray,
    counts: np.ndarray,
    panels: np.ndarray,
    bounds: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    initial: np.ndarray,
    output: np.ndarray,
) -> None:
    taps, columns, blocks, depth, width = panels.shape
    for tile in range(start, stop):
        output[bounds[tile] : bounds[tile + 1]] = 0
        for row in range(bounds[tile], bounds[tile + 1]):
            source, target = initial[row], output[row]
            for channel in range(len(source)):
                target[channel] = source[channel]
        for index, (tap, column, block) in enumerate(np.ndindex(taps, columns, blocks)):
            panel = index * depth * width
            # Unsigned, or numba would check each index for a negative.
            for pair in range(np.uintp(starts[tile, tap]), np.uintp(starts[tile, tap + 1])):
                read, written = np.uint32(sources[pair]), (targets[pair] * columns + column) * width
                first, count = (block * values.shape[1] + read) * depth, counts[block, read]
                accumulate(width, output, written, panels, panel, values, channels, first, count)

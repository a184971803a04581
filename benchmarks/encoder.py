"""Check each form of the encoder against the authors' outputs, and time it beside its peers.

    python -m benchmarks.encoder [SCAN] [--device cuda]

It fails if one of ours is wrong, or differs from run to run.
"""

import copy
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from benchmarks.encoder_peers import installed_peers
from benchmarks.encoder_reference import TOLERANCE, reference_errors, seeded_connector
from benchmarks.encoder_tools import median_seconds, parser, read_room


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser(__doc__).parse_args(arguments)
    room, connector = read_room(options.scan), seeded_connector().to(options.device)
    on_gpu = options.device.startswith("cuda")
    ours = {}
    for name in ("triton" if on_gpu else "numba", "torch"):
        ours[name] = copy.deepcopy(connector.encoder)
        ours[name].convolution = name
    encoders = ours | installed_peers(connector.encoder)

    errors, repeats = {}, {}
    for name, encoder in encoders.items():
        connector.encoder = encoder
        errors[name] = np.max(list(reference_errors(connector).values()))
        first, second = (encoder.encode(*room).states[-1] for _ in range(2))
        repeats[name] = torch.equal(first, second)
    calls = {name: partial(encoder.encode, *room) for name, encoder in encoders.items()}
    seconds = median_seconds(calls, options.runs, options.device)

    threads = f"{torch.get_num_threads()} threads"
    hardware = torch.cuda.get_device_name(options.device) if on_gpu else threads
    print(f"{len(room[0])} points, {hardware}, median of {options.runs}")
    print(f"{'convolution':<16}{'seconds':>8}{'x fastest':>11}{'error':>10}  same each run")
    for name, time in seconds.items():
        ratio = time / min(seconds.values())
        print(f"{name:<16}{time:>8.3f}{ratio:>11.2f}{errors[name]:>10.1e}  {repeats[name]}")
    return 0 if all(errors[name] <= TOLERANCE and repeats[name] for name in ours) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Time and memory for copies of a room set side by side, as one scene.

python -m benchmarks.encoder_scaling [SCAN] [--copies 10]
"""

import resource
from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks.encoder_reference import seeded_encoder
from benchmarks.encoder_tools import Room, median_seconds, parser, read_room
from llava3d_ros.model.rooms import ROOM_SIZE


def side_by_side(room: Room, copies: int) -> Room:
    """In two rows, with no gaps."""
    xyz, rgb, superpoints = room
    steps = np.array([(index // 2, index % 2, 0) for index in range(copies)], np.float32)
    return (
        np.concatenate([xyz + step * np.ptp(xyz, axis=0) for step in steps]),
        np.tile(rgb, (copies, 1)),
        np.concatenate(
            [superpoints + index * (int(superpoints.max()) + 1) for index in range(copies)]
        ),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    command = parser(__doc__)
    command.add_argument("--copies", type=int, default=10)
    command.add_argument("--room-size", type=float, default=ROOM_SIZE, help="inf for one piece")
    options = command.parse_args(arguments)
    room, encoder = read_room(options.scan), seeded_encoder().to(options.device)
    scenes = {"one room": room, f"{options.copies} rooms": side_by_side(room, options.copies)}
    encode = partial(encoder.encode, room_size=options.room_size)
    encode(*room)
    calls = {name: partial(encode, *scene) for name, scene in scenes.items()}
    seconds = median_seconds(calls, options.runs, options.device)
    for name, time in seconds.items():
        ratio = time / seconds["one room"]
        print(f"{name}: {len(scenes[name][0])} points, {time:.2f} s, {ratio:.1f}x")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"peak memory of the process: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()

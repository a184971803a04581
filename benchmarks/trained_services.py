"""Puts a generated room's questions, clicks and sentences to a checkpoint, through ROS.

    python -m benchmarks.trained_services runs/tiny/tune [--camera]

The mapper loads the room's scan or, with --camera, fuses it from frames on the camera topics.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import Point
from llava3d_ros.msg import VisualPrompt

from llava3d_ros.datasets import Sample, Scan, Task
from llava3d_ros.datasets.rooms import generate_frames, generate_rooms
from llava3d_ros.evaluation.answers import exact_match
from llava3d_ros.evaluation.overlap import box_f1, true_boxes
from llava3d_ros.nodes.client import Client
from llava3d_ros.nodes.player import FramePublisher
from llava3d_ros.nodes.processes import NodeProcesses, stay_on_this_machine
from llava3d_ros.scene.file import write_scene

FRAMES = 24


def exchanges(
    checkpoint: str, scan: Scan, samples: Sequence[Sample], camera: bool
) -> Iterator[dict[str, Any]]:
    stay_on_this_machine()
    with tempfile.TemporaryDirectory() as folder, NodeProcesses() as nodes:
        nodes.start("mapper", {"scene_dir": folder})
        nodes.start("assistant", {"engine": "llava3d", "llava3d.checkpoint": checkpoint})
        rclpy.init(args=[])
        client = Client(on_wait=nodes.check)
        try:
            if camera:
                publisher = FramePublisher(client, "map")
                client.wait_until(lambda: publisher.has_listener() and client.status, "the mapper")
                count = publisher.play(generate_frames(scan.id, FRAMES), 5.0)
                client.wait_until(lambda: client.status.frame_count >= count, "the map")
            else:
                write_scene(scan.scene, Path(folder, "room.scene"))
                client.call("load_scene", name="room")
            client.wait_for_revision(timeout=300)
            yield from (_exchange(client, scan, sample) for sample in samples)
        finally:
            client.destroy_node()
            rclpy.shutdown()


def _exchange(client: Client, scan: Scan, sample: Sample) -> dict[str, Any]:
    if sample.task is Task.QUESTION:
        service, reply = "ask", client.call("ask", text=sample.text)
        right = exact_match(reply.text, sample.answers)
    elif sample.task is Task.CAPTION:
        points = scan.xyz[scan.mask(sample.targets)]
        top = Point(**dict(zip("xyz", points[points[:, 2].argmax()].tolist(), strict=True)))
        service, reply = "caption", client.call("caption", prompt=VisualPrompt(point=top))
        right = reply.text.split()[:3] == sample.answers[0].split()[:3]  # its colour and class
    else:
        service, reply = "segment", client.call("segment", text=sample.text)
        vectors = [(at.x, at.y, at.z) for one in reply.objects for at in (one.center, one.size)]
        right = box_f1(np.reshape(vectors, (-1, 6)), true_boxes(scan, sample.targets), 0.5) == 1
    expected = sample.answers[0] if sample.answers else [scan.names[id] for id in sample.targets]
    return {
        "service": service,
        "text": sample.text,
        "reply": reply.text,
        "expected": expected,
        "right": bool(right),
    }


def main(argv: Sequence[str] | None = None) -> list[dict[str, Any]]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checkpoint", type=lambda text: str(Path(text).resolve()))
    parser.add_argument("--split", default="val", help="its first room is used")
    parser.add_argument("--camera", action="store_true")
    arguments = parser.parse_args(argv)
    rooms = generate_rooms(arguments.split, 1)
    scan = rooms.scan(rooms.scan_ids[0])
    results = list(exchanges(arguments.checkpoint, scan, rooms.samples, arguments.camera))
    print(*map(json.dumps, results), sep="\n")
    print(f"{sum(one['right'] for one in results)} of {len(results)} are right")
    return results


if __name__ == "__main__":
    main()

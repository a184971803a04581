"""ROS 1 and ROS 2 bags. Topics are found by their types."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag1 import ReaderError as Ros1ReaderError
from rosbags.rosbag2 import ReaderError as Ros2ReaderError
from rosbags.typesys import Stores, get_typestore

from llava3d_ros.errors import InputError
from llava3d_ros.scene.frame import AnyFrame
from llava3d_ros.sources.assembler import FIXED_FRAMES, FrameAssembler
from llava3d_ros.sources.images import frame_of, is_depth
from llava3d_ros.sources.recording import Recording
from llava3d_ros.sources.settings import BagSettings
from llava3d_ros.sources.transforms import TransformBuffer

_log = logging.getLogger(__name__)
_INFRARED = r"(?i)infra|[/_]ir(?![a-z])"
_TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")


def open_bag(path: Path, choice: BagSettings, depth_scale: float) -> Recording:
    transforms = TransformBuffer(history=math.inf)
    with _reader(path) as reader:
        first = _first_messages(reader)
        reading, color = _choose_topics(path, first, choice)
        length = reader.topics[reading].msgcount
        tf_topics = {name for name, topic in reader.topics.items() if topic.msgtype in _TF_TYPES}
        for topic, _, message in _messages(reader, tf_topics):
            transforms.add(message, static=topic.endswith("tf_static"))
    sensor = frame_of(first[reading].header.frame_id)
    ancestry = transforms.ancestry(sensor)
    world = choice.world_frame or ("map" if "map" in ancestry else ancestry[-1])
    # With no tf, a cloud that says it is in a fixed frame is taken at its word.
    still = len(ancestry) == 1 and world == sensor and sensor not in FIXED_FRAMES

    def frames() -> Iterator[AnyFrame]:
        assembler = FrameAssembler(transforms, None if still else world, depth_scale)
        assembler.depth_info = _info_for(reading, first)
        assembler.color_info = _info_for(color, first) if color else None
        with _reader(path) as reader:
            for topic, seconds, message in _messages(reader, {reading, color}):
                if topic == reading:
                    assembler.add_reading(message, seconds)
                else:
                    assembler.add_color(message)
                yield from assembler.frames(seconds)
        yield from assembler.frames()
        dropped = sum(assembler.dropped.values())
        if dropped == length:
            raise InputError(f"{path}: no message on {reading} could be used. {assembler.problem}")
        if assembler.uncolored and not dropped:
            _log.warning("%s", assembler.problem)
        if dropped:
            _log.warning("Left out %d of %d on %s. %s", dropped, length, reading, assembler.problem)

    return Recording(frames, length, world or "camera")


@contextmanager
def _reader(path: Path) -> Iterator[AnyReader]:
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_JAZZY)) as reader:
            yield reader
    except (AnyReaderError, Ros1ReaderError, Ros2ReaderError) as error:
        raise InputError(f"{path} cannot be read as a bag: {error}") from error


def _messages(reader: AnyReader, topics: set[str]) -> Iterator[tuple[str, float, Any]]:
    # rosbags takes an empty list of connections to mean all of them.
    if connections := [each for each in reader.connections if each.topic in topics]:
        for connection, nanoseconds, raw in reader.messages(connections):
            yield connection.topic, nanoseconds * 1e-9, reader.deserialize(raw, connection.msgtype)


def _first_messages(reader: AnyReader) -> dict[str, Any]:
    kinds = ("Image", "CompressedImage", "CameraInfo", "PointCloud2")
    return {
        name: next(_messages(reader, {name}))[2]
        for name, topic in reader.topics.items()
        if topic.msgcount and topic.msgtype in [f"sensor_msgs/msg/{kind}" for kind in kinds]
    }


def _kind(message: Any) -> str:
    name = message.__msgtype__.rpartition("/")[2]
    return name if "Image" not in name else "depth" if is_depth(message) else "color"


def _choose_topics(path: Path, first: dict[str, Any], choice: BagSettings) -> tuple[str, str]:
    """The depth or cloud topic, and the colour topic or ""."""

    def choose(kind: str, name: str) -> str:
        topics = sorted(topic for topic, message in first.items() if _kind(message) == kind)
        if chosen := getattr(choice, name):
            if chosen not in topics:
                raise InputError(f"{path} has no {chosen} for bag.{name}. It has {topics}.")
            return chosen
        topics = [topic for topic in topics if not re.search(_INFRARED, topic)]
        if len(topics) > 1:
            raise InputError(
                f"{path} has several {kind} topics. Set bag.{name} to one of {topics}."
            )
        return topics[0] if topics else ""

    if not choice.points_topic and (depth := choose("depth", "depth_topic")):
        return depth, choose("color", "color_topic")
    if points := choose("PointCloud2", "points_topic"):
        return points, ""
    raise InputError(f"{path} has no depth images and no point clouds.")


def _info_for(topic: str, first: dict[str, Any]) -> Any:
    """The calibration whose topic is nearest to the image's, of those that can be its own."""

    def shared_depth(other: str) -> int:
        pairs = zip(topic.split("/"), other.split("/"), strict=False)
        return next((index for index, (a, b) in enumerate(pairs) if a != b), 0)

    frame = first[topic].header.frame_id
    infos = [name for name, message in first.items() if _kind(message) == "CameraInfo"]
    ranked = [
        (shared_depth(name), first[name].header.frame_id == frame, name)
        for name in infos
        if first[name].header.frame_id in (frame, "") or shared_depth(name) >= topic.count("/")
    ]
    return first[max(ranked)[2]] if ranked else None

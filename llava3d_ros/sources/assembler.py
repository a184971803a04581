"""Pairs depth with colour and a pose. Live topics and bags both come through here."""

import contextlib
import math
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from llava3d_ros.errors import InputError
from llava3d_ros.scene.frame import AnyFrame, Frame, transform
from llava3d_ros.sources.clouds import cloud_to_frame, decode_cloud
from llava3d_ros.sources.images import (
    decode_camera,
    decode_color,
    decode_depth,
    frame_of,
    stamp_of,
)
from llava3d_ros.sources.registration import colored_frame
from llava3d_ros.sources.transforms import NoTransform, TransformBuffer

FIXED_FRAMES = ("map", "odom", "world", "camera_init")
"""REP 105's, and the one that lidar odometry in the LOAM family starts from."""
HOLD = 4.0
"""Seconds for which a reading waits for its transform, calibration and colour.

Large images crowd small messages out of Fast DDS's buffers, and it resends them only after 3 s.
"""
FIRST_COLOR_HOLD = 1.0
"""The same, for colour that has never yet come."""
_COLOR_GAP = 0.25
"""Colour taken further than this from its depth, in seconds, shows something else."""
_SYNCHRONISED = 0.002
_MAX_HELD = 150


class _Waiting(Exception):
    """What a reading needs may yet arrive."""


class FrameAssembler:
    """Never blocks: give it messages, and take the frames that they complete."""

    def __init__(
        self, transforms: TransformBuffer, world_frame: str | None, depth_scale: float = 0.0
    ) -> None:
        """With no `world_frame`, the sensor stands still at the origin."""
        self._transforms, self._world, self._depth_scale = transforms, world_frame, depth_scale
        self.depth_info: Any = None
        self.color_info: Any = None
        self._held: deque[tuple[float, Any]] = deque()
        self._colors: deque[Any] = deque(maxlen=_MAX_HELD)
        self.dropped: Counter[str] = Counter()
        """Readings that made no frame, by cause."""
        self.uncolored = 0
        """Frames whose colour came but could not be used."""
        self.problem = ""
        """What was wrong with the last of either."""

    def add_reading(self, message: Any, now: float) -> None:
        """A depth image or a cloud. `now` is in seconds, on any steady clock."""
        self._held.append((now, message))

    def add_color(self, message: Any) -> None:
        self._colors.append(message)

    def frames(self, now: float = math.inf) -> Iterator[AnyFrame]:
        """Every frame that is complete, in order of arrival. By default nothing waits longer."""
        while self._held:
            arrived, message = self._held[0]
            patient = now - arrived < HOLD and len(self._held) < _MAX_HELD
            try:
                expect_color = patient and (bool(self._colors) or now - arrived < FIRST_COLOR_HOLD)
                frame = self._assemble(message, expect_color)
            except (_Waiting, NoTransform, InputError) as error:
                if patient and not isinstance(error, InputError):
                    return
                causes = {_Waiting: "no camera_info", NoTransform: "no transform"}
                self.drop(causes.get(type(error), "bad message"), str(error))
                self._held.popleft()
            else:
                self._held.popleft()
                yield frame

    def drop(self, cause: str, problem: str) -> None:
        self.dropped[cause] += 1
        self.problem = problem

    def _assemble(self, message: Any, expect_color: bool) -> AnyFrame:
        stamp, sensor = stamp_of(message.header), frame_of(message.header.frame_id)
        pose = self._transforms.lookup(self._world, sensor, stamp) if self._world else np.eye(4)
        if hasattr(message, "fields"):
            xyz, rgb = decode_cloud(message)
            if sensor in FIXED_FRAMES:  # already registered, so its origin is not the sensor's
                return cloud_to_frame(transform(pose, xyz), rgb, None, stamp)
            return cloud_to_frame(xyz, rgb, None if sensor == self._world else pose, stamp)
        if self.depth_info is None:
            raise _Waiting("Depth images came with no camera_info, which gives their calibration.")
        color = self._color_for(stamp, expect_color)
        depth = decode_depth(message, self._depth_scale)
        camera = decode_camera(self.depth_info).resized(depth.shape[1], depth.shape[0])
        frame = Frame(depth, None, camera, pose, stamp)
        try:
            return frame if color is None else self._add_color(frame, sensor, color)
        except (_Waiting, NoTransform, InputError) as error:
            if expect_color and not isinstance(error, InputError):
                raise
            self.uncolored += 1
            self.problem = f"Depth is fused with no colour. {error}"
            return frame

    def _add_color(self, frame: Frame, sensor: str, color: Any) -> Frame:
        color_sensor = frame_of(color.header.frame_id) or sensor
        if self.color_info is None and color_sensor != sensor:
            raise _Waiting(f"Colour is in its own frame, {color_sensor!r}, and has no camera_info.")
        color_camera = decode_camera(self.color_info) if self.color_info else frame.camera
        T_color_depth = self._color_offset(color_sensor, stamp_of(color.header), sensor, frame)
        return colored_frame(frame, decode_color(color), color_camera, T_color_depth)

    def _color_for(self, stamp: float, expect_more: bool) -> Any:
        gaps = [abs(stamp_of(color.header) - stamp) for color in self._colors]
        if expect_more and not (
            gaps and stamp_of(self._colors[-1].header) >= stamp - _SYNCHRONISED
        ):
            raise _Waiting
        if not gaps or min(gaps) > _COLOR_GAP:
            return None
        for _ in range(gaps.index(min(gaps))):
            self._colors.popleft()
        return self._colors[0]

    def _color_offset(
        self, color_sensor: str, color_stamp: float, depth_sensor: str, frame: Frame
    ) -> np.ndarray:
        """`T_color_depth`, with the robot's motion between the two exposures."""
        unlinked = len(self._transforms.ancestry(color_sensor)) == 1
        if self._world is None or (self._world == depth_sensor and unlinked):
            return np.eye(4)  # a still camera with no tf
        if abs(color_stamp - frame.stamp) > _SYNCHRONISED:
            with contextlib.suppress(NoTransform):  # the colour may be newer than tf
                T_color_world = self._transforms.lookup(color_sensor, self._world, color_stamp)
                return T_color_world @ frame.T_world_camera
        return self._transforms.lookup(color_sensor, depth_sensor, frame.stamp)

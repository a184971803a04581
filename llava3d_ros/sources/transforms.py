"""A transform buffer that behaves as tf2's does, with no ROS in it, so that bags can use it."""

import bisect
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from llava3d_ros.errors import InputError
from llava3d_ros.sources.images import frame_of, stamp_of

_TIME_JUMP = 2.0
"""A stamp this many seconds before the newest one means that a bag looped or a simulator reset."""
_SAME_TIME = 1e-6


class NoTransform(LookupError):
    """The message says which link is missing."""


def pose_matrix(position: Any, xyzw: Any) -> np.ndarray:
    """(4, 4) from a translation and a quaternion of any length."""
    if not (np.isfinite(position).all() and 1e-6 < np.linalg.norm(xyzw) < math.inf):
        raise InputError(f"A pose has position {list(position)} and quaternion {list(xyzw)}.")
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(xyzw).as_matrix(), position
    return matrix


@dataclass
class Trajectory:
    """Poses as rows of x, y, z, qx, qy, qz, qw, in the order of their stamps."""

    stamps: list[float] = field(default_factory=list)
    poses: list[np.ndarray] = field(default_factory=list)

    def insert(self, stamp: float, pose: np.ndarray) -> None:
        low, high = bisect.bisect_left(self.stamps, stamp), bisect.bisect_right(self.stamps, stamp)
        self.stamps[low:high], self.poses[low:high] = [stamp], [pose]

    def drop_before(self, stamp: float) -> None:
        old = bisect.bisect_left(self.stamps, stamp)
        del self.stamps[:old], self.poses[:old]

    def at(self, stamp: float) -> np.ndarray | None:
        """Linear and slerp between the two nearest poses. None outside them."""
        after = bisect.bisect_left(self.stamps, stamp - _SAME_TIME)
        if after == len(self.stamps):
            return None
        b = self.poses[after]
        if self.stamps[after] - stamp <= _SAME_TIME:
            return pose_matrix(b[:3], b[3:])
        if after == 0:
            return None
        a, start = self.poses[after - 1], self.stamps[after - 1]
        share = (stamp - start) / (self.stamps[after] - start)
        first, second = Rotation.from_quat(a[3:]), Rotation.from_quat(b[3:])
        turn = Rotation.from_rotvec(share * (first.inv() * second).as_rotvec())
        return pose_matrix(a[:3] + share * (b[:3] - a[:3]), (first * turn).as_quat())


@dataclass
class _Link:
    parent: str
    static: bool
    trajectory: Trajectory = field(default_factory=Trajectory)


class TransformBuffer:
    def __init__(self, history: float = 10.0) -> None:
        """`history` is in seconds. With an endless one, stamps may come in any order."""
        self._history = history
        self._links: dict[str, _Link] = {}

    def add(self, message: Any, *, static: bool) -> None:
        """Take a `TFMessage`. As in tf2, a transform that is not a number is left out."""
        for stamped in message.transforms:
            t, q = stamped.transform.translation, stamped.transform.rotation
            pose = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
            parent, child = frame_of(stamped.header.frame_id), frame_of(stamped.child_frame_id)
            if not np.isfinite(pose).all() or not pose[3:].any() or parent == child:
                continue
            stamp, link = 0.0 if static else stamp_of(stamped.header), self._links.get(child)
            if (
                link is None
                or (link.parent, link.static) != (parent, static)
                or (self._history < math.inf and stamp < link.trajectory.stamps[-1] - _TIME_JUMP)
            ):
                link = self._links[child] = _Link(parent, static)
            link.trajectory.insert(stamp, pose)
            link.trajectory.drop_before(stamp - self._history)

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to its root."""
        chain = [frame]
        while chain[-1] in self._links and self._links[chain[-1]].parent not in chain:
            chain.append(self._links[chain[-1]].parent)
        return chain

    def lookup(self, target: str, source: str, stamp: float | None) -> np.ndarray:
        """`T_target_source` at `stamp`, or from each link's newest pose for None."""
        from_target, from_source = self.ancestry(target), self.ancestry(source)
        common = next((frame for frame in from_source if frame in from_target), None)
        if common is None:
            raise NoTransform(
                f"tf does not join {source!r} to {target!r}: its chain ends at {from_source[-1]!r}."
            )
        T_common_target = self._compose(from_target[: from_target.index(common)], stamp)
        T_common_source = self._compose(from_source[: from_source.index(common)], stamp)
        return np.linalg.inv(T_common_target) @ T_common_source

    def _compose(self, frames: list[str], stamp: float | None) -> np.ndarray:
        result = np.eye(4)
        for frame in frames:
            link = self._links[frame]
            stamps = link.trajectory.stamps
            pose = link.trajectory.at(stamps[-1] if link.static or stamp is None else stamp)
            if pose is None:
                raise NoTransform(
                    f"tf has {link.parent!r} to {frame!r} from {stamps[0]:.3f} to {stamps[-1]:.3f} "
                    f"s, but not at {stamp:.3f} s. Check that all nodes use one clock."
                )
            result = pose @ result
        return result

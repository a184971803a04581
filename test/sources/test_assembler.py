"""The transform buffer, and pairing depth with colour and a pose."""

import numpy as np
import pytest
from box_room import CAMERA, pose, view
from rclpy.time import Time
from scipy.spatial.transform import Rotation, Slerp
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from llava3d_ros.nodes.sensor_messages import camera_info_message, image_message, transform_message
from llava3d_ros.scene.frame import Camera
from llava3d_ros.sources.assembler import HOLD, FrameAssembler
from llava3d_ros.sources.transforms import NoTransform, TransformBuffer, pose_matrix


def header(frame, stamp):
    return Header(frame_id=frame, stamp=Time(seconds=stamp).to_msg())


def tell(buffer, parent, child, stamp, matrix, static=False):
    buffer.add(
        TFMessage(transforms=[transform_message(header(parent, stamp), child, matrix)]),
        static=static,
    )


@pytest.mark.parametrize("seed", range(10))
def test_lookups_compose_and_interpolate_across_a_tree(seed):
    random, buffer = np.random.default_rng(seed), TransformBuffer()
    start, end, camera, dock = (
        pose_matrix(random.normal(size=3), random.normal(size=4)) for _ in range(4)
    )
    tell(buffer, "map", "base", 11, end)
    tell(buffer, "map", "base", 10, start)
    tell(buffer, "/base", "camera", 0, camera, static=True)
    tell(buffer, "map", "dock", 0, dock, static=True)
    share = random.random()
    turn = Slerp([0, 1], Rotation.from_matrix([start[:3, :3], end[:3, :3]]))(share)
    base = pose_matrix((1 - share) * start[:3, 3] + share * end[:3, 3], turn.as_quat())
    expected = np.linalg.inv(dock) @ base @ camera
    np.testing.assert_allclose(buffer.lookup("dock", "camera", 10 + share), expected, atol=1e-6)
    np.testing.assert_allclose(buffer.lookup("map", "base", None), end, atol=1e-6)


def test_nothing_is_extrapolated_and_the_error_names_the_link():
    buffer = TransformBuffer()
    tell(buffer, "odom", "base", 10, np.eye(4))
    with pytest.raises(NoTransform, match=r"'odom' to 'base' from 10\.000 to 10\.000"):
        buffer.lookup("odom", "base", 10.01)
    with pytest.raises(NoTransform, match="its chain ends at 'odom'"):
        buffer.lookup("map", "base", 10)


def test_a_bag_that_loops_forgets_the_future():
    buffer = TransformBuffer()
    tell(buffer, "map", "base", 60, pose(1))
    tell(buffer, "map", "base", 1, pose(2))
    np.testing.assert_allclose(buffer.lookup("map", "base", None), pose(2), atol=1e-9)


@pytest.fixture
def rig():
    buffer = TransformBuffer()
    assembler = FrameAssembler(buffer, "map")
    assembler.depth_info = camera_info_message(header("depth", 0), CAMERA)
    return buffer, assembler


def test_depth_waits_for_its_transform_and_colour(rig):
    buffer, assembler = rig
    seen = view(pose(0))
    assembler.add_reading(image_message(header("depth", 5), seen.depth), now=0)
    assert list(assembler.frames(3.1)) == []  # Fast DDS resends after 3 s
    tell(buffer, "map", "depth", 5, pose(0))
    assembler.add_color(image_message(header("depth", 4.9), view(pose(3)).color))
    assert list(assembler.frames(3.2)) == []
    assembler.add_color(image_message(header("depth", 5), seen.color))
    (frame,) = assembler.frames(3.3)
    np.testing.assert_array_equal(frame.color, seen.color)
    np.testing.assert_allclose(frame.T_world_camera, pose(0), atol=1e-9)


def test_what_never_comes_is_done_without_or_counted(rig):
    buffer, assembler = rig
    tell(buffer, "map", "depth", 5, pose(0))
    for stamp in (4, 5):
        assembler.add_reading(image_message(header("depth", stamp), view(pose(0)).depth), now=0)
    (frame,) = assembler.frames(HOLD + 0.1)
    assert (frame.stamp, frame.color) == (5, None)
    assert assembler.dropped == {"no transform": 1}


def test_a_still_camera_needs_no_tf_and_bad_colour_costs_only_the_colour():
    assembler, seen = FrameAssembler(TransformBuffer(), "depth"), view(pose(0))
    assembler.depth_info = assembler.color_info = camera_info_message(header("depth", 0), CAMERA)
    for stamp, encoding in enumerate(["rgb8", "bayer_rggb8"]):
        color = image_message(header("color", stamp), seen.color)
        color.encoding = encoding
        assembler.add_color(color)
        assembler.add_reading(image_message(header("depth", stamp), seen.depth), now=0)
    assert [frame.color is not None for frame in assembler.frames(0)] == [True, False]
    assert "bayer_rggb8" in assembler.problem


def test_colour_from_another_camera_at_another_moment_is_registered(rig):
    buffer, assembler = rig
    narrow, T_depth_color = (
        Camera(200, 150, 220.0, 220.0, 99.5, 74.5),
        pose_matrix([0.08, 0, 0], [0, 0, 0, 1]),
    )
    tell(buffer, "depth", "color", 0, T_depth_color, static=True)
    tell(buffer, "map", "depth", 5, pose(0))
    tell(buffer, "map", "depth", 5.1, pose(0.1))
    assembler.color_info = camera_info_message(header("color", 0), narrow)
    assembler.add_reading(image_message(header("depth", 5), view(pose(0)).depth), now=0)
    assembler.add_color(
        image_message(header("color", 5.1), view(pose(0.1) @ T_depth_color, camera=narrow).color)
    )
    (frame,) = assembler.frames(0)
    assert 0.4 < frame.colored.mean() < 0.7
    assert (frame.color == view(pose(0)).color).all(axis=2)[frame.colored].mean() > 0.98

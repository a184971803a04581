"""Decoding, on rclpy's own message classes."""

import io
import struct
from array import array

import numpy as np
import pytest
from box_room import CAMERA, pose, view
from PIL import Image as Picture
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2, PointField
from std_msgs.msg import Header

from llava3d_ros import InputError
from llava3d_ros.nodes.sensor_messages import cloud_message
from llava3d_ros.scene.frame import CloudFrame, transform
from llava3d_ros.sources.clouds import cloud_to_frame, decode_cloud
from llava3d_ros.sources.images import decode_camera, decode_color, decode_depth

FRAME = view(pose(0))


def image(pixels, encoding, padding=0):
    rows = np.pad(
        np.ascontiguousarray(pixels).view("u1").reshape(len(pixels), -1), ((0, 0), (0, padding))
    )
    return Image(
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding=encoding,
        is_bigendian=int(pixels.dtype.byteorder == ">"),
        step=rows.shape[1],
        data=array("B", rows.tobytes()),
    )


def png(pixels):
    Picture.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("16UC1", FRAME.depth),
        ("mono16", FRAME.depth.astype(">u2")),
        ("32FC1", np.float32(FRAME.depth / 1000)),
    ],
)
def test_every_depth_encoding_gives_millimetres(encoding, pixels, padding):
    np.testing.assert_array_equal(decode_depth(image(pixels, encoding, padding)), FRAME.depth)


def test_invalid_float_depths_become_no_reading():
    metres = np.float32([[1.5, np.nan, np.inf, -np.inf, 0, -1, 500]])
    assert decode_depth(image(metres, "32FC1")).tolist() == [[1500, 0, 0, 0, 0, 0, 0]]


def test_compressed_depth():
    whole = CompressedImage(format="16UC1; compressedDepth png", data=bytes(12) + png(FRAME.depth))
    np.testing.assert_array_equal(decode_depth(whole), FRAME.depth)
    a, b = 10100.0, -1009.0
    inverse = np.rint(a / (FRAME.depth / 1000) + b).astype(np.uint16)
    floats = CompressedImage(
        format="32FC1; compressedDepth", data=struct.pack("<iff", 0, a, b) + png(inverse)
    )
    np.testing.assert_allclose(decode_depth(floats), FRAME.depth, atol=2)


def test_depth_in_the_wrong_unit_names_the_setting():
    message = image(np.float32(FRAME.depth), "32FC1")
    with pytest.raises(InputError, match="depth_scale"):
        decode_depth(message)
    np.testing.assert_array_equal(decode_depth(message, 1000.0), FRAME.depth)


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("rgba8", [0, 1, 2, 0]), ("bgra8", [2, 1, 0, 0])],
)
def test_every_colour_encoding_gives_rgb(encoding, order):
    np.testing.assert_array_equal(
        decode_color(image(FRAME.color[..., order], encoding, 3)), FRAME.color
    )


def test_bad_messages_name_their_cause():
    short = image(FRAME.depth, "16UC1")
    short.data = short.data[:100]
    for decode, message, cause in [
        (decode_depth, short, "100 bytes"),
        (decode_depth, image(FRAME.color, "rgb8"), "depth topic"),
        (decode_depth, CompressedImage(format="16UC1; jpeg compressed"), "raw depth topic"),
        (decode_color, image(FRAME.color, "bayer_rggb8"), "bayer_rggb8"),
        (
            decode_color,
            CompressedImage(format="png", data=png(FRAME.color)[:80]),
            "whole JPEG or PNG",
        ),
        (decode_camera, CameraInfo(width=640, height=480), "calibrate"),
        (decode_cloud, PointCloud2(), "x, y and z"),
    ]:
        with pytest.raises(InputError, match=cause):
            decode(message)


@pytest.mark.parametrize("seed", range(20))
def test_a_cloud_is_read_by_its_declared_layout(seed):
    random = np.random.default_rng(seed)
    height, width, order = *random.integers(1, 6, 2).tolist(), random.choice(["<", ">"])
    xyz = random.normal(size=(height, width, 3)).astype(np.float32)
    rgb = random.integers(256, size=(height, width, 3))
    kind = random.choice(["f4", "f8"])
    columns = {axis: xyz[..., index].astype(order + kind) for index, axis in enumerate("xyz")}
    # With an alpha of 255 and a bright red, these bytes are a NaN when read as a float.
    columns["rgb"] = (0xFF000000 + rgb @ [1 << 16, 1 << 8, 1]).astype(order + "u4")
    fields, parts, offset = [], [], 0
    for name in random.permutation(list(columns)).tolist():
        gap, size = int(random.integers(5)), columns[name].itemsize
        fields.append(PointField(name=name, offset=offset + gap, datatype=7 + (size == 8), count=1))
        parts += [np.zeros((height, width, gap), "u1"), columns[name][..., None].view("u1")]
        offset += gap + size
    rows = np.pad(np.concatenate(parts, axis=2).reshape(height, -1), ((0, 0), (0, seed % 3)))
    message = PointCloud2(
        height=height,
        width=width,
        fields=fields,
        is_bigendian=bool(order == ">"),
        point_step=offset,
        row_step=rows.shape[1],
        data=rows.tobytes(),
    )
    np.testing.assert_equal(decode_cloud(message), (xyz, rgb))


def test_a_labelled_cloud_is_laid_out_as_pcl_does():
    message = cloud_message(
        Header(), np.float32([[1, 2, 3]]), np.uint8([[10, 20, 30]]), np.array([7])
    )
    assert struct.unpack("<3f4x4BI8x", message.data) == (1, 2, 3, 30, 20, 10, 255, 7)
    assert {f.name: f.offset for f in message.fields} == {
        "x": 0,
        "y": 4,
        "z": 8,
        "rgba": 16,
        "label": 20,
    }


@pytest.mark.parametrize("axes", [np.eye(3), np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])])
def test_an_organised_cloud_becomes_its_images_in_optical_or_body_axes(axes):
    xyz = np.float32(CAMERA.unproject(FRAME.depth / 1000) @ axes)
    xyz[:20] = np.nan
    frame = cloud_to_frame(xyz, FRAME.color, np.eye(4), 0.0)
    again = transform(frame.T_world_camera, frame.camera.unproject(frame.depth / 1000))
    np.testing.assert_allclose(again[20:], xyz[20:], atol=0.002)
    assert not frame.depth[:20].any()


def test_a_lidar_sweep_stays_a_cloud():
    yaw, pitch = np.meshgrid(np.linspace(-3, 3, 512), np.linspace(-0.3, 0.3, 64))
    xyz = np.float32(np.stack([np.cos(yaw), np.sin(yaw), pitch], axis=-1))
    xyz[0] = np.inf
    frame = cloud_to_frame(xyz, None, np.eye(4), 0.0)
    assert isinstance(frame, CloudFrame)
    assert len(frame.xyz) == 63 * 512

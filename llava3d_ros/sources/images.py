"""`Image`, `CompressedImage` and `CameraInfo` messages to arrays.

Only attributes are read, so rclpy's messages and a bag's share this path.
"""

import io
import struct
from typing import Any

import numpy as np
from PIL import Image

from llava3d_ros.errors import InputError
from llava3d_ros.scene.frame import Camera

DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_COLOR_ENCODINGS: dict[
    str, tuple[int, Any]
] = {  # channels, and which of them are red, green and blue
    "rgb8": (3, slice(None)),
    "bgr8": (3, slice(None, None, -1)),
    "8UC3": (3, slice(None, None, -1)),  # as cv_bridge passes OpenCV's images through
    "rgba8": (4, slice(3)),
    "bgra8": (4, slice(2, None, -1)),
    "mono8": (1, [0, 0, 0]),
}
_PLAUSIBLE_METRES = (0.03, 60.0)


def stamp_of(header: Any) -> float:
    return header.stamp.sec + header.stamp.nanosec * 1e-9


def frame_of(name: str) -> str:
    """ROS 1 frames may start with a slash, which tf ignores."""
    return name.removeprefix("/")


def is_depth(message: Any) -> bool:
    if hasattr(message, "format"):
        return "compressedDepth" in message.format or message.format[:5] in ("16UC1", "32FC1")
    return message.encoding in DEPTH_ENCODINGS


def decode_camera(info: Any) -> Camera:
    k, p = (info.k, info.p) if hasattr(info, "k") else (info.K, info.P)  # ROS 2, ROS 1
    matrix = np.reshape(p, (3, 4)) if p[0] else np.reshape(k, (3, 3))
    if not (matrix[0, 0] > 0 and matrix[1, 1] > 0 and info.width and info.height):
        raise InputError("camera_info has no focal length or size: calibrate the camera.")
    return Camera.from_matrix(matrix, info.width, info.height)


def decode_depth(message: Any, depth_scale: float = 0.0) -> np.ndarray:
    """(H, W) uint16 millimetres."""
    if hasattr(message, "format"):
        return to_millimetres(_decompress_depth(message), depth_scale)
    if message.encoding not in DEPTH_ENCODINGS:
        raise InputError(
            f"Depth must be {', '.join(DEPTH_ENCODINGS)}; got {message.encoding!r}. "
            "Check that this is the depth topic, and not a picture of it."
        )
    order = ">" if message.is_bigendian else "<"
    values = _pixels(message, np.dtype(order + DEPTH_ENCODINGS[message.encoding]), 1)
    return to_millimetres(values[..., 0], depth_scale)


def to_millimetres(values: np.ndarray, depth_scale: float = 0.0) -> np.ndarray:
    """With no scale given, integers are millimetres and floats are metres (REP 118)."""
    scale = depth_scale or (1.0 if values.dtype.kind == "f" else 1000.0)
    sample = values[::8, ::8]
    sample = sample[np.isfinite(sample) & (sample > 0) & (sample != 65535)]
    if sample.size and not _PLAUSIBLE_METRES[0] < np.median(sample) / scale < _PLAUSIBLE_METRES[1]:
        raise InputError(
            f"The median depth is {np.median(sample) / scale:.3g} m, which no room has. "
            f"Set depth_scale to the depth units in a metre; it is taken as {scale:g}."
        )
    if scale == 1000 and values.dtype == np.uint16:
        return values
    millimetres = values.astype(np.float32) * np.float32(1000 / scale) + np.float32(0.5)
    return np.where((millimetres > 0) & (millimetres < 65535), millimetres, 0).astype(np.uint16)


def decode_color(message: Any) -> np.ndarray:
    """(H, W, 3) uint8 RGB."""
    if hasattr(message, "format"):
        return np.array(_open(bytes(message.data)).convert("RGB"))
    if message.encoding not in _COLOR_ENCODINGS:
        raise InputError(f"Colour must be {', '.join(_COLOR_ENCODINGS)}; got {message.encoding!r}.")
    channels, rgb = _COLOR_ENCODINGS[message.encoding]
    return np.ascontiguousarray(_pixels(message, np.dtype("u1"), channels)[..., rgb])


def _pixels(message: Any, dtype: np.dtype, channels: int) -> np.ndarray:
    height, width, step = message.height, message.width, message.step
    pixel = dtype.itemsize * channels
    if not height * width or step < width * pixel or len(message.data) < height * step:
        raise InputError(
            f"A {width}x{height} {message.encoding} image cannot have a step of {step} and "
            f"{len(message.data)} bytes."
        )
    strides = (step, pixel, dtype.itemsize)
    return np.ndarray((height, width, channels), dtype, message.data, strides=strides)


def _open(data: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG"))
        image.load()
    except OSError as error:
        raise InputError(f"A compressed image is not a whole JPEG or PNG ({error}).") from error
    return image


def _decompress_depth(message: Any) -> np.ndarray:
    data = bytes(message.data)
    if "jpeg" in message.format or "rvl" in message.format:
        raise InputError(
            f"Depth in the format {message.format!r} cannot be used. Record the raw depth topic, "
            "or compressedDepth as PNG."
        )
    if "compressedDepth" not in message.format:
        return np.array(_open(data), np.uint16)
    values = np.array(_open(data[12:]), np.uint16)
    if not message.format.startswith("32FC1"):
        return values
    a, b = struct.unpack_from("<ff", data, 4)
    return np.where(values > 0, a / np.maximum(values - np.float32(b), 1e-6), 0).astype(np.float32)

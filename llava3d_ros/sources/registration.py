"""Colour as the depth camera would have seen it."""

import numba
import numpy as np

from llava3d_ros.scene.frame import Camera, Frame

_FAR = 10.0
"""Metres: the depth taken for a pixel that has none, so that its picture has no holes."""


def colored_frame(
    frame: Frame, color: np.ndarray, color_camera: Camera, T_color_depth: np.ndarray
) -> Frame:
    """`frame`, with colour from a camera of another size, calibration or position."""
    colored = None
    color_camera = color_camera.resized(color.shape[1], color.shape[0])
    aligned = np.allclose(color_camera.matrix, frame.camera.matrix, atol=0.25)
    if not (
        aligned and color.shape[:2] == frame.depth.shape and np.allclose(T_color_depth, np.eye(4))
    ):
        rays = color_camera.matrix @ T_color_depth[:3, :3] @ np.linalg.inv(frame.camera.matrix)
        shift = color_camera.matrix @ T_color_depth[:3, 3]
        depth, color = (
            np.require(image, requirements=("C", "W")) for image in (frame.depth, color)
        )
        color, inside = _sample(depth, color, rays, shift)
        colored = None if inside.all() else inside
    return Frame(frame.depth, color, frame.camera, frame.T_world_camera, frame.stamp, colored)


@numba.njit(cache=True, nogil=True)
def _sample(
    depth: np.ndarray, color: np.ndarray, rays: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    height, width = depth.shape
    result, inside = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.bool_)
    for v in range(height):
        for u in range(width):
            z = depth[v, u] * 0.001 if depth[v, u] else _FAR
            w = z * (rays[2, 0] * u + rays[2, 1] * v + rays[2, 2]) + shift[2]
            if w <= 0:
                continue
            column = (z * (rays[0, 0] * u + rays[0, 1] * v + rays[0, 2]) + shift[0]) / w + 0.5
            row = (z * (rays[1, 0] * u + rays[1, 1] * v + rays[1, 2]) + shift[1]) / w + 0.5
            if 0 <= row < color.shape[0] and 0 <= column < color.shape[1]:
                inside[v, u] = True
                for channel in range(3):
                    result[v, u, channel] = color[int(row), int(column), channel]
    return result, inside

"""The demo's recording: one real RGB-D view of a garage, from Middlebury's 2014 stereo data."""

import numpy as np

from llava3d_ros.scene.frame import Camera, Frame
from llava3d_ros.sources.images import to_millimetres
from llava3d_ros.sources.recording import Recording

# From the docstring of skimage.data.stereo_motorcycle.
_FOCAL_LENGTH, _CX, _CY, _DISPARITY_OFFSET, _BASELINE = 994.978, 311.193, 254.877, 31.086, 0.193001


def open_garage() -> Recording:
    from skimage.data import stereo_motorcycle

    color, _, disparity = stereo_motorcycle()
    depth = to_millimetres(_FOCAL_LENGTH * _BASELINE / (disparity + _DISPARITY_OFFSET))
    camera = Camera(depth.shape[1], depth.shape[0], _FOCAL_LENGTH, _FOCAL_LENGTH, _CX, _CY)
    frame = Frame(depth, color, camera, np.eye(4))
    return Recording(lambda: iter([frame]), 1, timed=False)

"""`PointCloud2` messages to arrays, and clouds to frames."""

from typing import Any

import numpy as np

from llava3d_ros.errors import InputError
from llava3d_ros.scene.frame import AnyFrame, Camera, CloudFrame, Frame
from llava3d_ros.sources.images import to_millimetres

_DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}


def decode_cloud(message: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Positions (H, W, 3) float32, NaN included, and colours (H, W, 3) uint8 if there are any."""
    fields = {field.name: field for field in message.fields}
    if not {"x", "y", "z"} <= fields.keys():
        raise InputError(f"A cloud needs the fields x, y and z; got {', '.join(fields) or 'none'}.")

    def column(name: str, kind: str | None = None) -> np.ndarray:
        shape, field = (message.height, message.width), fields[name]
        if not message.height * message.width:
            return np.zeros(shape, np.uint32)
        order = ">" if message.is_bigendian else "<"
        strides = (message.row_step, message.point_step)
        try:
            dtype = order + (kind or _DATATYPES[field.datatype])
            return np.ndarray(shape, dtype, message.data, field.offset, strides)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The cloud's field {name} (datatype {field.datatype}, offset {field.offset}) does "
                f"not fit its {len(message.data)} bytes for {shape[1]}x{shape[0]} points."
            ) from error

    xyz = np.stack([column(axis) for axis in "xyz"], axis=-1).astype(np.float32, copy=False)
    if packed_name := next((name for name in ("rgb", "rgba") if name in fields), None):
        packed = column(packed_name, "u4")  # declared as a float, but four bytes all the same
        return xyz, np.stack([packed >> shift for shift in (16, 8, 0)], axis=-1).astype(np.uint8)
    if {"r", "g", "b"} <= fields.keys():
        return xyz, to_bytes(np.stack([column(name) for name in "rgb"], axis=-1))
    return xyz, None


def to_bytes(colors: np.ndarray) -> np.ndarray:
    """Colours as uint8, whether they run to 1, 255 or 65535."""
    colors = np.nan_to_num(colors)
    brightest = colors.max(initial=0)
    if colors.dtype.kind == "f" and brightest <= 1:
        return np.rint(colors * 255).astype(np.uint8)
    return np.rint(colors / 257 if brightest > 255 else colors).astype(np.uint8)


def cloud_to_frame(
    xyz: np.ndarray, rgb: np.ndarray | None, T_world_sensor: np.ndarray | None, stamp: float
) -> AnyFrame:
    """An organised cloud from a camera becomes the images it was made from, for keyframes."""
    valid = np.isfinite(xyz[..., 0] + xyz[..., 1] + xyz[..., 2])
    valid &= (
        (xyz[..., 0] != 0) | (xyz[..., 1] != 0) | (xyz[..., 2] != 0)
    )  # some drivers' "no return"
    if pinhole := _fit_pinhole(xyz, valid):
        camera, R_sensor_camera = pinhole
        pose = np.eye(4) if T_world_sensor is None else T_world_sensor.copy()
        pose[:3, :3] = pose[:3, :3] @ R_sensor_camera
        depth = np.where(valid, xyz[..., R_sensor_camera[:, 2].argmax()], 0)
        return Frame(to_millimetres(depth), rgb, camera, pose, stamp)
    return CloudFrame(xyz[valid], None if rgb is None else rgb[valid], T_world_sensor, stamp)


def _fit_pinhole(xyz: np.ndarray, valid: np.ndarray) -> tuple[Camera, np.ndarray] | None:
    """The camera that puts every point on its own pixel, in optical axes or in REP 103's."""
    height, width = valid.shape
    rows, columns = (8 * index for index in np.nonzero(valid[::8, ::8]))
    if min(len(set(rows.tolist())), len(set(columns.tolist()))) < 4:
        return None
    for R_sensor_camera in (np.eye(3), np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])):
        x, y, z = (xyz[rows, columns] @ R_sensor_camera).T
        if (z <= 0).any():
            continue
        lines, error = [], 0.0
        for slope, pixel in ((x / z, columns), (y / z, rows)):
            terms = np.column_stack([slope, np.ones_like(slope)])
            line = np.linalg.lstsq(terms, pixel, rcond=None)[0]
            lines.append(line.tolist())
            error = max(error, np.abs(terms @ line - pixel).max())
        (fx, cx), (fy, cy) = lines
        if error < 1.5 and fx > 0 and fy > 0:
            return Camera(width, height, fx, fy, cx, cy), R_sensor_camera
    return None

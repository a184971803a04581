"""Arrays to sensor messages. `sources` holds the other direction."""

from array import array

import numpy as np
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

from llava3d_ros.scene.frame import Camera

_FIELDS = {  # PCL's PointXYZRGBL
    "x": (0, PointField.FLOAT32),
    "y": (4, PointField.FLOAT32),
    "z": (8, PointField.FLOAT32),
    "rgba": (16, PointField.UINT32),
    "label": (20, PointField.UINT32),
}


def byte_array(data: bytes) -> array:
    """rclpy takes this as it is, and checks anything else one byte at a time."""
    return array("B", data)


def cloud_message(
    header: Header, xyz: np.ndarray, rgb: np.ndarray | None, labels: np.ndarray | None = None
) -> PointCloud2:
    rows = np.zeros((len(xyz), 32), np.uint8)
    rows.view("<f4")[:, :3] = xyz
    names = ["x", "y", "z"]
    if rgb is not None:
        rows[:, 16:19], rows[:, 19] = rgb[:, ::-1], 255
        names.append("rgba")
    if labels is not None:
        rows.view("<u4")[:, 5] = labels
        names.append("label")
    return PointCloud2(
        header=header,
        height=1,
        width=len(xyz),
        fields=[
            PointField(name=name, offset=_FIELDS[name][0], datatype=_FIELDS[name][1], count=1)
            for name in names
        ],
        point_step=32,
        row_step=32 * len(xyz),
        data=byte_array(rows.tobytes()),
        is_dense=True,
    )


def image_message(header: Header, pixels: np.ndarray) -> Image:
    """Depth (H, W) uint16 millimetres, or colour (H, W, 3) uint8 RGB."""
    return Image(
        header=header,
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding="16UC1" if pixels.ndim == 2 else "rgb8",
        step=pixels[0].nbytes,
        data=byte_array(pixels.tobytes()),
    )


def camera_info_message(header: Header, camera: Camera) -> CameraInfo:
    return CameraInfo(
        header=header,
        height=camera.height,
        width=camera.width,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )


def transform_message(header: Header, child: str, T_parent_child: np.ndarray) -> TransformStamped:
    x, y, z = T_parent_child[:3, 3].tolist()
    qx, qy, qz, qw = Rotation.from_matrix(T_parent_child[:3, :3].copy()).as_quat().tolist()
    transform = Transform(
        translation=Vector3(x=x, y=y, z=z), rotation=Quaternion(x=qx, y=qy, z=qz, w=qw)
    )
    return TransformStamped(header=header, child_frame_id=child, transform=transform)

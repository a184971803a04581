"""A room of coloured boxes, ray-cast exactly, so that tests know where everything is."""

import numpy as np

from llava3d_ros.scene.frame import Camera, Frame
from llava3d_ros.scene.render import look_at

CAMERA = Camera(160, 120, 130.0, 130.0, 79.5, 59.5)
ROOM = np.array([[-2.0, -1.5, 0.0], [2.0, 1.5, 2.5]])
WALL, FLOOR = (220, 220, 210), (150, 120, 90)
RED_BOX = (np.array([[0.9, -0.3, 0.0], [1.4, 0.3, 0.6]]), (200, 30, 30))
BLUE_BOX = (np.array([[-1.5, 0.5, 0.0], [-1.0, 1.0, 0.8]]), (30, 60, 200))
BOXES = (RED_BOX, BLUE_BOX)


def pose(yaw, eye=(0.0, 0.0, 1.4), pitch=0.6):
    eye = np.array(eye)
    return look_at(eye, eye + np.array([np.cos(yaw), np.sin(yaw), -pitch]), np.array([0, 0, 1.0]))


def view(T_world_camera, boxes=BOXES, camera=CAMERA, stamp=0.0):
    rays = camera.unproject(np.ones((camera.height, camera.width))) @ T_world_camera[:3, :3].T
    rays[np.abs(rays) < 1e-9] = 1e-9

    def crossings(box):
        return np.sort((box[:, None, None] - T_world_camera[:3, 3]) / rays, axis=0)

    exits = crossings(ROOM)[1]
    depth = exits.min(axis=-1)
    on_floor = (exits.argmin(axis=-1) == 2) & (rays[..., 2] < 0)
    color = np.where(on_floor[..., None], FLOOR, WALL).astype(np.uint8)
    for box, rgb in boxes:
        near, far = crossings(box)
        near, far = near.max(axis=-1), far.min(axis=-1)
        hit = (near > 0) & (near < far) & (near < depth)
        depth[hit], color[hit] = near[hit], rgb
    return Frame(np.rint(depth * 1000).astype(np.uint16), color, camera, T_world_camera, stamp)


def sweep(count=12, boxes=BOXES, camera=CAMERA):
    """One turn on the spot, a tenth of a second between frames."""
    yaws = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return [view(pose(yaw), boxes, camera, 100 + 0.1 * index) for index, yaw in enumerate(yaws)]


def distance_to_surfaces(xyz, boxes=BOXES):
    distances = []
    for box in (ROOM, *(box for box, _ in boxes)):
        outside = np.maximum(box[0] - xyz, xyz - box[1])
        distances.append(
            np.linalg.norm(outside.clip(0), axis=1) - outside.max(axis=1).clip(None, 0)
        )
    return np.min(distances, axis=0)


def inside(xyz, box, margin=0.03):
    return ((xyz > box[0] - margin) & (xyz < box[1] + margin)).all(axis=1)


def assert_is_the_room(scene, T_room_scene=None):
    """The right shape, with the red box red."""
    matrix = np.eye(4) if T_room_scene is None else T_room_scene
    xyz = scene.xyz @ matrix[:3, :3].T + matrix[:3, 3]
    assert len(xyz) > 20_000
    assert np.quantile(distance_to_surfaces(xyz), 0.98) < 0.02
    red = scene.rgb[inside(xyz, RED_BOX[0]) & (xyz[:, 2] > 0.1)]
    assert len(red) > 500
    np.testing.assert_allclose(np.median(red, axis=0), RED_BOX[1], atol=8)

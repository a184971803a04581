"""Pictures of a point cloud."""

import numba
import numpy as np

from llava3d_ros.scene.frame import Camera, transform
from llava3d_ros.scene.scene import Scene


def look_at(eye: np.ndarray, target: np.ndarray, up: np.ndarray) -> np.ndarray:
    """`T_world_camera` for a level camera at `eye`."""
    forward = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(forward, up)
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
    return pose


def point_radius(scene: Scene) -> float:
    """The size of disc, in metres, that closes the gaps between the scene's points."""
    sample = scene.xyz[:: 1 + len(scene) // 1000]
    return float(np.clip(np.median(scene.tree.query(sample, 7)[0][:, -1]) * 0.75, 0.005, 0.1))


def shaded_colors(scene: Scene) -> np.ndarray:
    """The scene's colours or, when it has none, greys that show its shape."""
    if scene.has_color:
        return scene.rgb
    light = 70 + 150 * np.square(scene.upright_normals) @ np.array([0.25, 0.6, 1.0], np.float32)
    return np.repeat(light.astype(np.uint8)[:, None], 3, axis=1)


def render(
    xyz: np.ndarray,
    rgb: np.ndarray,
    radius: float,
    camera: Camera,
    T_world_camera: np.ndarray,
    background: int = 255,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each point as a disc, blended with its neighbours on the nearest surface.

    Returns colour (H, W, 3) uint8 and depth (H, W) uint16 millimetres, 0 where there is nothing.
    """
    local = transform(np.linalg.inv(T_world_camera), xyz.astype(np.float32))
    ahead = local[:, 2] > 0.2
    local = local[ahead]
    discs = np.column_stack([camera.project(local), local[:, 2], radius * camera.fx / local[:, 2]])
    sums = _splat(
        discs.astype(np.float32), rgb[ahead].astype(np.float32), camera.height, camera.width, radius
    )
    means = sums[..., :4] / np.maximum(sums[..., 4:], 1e-12)
    color = np.where(sums[..., 4:] > 0, np.rint(means[..., :3]), background).astype(np.uint8)
    return color, np.rint(means[..., 3] * 1000).clip(0, 65535).astype(np.uint16)


@numba.njit(cache=True, nogil=True)
def _splat(
    discs: np.ndarray, rgb: np.ndarray, height: int, width: int, radius: float
) -> np.ndarray:
    """Weighted sums (H, W, 5) of red, green, blue, depth and 1."""
    nearest = np.full((height, width), np.inf, np.float32)
    sums = np.zeros((height, width, 5), np.float32)
    for blending in (False, True):
        for index in range(len(discs)):
            u, v, z, reach = discs[index]
            reach = max(reach, 0.8)
            for row in range(max(0, int(v - reach)), min(height, int(v + reach) + 2)):
                for column in range(max(0, int(u - reach)), min(width, int(u + reach) + 2)):
                    falloff = 1 - ((column - u) ** 2 + (row - v) ** 2) / reach**2
                    if falloff <= 0:
                        continue
                    if not blending:
                        nearest[row, column] = min(nearest[row, column], z)
                    elif z < nearest[row, column] + 3 * radius:
                        weight = falloff**3
                        for channel in range(3):
                            sums[row, column, channel] += weight * rgb[index, channel]
                        sums[row, column, 3] += weight * z
                        sums[row, column, 4] += weight
    return sums

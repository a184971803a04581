"""Which way is up, and where the floor is."""

import numpy as np
from scipy.spatial.transform import Rotation

_Z = np.array([0.0, 0.0, 1.0])
_FLAT = np.cos(np.radians(15))
_NEARLY = np.cos(np.radians(6))
_SNAP = np.cos(np.radians(1))
_SAMPLE = 20_000


def rotation_to_upright(up: np.ndarray) -> np.ndarray:
    """The smallest rotation (3, 3) that turns `up` onto z."""
    return Rotation.align_vectors([_Z], [up])[0].as_matrix()


def floor_height(heights: np.ndarray, normal_rise: np.ndarray) -> float:
    """The lowest level with much level surface. If no floor was seen, the lowest point."""
    if len(heights) == 0:
        return 0.0
    bottom = np.quantile(heights, 0.01)
    level = heights[(np.abs(normal_rise) > _FLAT) & (np.abs(heights - bottom) < 0.15)]
    return float(np.median(level) if len(level) > 0.01 * len(heights) else bottom)


def find_up(xyz: np.ndarray, normals: np.ndarray, R_world_cameras: np.ndarray) -> np.ndarray:
    """The normal of the floor: a large plane with the room above it, that cameras hold level.

    `R_world_cameras` is (K, 3, 3), with K = 0 for a bare cloud. Most worlds are z up, so another
    direction needs clearly better evidence.
    """
    step = max(1, len(xyz) // _SAMPLE)
    xyz, normals = xyz[::step].astype(float), normals[::step].astype(float)
    planes = _plane_normals(normals)
    candidates = [sign * normal for normal in planes for sign in (1, -1)]
    candidates += [_Z, *-R_world_cameras[:1, :, 1]]  # for when no floor is in sight

    def score(up: np.ndarray) -> float:
        evidence = 0.003 + _floor_evidence(xyz @ up, normals @ up)
        if len(R_world_cameras):
            return evidence * _camera_agreement(R_world_cameras, up) * (4 if up[2] > _NEARLY else 1)
        return evidence * (2 if up[2] > _NEARLY else 1)

    return _snapped(_fitted(xyz, normals, max(candidates, key=score)))


def _fitted(xyz: np.ndarray, normals: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Fit a plane to the floor's points, which gives its tilt far better than their normals do."""
    for band in (0.1, 0.06, 0.04):
        heights, rise = xyz @ up, normals @ up
        floor = xyz[(np.abs(rise) > _FLAT) & (np.abs(heights - floor_height(heights, rise)) < band)]
        if len(floor) < 20:
            break
        spread, axes = np.linalg.eigh(np.cov(floor.T))
        if spread[1] > 0.15**2 and abs(axes[:, 0] @ up) > _FLAT:  # a strip could tilt either way
            up = axes[:, 0] * np.sign(axes[:, 0] @ up)
    return up


def _plane_normals(normals: np.ndarray) -> list[np.ndarray]:
    """The few directions, up to sign, that most normals share."""
    found: list[np.ndarray] = []
    least = max(0.02 * len(normals), 10)
    while len(found) < 5 and len(normals) > least:
        seeds = normals[:: max(1, len(normals) // 200)]
        normal = seeds[(np.abs(seeds @ normals.T) > _FLAT).sum(axis=1).argmax()]
        for _ in range(4):
            near = normals[np.abs(normals @ normal) > _FLAT]
            normal = np.linalg.eigh(near.T @ near)[1][:, -1]
        if len(near) < least:
            break
        found.append(normal)
        normals = normals[np.abs(normals @ normal) < np.cos(np.radians(35))]
    return found


def _snapped(direction: np.ndarray) -> np.ndarray:
    return np.round(direction) + 0.0 if np.abs(direction).max() > _SNAP else direction


def _floor_evidence(heights: np.ndarray, normal_rise: np.ndarray) -> float:
    """The share of the points on the lowest plane, less if the room above is unlike a room."""
    heights = heights - floor_height(heights, normal_rise)
    level = np.abs(normal_rise) > _FLAT
    floor = level & (np.abs(heights) < 0.08)
    top = np.quantile(heights, 0.99)
    # Seats and tables are near the floor and far from the ceiling, and a wall has a twin.
    inner = heights[level & (heights > 0.25) & (heights < top - 0.25)]
    few = 0.005 * len(heights)
    furnished = (np.sum(inner < 1.2) + few) / (len(inner) + 2 * few)
    opposite = np.mean(level & (heights > top - 0.15))
    area = min(floor.mean(), 0.2)
    too_tall = max(1.0, top / 3.2) ** 2
    return float(area**2 / (area + min(opposite, 0.2) + 1e-9) * furnished**2 / too_tall)


def _camera_agreement(R_world_cameras: np.ndarray, up: np.ndarray) -> float:
    """Cameras keep their x axis level. A few are mounted upside down, or on their side."""
    rise = R_world_cameras.transpose(0, 2, 1) @ up
    x_level, y_level, _ = np.exp(-np.square(rise).mean(axis=0) / 0.3**2)
    right_way_up = np.clip((-rise[:, 1].mean() - 0.15) / 0.3, 0, 1)
    not_vertical = np.clip((1 - np.abs(rise[:, 2]).mean()) / 0.3, 0.02, 1)
    return float(max(x_level * right_way_up, 0.15 * not_vertical * max(x_level, y_level), 0.002))

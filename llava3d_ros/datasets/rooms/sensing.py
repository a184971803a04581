"""A room as a scanner and as a camera see it."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import open3d as o3d

from llava3d_ros.datasets.rooms.layout import Item, Room
from llava3d_ros.datasets.samples import Scan
from llava3d_ros.scene.frame import Camera, Frame, transform
from llava3d_ros.scene.keyframes import Keyframe
from llava3d_ros.scene.render import look_at
from llava3d_ros.scene.superpoints import compute_superpoints
from llava3d_ros.scene.surfaces import Surface

SPACING = 0.04
"""Metres between points."""
CAMERA = Camera(320, 240, 230.0, 230.0, 159.5, 119.5)
KEYFRAME_COUNT = 4
_LIGHT = np.array([0.82, 0.9, 1.0])
"""The brightness of a surface that faces along each axis."""


def scan_room(id: str, room: Room, rng: np.random.Generator) -> Scan:
    """Noisy points, whose normals and superpoints are found as they are for a real cloud."""
    items = [*room.objects, *room.structure]
    surfaces = [_sample(item) for item in items]
    xyz, facing = (np.concatenate(column) for column in zip(*surfaces, strict=True))
    owners = np.repeat(np.arange(len(items), dtype=np.int32), [len(part) for part, _ in surfaces])
    seen = _exposed(xyz + 0.005 * facing, room)
    xyz, facing, owners = xyz[seen], facing[seen].astype(np.float32), owners[seen]
    xyz = (xyz + rng.normal(0, 0.002, xyz.shape)).astype(np.float32)
    rgb = _shade(np.array([item.rgb for item in items])[owners], facing, rng)
    normals = Surface(xyz, rgb, facing, True).normals()

    def read_keyframes() -> Iterator[Keyframe]:
        return map(Keyframe.from_frame, film_room(room, KEYFRAME_COUNT))

    names = {item.id: item.name for item in items}
    superpoints = compute_superpoints(xyz, rgb, normals)
    return Scan(id, xyz, rgb, superpoints, owners, names, normals, read_keyframes)


def film_room(room: Room, count: int) -> Iterator[Frame]:
    """Posed RGB-D frames from a camera that circles the room, looking across it."""
    world, colors = o3d.t.geometry.RaycastingScene(), []
    for item in [*room.objects, *room.structure]:
        for low, high in item.boxes:
            box = o3d.geometry.TriangleMesh.create_box(*(high - low)).translate(low)
            world.add_triangles(
                o3d.t.geometry.TriangleMesh.from_legacy(box.transform(item.T_world_item))
            )
            colors.append(item.rgb)
    palette = np.array([*colors, (128, 128, 128)])  # the last is for rays that hit nothing
    rays = CAMERA.unproject(np.ones((CAMERA.height, CAMERA.width), np.float32))
    rng, middle = np.random.default_rng(0), room.size / 2
    for index in range(count):
        angle = 2 * np.pi * (index / count + 1 / 8)
        outwards = middle * [np.cos(angle), np.sin(angle)]
        eye, target = np.append(middle + 0.95 * outwards, 2.1), np.append(middle, 0.2)
        pose = look_at(eye, target, np.array([0.0, 0.0, 1.0]))
        directions = rays @ pose[:3, :3].T
        cast = np.concatenate([np.broadcast_to(eye, directions.shape), directions], axis=-1)
        hits = {name: at.numpy() for name, at in world.cast_rays(cast.astype(np.float32)).items()}
        # A ray is as long as its z is 1, so the distance along it is depth.
        depth = np.rint(np.nan_to_num(hits["t_hit"], posinf=0) * 1000).astype(np.uint16)
        rgb = palette[np.minimum(hits["geometry_ids"], len(colors))]
        yield Frame(depth, _shade(rgb, hits["primitive_normals"], rng), CAMERA, pose, index + 1.0)


def _sample(item: Item) -> tuple[np.ndarray, np.ndarray]:
    """A lattice of points on every face but the undersides, and their outward normals."""
    points, normals = [], []
    for (low, high), (axis, side) in product(item.boxes, [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1)]):
        counts = np.maximum(np.rint((high - low) / SPACING), 1).astype(int)
        counts[axis] = 1
        face = low + (np.indices(counts).reshape(3, -1).T + 0.5) * (high - low) / counts
        face[:, axis] = (low, high)[side][axis]
        points.append(face)
        normals.append(np.broadcast_to(item.T_world_item[:3, axis] * (2 * side - 1), face.shape))
    return transform(item.T_world_item, np.concatenate(points)), np.concatenate(normals)


def _exposed(xyz: np.ndarray, room: Room) -> np.ndarray:
    """(N,) bool: inside the room, and outside every object."""
    x, y = np.ascontiguousarray(xyz[:, :2].T)
    exposed = (x > 0) & (x < room.size[0]) & (y > 0) & (y < room.size[1])
    for item in room.objects:
        low, high = item.footprint
        near = np.flatnonzero((x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1]))
        local = transform(np.linalg.inv(item.T_world_item), xyz[near])[:, None]
        inside = ((local > item.boxes[:, 0]) & (local < item.boxes[:, 1])).all(axis=2)
        exposed[near[np.any(inside, axis=1)]] = False
    return exposed


def _shade(rgb: np.ndarray, normals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    brightness = np.maximum(np.square(normals) @ _LIGHT, _LIGHT.min())[..., None]
    return np.clip(rgb * brightness + rng.normal(0, 3, rgb.shape), 0, 255).astype(np.uint8)

"""Fuses frames into a map, and takes snapshots of it."""

import threading
import uuid
from collections import deque
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from llava3d_ros.errors import InputError
from llava3d_ros.scene.coverage import Footprint, KeyframeChooser
from llava3d_ros.scene.frame import AnyFrame, Camera, CloudFrame, Frame, transform
from llava3d_ros.scene.free_space import CELL, FreeSpace
from llava3d_ros.scene.keyframes import Keyframe
from llava3d_ros.scene.rays import RayLog
from llava3d_ros.scene.scene import Scene
from llava3d_ros.scene.settings import MapSettings
from llava3d_ros.scene.sightings import Sightings
from llava3d_ros.scene.superpoints import compute_superpoints
from llava3d_ros.scene.surfaces import NO_SURFACE, PointAverage, Surface, TsdfVolume, overlay
from llava3d_ros.scene.upright import find_up
from llava3d_ros.scene.voxels import MAX_COORDINATE, voxel_keys

_ORIENTATIONS = 500
_CHANGED_AREA = 0.005
"""Square metres of new or lost surface, in one cell, that are an object and not noise."""


class Mapper:
    """One thread may `integrate` while another takes a `snapshot`."""

    def __init__(
        self, settings: MapSettings | None = None, frame_id: str = "map", base: Scene | None = None
    ) -> None:
        """`base` is a saved scene to carry on from."""
        self.settings = settings or MapSettings()
        self._fusing, self._building = threading.Lock(), threading.Lock()
        voxel_size = self.settings.voxel_size
        self._colored, self._uncolored = TsdfVolume(voxel_size, True), TsdfVolume(voxel_size, False)
        self._scans = PointAverage(voxel_size)
        self._rays = RayLog()
        self._orientations: deque[np.ndarray] = deque(maxlen=_ORIENTATIONS)
        self._has_posed_scans = False
        if base is None:
            nothing = NO_SURFACE.xyz, NO_SURFACE.rgb, NO_SURFACE.facing, np.empty(0, np.int32)
            base = Scene(*nothing, has_color=False, frame_id=frame_id, map_id=uuid.uuid4().hex)
        elif base.last_seen is not None:
            self._rays.add_hits(voxel_keys(base.xyz, CELL), base.last_seen)
        self._base = self._scene = base
        self._chooser = KeyframeChooser(base.keyframes)
        self.frame_count = self.frames_examined = base.frame_count

    def integrate(self, frame: AnyFrame) -> None:
        with self._fusing:
            if isinstance(frame, Frame):
                self._integrate_image(frame)
            else:
                self._integrate_cloud(frame)
            self.frame_count += 1

    def sightings(self) -> Sightings:
        """When each place was last seen. Unlike a snapshot, it moves on while nothing changes."""
        with self._fusing:
            return self._rays.sightings()

    def snapshot(self) -> Scene:
        """The previous snapshot, unless the map has really changed."""
        with self._building:
            if self.frame_count == self.frames_examined:
                return self._scene
            with self._fusing:
                frame_count = self.frame_count
                layers = [self._colored.surface(), self._scans.surface(), self._uncolored.surface()]
                self._chooser.take_candidates()
            surface, keyframes = self._overlay(layers), self._chooser.choose()
            if keyframes != self._scene.keyframes or self._differs(surface):
                self._scene = self.with_newest_rays(self._build(surface, keyframes))
            self.frames_examined = frame_count
            return self._scene

    def with_newest_rays(self, scene: Scene) -> Scene:
        """The same revision, with the free space and sightings of every frame so far."""
        with self._fusing:
            crossed, sightings = self._rays.crossed_cells(), self._rays.sightings()
        crossed = np.concatenate([crossed, self._base.free_space.cells])
        return replace(
            scene,
            free_space=FreeSpace(np.setdiff1d(crossed, voxel_keys(scene.xyz, CELL))),
            last_seen=sightings.at(scene.xyz) if len(sightings.cells) else None,
            frame_count=self.frame_count,
        )

    def _integrate_image(self, frame: Frame) -> None:
        _check_extent(frame.T_world_camera[:3, 3])
        near, far = round(self.settings.min_range * 1000), round(self.settings.max_range * 1000)
        depth = frame.depth * ((frame.depth >= near) & (frame.depth <= far))
        footprint = Footprint.of(replace(frame, depth=depth))
        if len(footprint.points) == 0:
            return
        pose, rotation = (frame.camera, frame.T_world_camera), frame.T_world_camera[:3, :3]
        if not self._orientations or np.abs(rotation - self._orientations[-1]).max() > 0.15:
            self._orientations.append(rotation)
        if frame.color is None:
            self._uncolored.integrate(depth, None, *pose)
        elif frame.colored is None:
            self._colored.integrate(depth, frame.color, *pose)
        else:
            self._colored.integrate(depth * frame.colored, frame.color, *pose)
            self._uncolored.integrate(depth * ~frame.colored, None, *pose)
        if frame.color is not None:
            self._chooser.offer(frame, footprint)
        self._rays.add_rays(frame.T_world_camera[:3, 3], footprint.points)
        self._rays.add_hits(footprint.cells, frame.stamp)

    def _integrate_cloud(self, frame: CloudFrame) -> None:
        xyz, rgb, pose = frame.xyz, frame.rgb, frame.T_world_sensor
        if pose is not None:
            ranges = np.linalg.norm(xyz, axis=1)
            trusted = (ranges >= self.settings.min_range) & (ranges <= self.settings.max_range)
            xyz, rgb = transform(pose, xyz[trusted]), None if rgb is None else rgb[trusted]
        if len(xyz) == 0:
            return
        _check_extent(xyz)
        self._scans.integrate(xyz, rgb)
        cells, first = np.unique(voxel_keys(xyz, CELL), return_index=True)
        if frame.stamp:
            self._rays.add_hits(cells, frame.stamp)
        if pose is not None:
            self._rays.add_rays(pose[:3, 3], xyz[first])
            self._has_posed_scans |= not np.allclose(pose, np.eye(4))

    def _overlay(self, layers: list[Surface]) -> Surface:
        """Where sources overlap, keep the one with colour, and then the freshest."""
        base = self._base
        layers.append(Surface(base.xyz, base.rgb, base.normals, base.has_color))
        surface = NO_SURFACE
        for layer in sorted(layers, key=lambda layer: not layer.has_color):
            surface = overlay(surface, layer, self.settings.voxel_size)
        return surface

    def _differs(self, surface: Surface) -> bool:
        old, size = self._scene, self.settings.voxel_size
        if not len(old) or not len(surface):
            return len(old) != len(surface)
        old_keys, new_keys = voxel_keys(old.xyz, size), voxel_keys(surface.xyz, size)

        def has_patch_far_from(points: np.ndarray, others: cKDTree) -> bool:
            far = np.isinf(others.query(points, distance_upper_bound=2 * size)[0])
            counts = np.unique(voxel_keys(points[far], 2 * CELL), return_counts=True)[1]
            return bool(counts.max(initial=0) * size**2 > _CHANGED_AREA)

        return has_patch_far_from(surface.xyz[~np.isin(new_keys, old_keys)], old.tree) or (
            has_patch_far_from(
                old.xyz[~np.isin(old_keys, new_keys)], cKDTree(surface.xyz, balanced_tree=False)
            )
        )

    def _build(self, surface: Surface, keyframes: tuple[Keyframe, ...]) -> Scene:
        normals = surface.normals()
        return replace(
            self._scene,
            xyz=surface.xyz,
            rgb=surface.rgb,
            normals=normals,
            superpoints=compute_superpoints(surface.xyz, surface.rgb, normals),
            up=self._up(surface.xyz, normals),
            has_color=surface.has_color,
            keyframes=keyframes,
            revision=self._scene.revision + 1,
        )

    def _up(self, xyz: np.ndarray, normals: np.ndarray) -> np.ndarray:
        if (given := self.settings.up_vector) is not None:
            return np.array(given)
        with self._fusing:
            rotations = np.reshape(self._orientations, (-1, 3, 3))
        # A lidar does not tell how it is held, and whatever posed it follows REP 105.
        if len(self._base) or not len(xyz) or (self._has_posed_scans and not len(rotations)):
            return self._base.up
        return find_up(xyz, normals, rotations)


def _check_extent(xyz: np.ndarray) -> None:
    furthest = np.abs(xyz).max()
    if not furthest <= MAX_COORDINATE:
        raise InputError(
            f"A position is {furthest:.0f} m from the world's origin, and the limit is "
            f"{MAX_COORDINATE:.0f} m. Give lengths in metres, in a frame whose origin is nearby."
        )


def warm_up() -> None:
    """Compile the kernels and start the thread pools now, when no live frame has to wait."""
    camera = Camera(32, 32, 60.0, 60.0, 15.5, 15.5)
    mapper = Mapper()
    color = np.zeros((32, 32, 3), np.uint8)
    mapper.integrate(Frame(np.full((32, 32), 1000, np.uint16), color, camera, np.eye(4)))
    mapper.snapshot()

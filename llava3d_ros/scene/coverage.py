"""Chooses keyframes: the fewest frames that show every surface well."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from llava3d_ros.scene.frame import Frame, transform
from llava3d_ros.scene.free_space import CELL
from llava3d_ros.scene.keyframes import Keyframe
from llava3d_ros.scene.voxels import voxel_keys

_GOOD_RANGE = 1.5
"""From nearer than this, in metres, a surface is seen no better."""
_CANDIDATE_GAIN = 0.08
_KEYFRAME_GAIN = 0.22
_REDUNDANT_GAIN = 0.03


@dataclass(frozen=True, eq=False)
class Footprint:
    """The cells that a frame shows, and how well: near, and away from the picture's edge."""

    points: np.ndarray
    """(N, 3) a thin sample of the frame, in the world."""
    cells: np.ndarray
    quality: np.ndarray

    @classmethod
    def of(cls, frame: Frame) -> "Footprint":
        camera = frame.camera
        stride = max(1, round(camera.fx / 72))  # 7 cm apart at 5 m: a ray for every cell
        local = camera.unproject(frame.depth, stride) * np.float32(0.001)
        rows, columns = (np.abs(np.linspace(-1, 1, size)) for size in local.shape[:2])
        central = 1 - 0.7 * np.maximum.outer(rows, columns) ** 4
        if frame.colored is not None:
            central = central * frame.colored[::stride, ::stride]
        valid = local[..., 2] > 0
        local = local[valid]
        points = transform(frame.T_world_camera, local)
        cells, first = np.unique(voxel_keys(points, CELL), return_index=True)
        nearness = np.minimum(1, _GOOD_RANGE / local[first, 2]) ** 1.5
        return cls(points, cells, nearness * central[valid][first])


@dataclass(eq=False)
class _View:
    picture: Frame | Keyframe
    cells: np.ndarray
    quality: np.ndarray

    def gain(self, best: dict[int, float]) -> float:
        """The quality that it would add to the cells, summed."""
        known = [best.get(cell, 0.0) for cell in self.cells.tolist()]
        return float(np.maximum(self.quality - known, 0).sum())

    def adds(self, best: dict[int, float], share: float) -> bool:
        return self.gain(best) > share * self.quality.sum()

    def cover(self, best: dict[int, float]) -> None:
        for cell, quality in zip(self.cells.tolist(), self.quality.tolist(), strict=True):
            best[cell] = max(quality, best.get(cell, 0.0))


class KeyframeChooser:
    """Greedy set cover. A keyframe stays until others replace it, since engines paid for it.

    `offer` and `take_candidates` belong to the thread that fuses; `choose` may run on another.
    """

    def __init__(self, keyframes: Sequence[Keyframe] = ()) -> None:
        self._chosen: list[_View] = []
        self._candidates: list[_View] = []
        self._waiting: list[_View] = []
        self._best_offered: dict[int, float] = {}
        self._best_chosen: dict[int, float] = {}
        for keyframe in keyframes:
            frame = keyframe.frame()
            footprint = Footprint.of(frame)
            view = _View(keyframe, footprint.cells, footprint.quality * _sharpness(frame))
            view.cover(self._best_offered)
            view.cover(self._best_chosen)
            self._chosen.append(view)

    def offer(self, frame: Frame, footprint: Footprint) -> None:
        view = _View(frame, footprint.cells, footprint.quality * _sharpness(frame))
        if view.adds(self._best_offered, _CANDIDATE_GAIN):
            view.cover(self._best_offered)
            self._candidates.append(view)

    def take_candidates(self) -> None:
        self._waiting += self._candidates
        self._candidates = []

    def choose(self) -> tuple[Keyframe, ...]:
        waiting, count = self._waiting, len(self._chosen)
        while waiting := [view for view in waiting if view.adds(self._best_chosen, _KEYFRAME_GAIN)]:
            view = max(waiting, key=lambda view: view.gain(self._best_chosen))
            view.cover(self._best_chosen)
            self._chosen.append(view)
        self._waiting = []
        if len(self._chosen) > count:
            self._drop_redundant()
        keyframes = []
        for view in self._chosen:
            if isinstance(view.picture, Frame):
                view.picture = Keyframe.from_frame(view.picture)
            keyframes.append(view.picture)
        return tuple(keyframes)

    def _drop_redundant(self) -> None:
        """Drop each view that is the best one for almost none of its cells."""
        best = self._best_chosen
        self._chosen = [
            view
            for view in self._chosen
            if np.mean(view.quality >= [best[cell] for cell in view.cells.tolist()])
            > _REDUNDANT_GAIN
        ]


def _sharpness(frame: Frame) -> float:
    """From 0.5 for motion blur to 1. A ratio, so that it depends little on what is shown."""
    assert frame.color is not None
    step = max(1, frame.camera.width // 256)
    green = frame.color[::step, ::step, 1].astype(np.float32)
    ratios = []
    for axis in (0, 1):
        fine = np.diff(green, axis=axis)
        coarse = ndimage.uniform_filter1d(fine, 5, axis=axis)
        ratios.append(1 - (np.square(coarse).sum() + 1) / (np.square(fine).sum() + 1))
    return float(np.clip(min(ratios) / 0.65, 0.5, 1))

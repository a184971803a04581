"""Merges the keyframes' masks into 3D proposals, by how well the views agree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from llava3d_ros.engines.lite.outlines import Outlines
from llava3d_ros.scene.lifting import Projection
from llava3d_ros.scene.scene import Scene
from llava3d_ros.scene.voxels import group_mean, voxel_keys

_PATCH = 0.06
"""Metres. Superpoints are cut by this grid, so that a mask can part a poster from its wall."""
_AGREES = 0.5
_MIN_POINTS = 12


@dataclass(frozen=True, eq=False)
class Patches:
    """The small pieces of superpoints that objects are made of."""

    of_point: np.ndarray
    sizes: np.ndarray
    centers: np.ndarray
    """(P, 3) in the upright frame."""
    on_floor: np.ndarray
    superpoints: np.ndarray
    """(P,) the superpoint that each was cut from."""

    @classmethod
    def of(cls, scene: Scene) -> "Patches":
        cells = np.unique(voxel_keys(scene.xyz, _PATCH), return_inverse=True)[1]
        pieces = cells * scene.superpoint_count + scene.superpoints
        pieces, of_point, sizes = np.unique(pieces, return_inverse=True, return_counts=True)
        centers = group_mean(scene.upright_xyz, of_point, len(sizes))
        on_floor = 2 * np.bincount(of_point, scene.on_floor) >= sizes
        return cls(of_point, sizes, centers, on_floor, pieces % scene.superpoint_count)

    @cached_property
    def _by_superpoint(self) -> sparse.csr_array:
        return sparse.csr_array((self.sizes, (self.superpoints, np.arange(len(self.sizes)))))

    @cached_property
    def _superpoint_sizes(self) -> np.ndarray:
        return np.bincount(self.superpoints, self.sizes)

    @cached_property
    def _points(self) -> sparse.csr_array:
        rows = np.arange(len(self.of_point))
        return sparse.csr_array((np.ones(len(rows), bool), (self.of_point, rows)))

    def points(self, members: np.ndarray) -> np.ndarray:
        """The sorted rows of the scene's points in these patches."""
        return np.sort(_entries(self._points, members)[1])

    def snapped(self, members: np.ndarray) -> np.ndarray:
        """Fill the superpoints that a mask mostly covers, and leave those that it only grazes."""
        touched, slot = np.unique(self.superpoints[members], return_inverse=True)
        covered = np.bincount(slot, self.sizes[members])
        share = covered / self._superpoint_sizes[touched]
        kept = (share > 0.35) | (covered > 0.15 * covered.sum()) | (covered == covered.max())
        filled = _entries(self._by_superpoint, touched[share > 0.7])[1]
        return np.union1d(members[kept[slot]], filled)


@dataclass(frozen=True, eq=False)
class Proposal:
    """An object, a part of one, or a group."""

    patches: np.ndarray
    """Sorted."""
    embedding: np.ndarray
    agreement: float
    """From 0 to 1: how cleanly the views that show it outline it."""


View = tuple[Projection, Outlines, np.ndarray]
"""What a keyframe shows, its outlines, and its position in the upright frame."""


def propose(patches: Patches, views: Sequence[View]) -> list[Proposal]:
    return list(_LiftedMasks(patches, views).proposals()) if views else []


class _LiftedMasks:
    def __init__(self, patches: Patches, views: Sequence[View]) -> None:
        self._sizes, self._centers = patches.sizes.astype(np.float32), patches.centers
        self._eyes = np.array([eye for _, _, eye in views])
        masks, shown_in, embeddings, pixel_areas = [], [], [], []
        for projection, outlines, _ in views:
            pictures = outlines.masks()
            shown, shares, counts = projection.lift(pictures, patches.of_point)
            enough = counts >= 0.4 * patches.sizes[shown]
            masks.append(self._rows(shown, (shares.T > 0.5) & enough))
            shown_in.append(self._rows(shown, enough[None]))
            embeddings.append(outlines.embeddings.astype(np.float32))
            pixel_areas.append(pictures.sum(axis=(1, 2)))
        self._masks, self._shown = sparse.vstack(masks, "csr"), sparse.vstack(shown_in, "csr")
        self._masks_by_patch, self._shown_by_patch = self._masks.T.tocsr(), self._shown.T.tocsr()
        self._view = np.repeat(np.arange(len(views)), [mask.shape[0] for mask in masks])
        self._quality = np.concatenate([outlines.quality for _, outlines, _ in views])
        self._embeddings, self._pixel_areas = (
            np.concatenate(embeddings),
            np.concatenate(pixel_areas),
        )

    def _rows(self, shown: np.ndarray, members: np.ndarray) -> sparse.csr_array:
        row, column = np.nonzero(members)
        shape = (len(members), len(self._sizes))
        return sparse.csr_array((np.ones(len(row), np.float32), (row, shown[column])), shape=shape)

    def proposals(self) -> Iterator[Proposal]:
        """Grow each mask, best first, unless an earlier proposal is already that mask."""
        spent = self._masks @ self._sizes < _MIN_POINTS
        for seed in np.argsort(-self._quality, kind="stable"):
            if spent[seed]:
                continue
            members = np.array([seed])
            for _ in range(4):
                patches = self._vote(members)
                grown, overlaps, shown = self._best_match_in_each_view(patches, members)
                agreeing = overlaps > _AGREES
                if not agreeing.any() or np.array_equal(grown[agreeing], members):
                    break
                members = grown[agreeing]
            spent[grown[overlaps > 0.75]] = True
            if self._sizes[patches].sum() < _MIN_POINTS:
                continue
            weights = np.sqrt(self._pixel_areas[members]) * self._quality[members]
            # A far view that fails to outline something says little against a near one.
            ranges = np.linalg.norm(self._eyes - self._centers[patches].mean(axis=0), axis=1).clip(
                1
            )
            shown = shown * np.minimum(1, ranges[self._view[members]].min() / ranges) ** 2
            support = overlaps * self._quality[grown] @ shown[self._view[grown]]
            # One view always agrees with itself, so a little doubt is counted against every one.
            agreement = support / (shown.sum() + 0.3 * self._sizes[patches].sum())
            embedding = weights @ self._embeddings[members] / weights.sum()
            yield Proposal(patches, embedding.astype(np.float32), float(agreement))

    def _vote(self, members: np.ndarray) -> np.ndarray:
        """The patches that half of the views showing them include."""
        patches, votes = np.unique(_entries(self._masks, members)[1], return_counts=True)
        return patches[2 * votes >= self._times_shown(patches, self._view[members])]

    def _times_shown(self, patches: np.ndarray, views: np.ndarray) -> np.ndarray:
        chosen = np.zeros(len(self._eyes), bool)
        chosen[views] = True
        patch, view = _entries(self._shown_by_patch, patches)
        return np.bincount(patch, chosen[view], len(patches))

    def _best_match_in_each_view(
        self, patches: np.ndarray, members: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Masks, their IoU with `patches` where both are seen, and the points each view shows."""
        sizes = self._sizes[patches]
        patch, view = _entries(self._shown_by_patch, patches)
        shown = np.bincount(view, sizes[patch], self._shown.shape[0])
        patch, mask = _entries(self._masks_by_patch, patches)
        shared = np.bincount(mask, sizes[patch], len(self._view))
        rivals = np.flatnonzero(shared > 0.25 * shown[self._view])
        rival, patch = _entries(self._masks, rivals)
        whole = np.bincount(rival, self._sizes[patch], len(rivals))
        seen = self._times_shown(patch, self._view[members]) > 0
        judged = np.bincount(rival, self._sizes[patch] * seen, len(rivals))
        shared, view = shared[rivals], self._view[rivals]
        overlaps = shared / (shown[view] + judged - shared)
        # A sliver in common says little: two things agree on any corner that neither ends in.
        overlaps *= np.minimum(1, 4 * shared / np.minimum(whole, sizes.sum()))
        overlaps *= np.minimum(1, 8 * shared / np.maximum(whole, sizes.sum())) ** 0.5
        order = np.lexsort((-overlaps, view))
        best = order[np.unique(view[order], return_index=True)[1]]
        return rivals[best], overlaps[best], shown


def _entries(matrix: sparse.csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each entry of these rows: its position in `rows`, and its column."""
    starts = matrix.indptr[rows]
    counts = matrix.indptr[rows + 1] - starts
    owner = np.repeat(np.arange(len(rows)), counts)
    offsets = np.arange(len(owner)) + (starts - np.cumsum(counts) + counts)[owner]
    return owner, matrix.indices[offsets]

"""From masks over a scene's points to objects with boxes and lasting ids."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from llava3d_ros.grounding.reply import SceneObject
from llava3d_ros.scene.scene import Scene
from llava3d_ros.scene.voxels import voxel_keys

CLUSTER_CELL = 0.06
MATCH_CELL = 0.06


def connected(xyz: np.ndarray, cell: float = CLUSTER_CELL) -> np.ndarray:
    """Each point's cluster: DBSCAN on occupied cells, so that density does not set the cost."""
    _, first, cell_of_point = np.unique(
        voxel_keys(xyz, cell), return_index=True, return_inverse=True
    )
    pairs = cKDTree(xyz[first]).query_pairs(2.2 * cell, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(first),) * 2)
    return connected_components(graph, directed=False)[1][cell_of_point]


def clusters(xyz: np.ndarray, indices: np.ndarray) -> list[np.ndarray]:
    """A mask's connected pieces, without those under a fifth of the largest."""
    cluster = connected(xyz[indices])
    sizes = np.bincount(cluster)
    return [indices[cluster == large] for large in np.flatnonzero(sizes * 5 >= sizes.max())]


def without_strays(xyz: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Drop a mask's stray points, one of which would ruin its box."""
    return np.sort(np.concatenate(clusters(xyz, indices)))


def make_object(
    scene: Scene, indices: np.ndarray, *, id: int, label: str, score: float
) -> SceneObject:
    """The object made of exactly these rows of `scene.xyz`."""
    points = scene.xyz[indices]
    low, high = points.min(axis=0), points.max(axis=0)
    last_seen = None if scene.last_seen is None else when_seen(scene.last_seen[indices])
    return SceneObject(id, label, float(score), indices, (low + high) / 2, high - low, last_seen)


def labeled_rows(objects: Sequence[SceneObject]) -> tuple[np.ndarray, np.ndarray]:
    """Every object's rows of `scene.xyz`, and beside each row its object's id.

    A point that two objects share is there twice, so that each label gives a whole object.
    """
    rows = np.concatenate([np.empty(0, int), *(found.indices for found in objects)])
    ids = np.array([found.id for found in objects], np.uint32)
    return rows, np.repeat(ids, [len(found.indices) for found in objects])


def when_seen(stamps: np.ndarray) -> float:
    """When a quarter of an object's points were last seen. Its rim shares cells with others."""
    return float(np.quantile(stamps, 0.75, method="higher"))


def place_of(scene: Scene, mask: np.ndarray) -> np.ndarray:
    """The coarse cells that a mask occupies. Unlike its rows, they hold across revisions."""
    return np.unique(voxel_keys(scene.xyz[mask], MATCH_CELL))


class IdTracker:
    """Gives an object the id that it had in the map's previous revision."""

    def __init__(self) -> None:
        self.map_id = ""
        self._cells: dict[int, np.ndarray] = {}
        self._new_ids = itertools.count(1)

    def assign(self, scene: Scene, masks: Sequence[np.ndarray]) -> list[int]:
        """One id for each mask (rows of `scene.xyz`). Call it once for each revision."""
        if scene.map_id != self.map_id:
            self.map_id, self._cells, self._new_ids = scene.map_id, {}, itertools.count(1)
        cells = [place_of(scene, mask) for mask in masks]
        inherited = self._match(cells)
        ids = [inherited.get(index) or next(self._new_ids) for index in range(len(masks))]
        self._cells = dict(zip(ids, cells, strict=True))
        return ids

    def resume(self, map_id: str, places: Sequence[np.ndarray], ids: Sequence[int]) -> None:
        """Carry on from objects that were saved with a scene, each given by its `place_of`."""
        self.map_id, self._cells = map_id, dict(zip(ids, places, strict=True))
        self._new_ids = itertools.count(max(ids, default=0) + 1)

    def spare_id(self) -> int:
        """An id for something outside the object list, such as what a box selects."""
        return next(self._new_ids)

    def _match(self, cells: list[np.ndarray]) -> dict[int, int]:
        if not cells or not self._cells:
            return {}
        old_ids, groups = list(self._cells), [*self._cells.values(), *cells]
        sizes = np.array([len(group) for group in groups])
        columns = np.unique(np.concatenate(groups), return_inverse=True)[1]
        rows = np.repeat(np.arange(len(groups)), sizes)
        members = coo_array((np.ones(len(rows)), (rows, columns))).tocsr()
        shared = (members[: len(old_ids)] @ members[len(old_ids) :].T).tocoo()
        old_size, new_size = sizes[shared.row], sizes[len(old_ids) + shared.col]
        iou = shared.data / (old_size + new_size - shared.data)
        # An object grows as more of it is seen, so most of the smaller one is enough to share.
        same = (shared.data > 0.5 * np.minimum(old_size, new_size)) & (iou > 0.1)
        inherited: dict[int, int] = {}
        taken = set()
        for pair in np.flatnonzero(same)[np.argsort(-iou[same], kind="stable")]:
            old, new = old_ids[shared.row[pair]], int(shared.col[pair])
            if new not in inherited and old not in taken:
                inherited[new] = old
                taken.add(old)
        return inherited

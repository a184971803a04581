"""The scans in a data folder, whichever of the layouts each is in."""

import logging
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from llava3d_ros.datasets.folder import DataFolder
from llava3d_ros.datasets.own_scans import read_boxed_map, read_labelled_cloud
from llava3d_ros.datasets.pickles import read_pickle
from llava3d_ros.datasets.rows import read_text
from llava3d_ros.datasets.samples import Scan
from llava3d_ros.datasets.scannet import (
    MESH_SUFFIX,
    read_alignment,
    read_class_table,
    read_processed,
    read_scannet,
)
from llava3d_ros.errors import InputError
from llava3d_ros.scene.frame import transform

_log = logging.getLogger(__name__)
_CLASS_TABLE = "scannetv2-labels.combined.tsv"
_ALIGNMENTS = "scannet_axis_align_matrix_trainval.pkl"


class ScanLibrary:
    def __init__(self, folder: DataFolder, maps: Mapping[str, str | Path] | None = None) -> None:
        """`maps` gives a scan's id a source, such as a prepared `.scene`, to go with its boxes."""
        self.root, self._folder = folder.root, folder
        self._given_maps = {id: Path(source) for id, source in (maps or {}).items()}
        self._meshes = self._by_id(f"scans/*/*{MESH_SUFFIX}", MESH_SUFFIX)
        self._processed = {
            path.stem: path
            for superpoints in folder.all("super_points")
            for path in sorted(superpoints.parent.glob("*/*.pth"))
        }
        self._clouds = self._by_id("clouds/*.ply", ".ply")
        self._objects = self._by_id("boxes/*.json", ".json")
        self._frames = {
            id: mesh.parent for id, mesh in self._meshes.items() if (mesh.parent / "pose").is_dir()
        } | self._by_id("frames/*/", "")
        self._maps = self._frames | self._by_id("scenes/*.scene", ".scene") | self._given_maps
        boxed = self._objects.keys() & self._maps.keys()
        self.ids = frozenset({*self._meshes, *self._processed, *self._clouds, *boxed})

    def split(self, name: str) -> list[str]:
        """The ids that a split's list names, or else those in the processed folder of its name."""
        if name == "all":
            return sorted(self.ids)
        lists = f"scannetv2_{name}.txt", f"splits/{name}.txt"
        if path := self._folder.find(*lists):
            return sorted(set(read_text(path).split()))
        if ids := [id for id, path in self._processed.items() if path.parent.name == name]:
            return ids
        raise InputError(f"{self._folder.lacks(*lists)} The split 'all' needs no list.")

    def read(self, id: str) -> Scan:
        if id not in self.ids:
            raise InputError(f"There is no scan {id} in {self.root}.")
        frames = self._frames.get(id)
        if id not in self._given_maps:
            if id in self._meshes:
                return read_scannet(self._meshes[id], self._classes, frames)
            if id in self._processed:
                return read_processed(self._processed[id], self._alignment(id), frames)
            if id in self._clouds:
                return read_labelled_cloud(self._clouds[id], self._objects.get(id), frames)
        if id not in self._objects:
            raise self._folder.lacks(f"boxes/{id}.json")
        return read_boxed_map(self._maps[id], self._objects[id])

    def centered_frame(self, id: str) -> np.ndarray:
        """(4, 4) into the scan's frame from SQA3D's: the unaligned mesh's, centred on its box."""
        if id not in self._meshes and id not in self._processed:
            raise InputError(f"Poses need {id} in ScanNet's own files or in the processed layout.")
        alignment = read_alignment(self._meshes[id]) if id in self._meshes else self._alignment(id)
        unaligned = transform(np.linalg.inv(alignment), self.read(id).xyz)
        shift = np.eye(4)
        shift[:3, 3] = (unaligned.min(axis=0) + unaligned.max(axis=0)) / 2
        return alignment @ shift

    def _by_id(self, pattern: str, suffix: str) -> dict[str, Path]:
        return {path.name.removesuffix(suffix): path for path in self._folder.all(pattern)}

    @cached_property
    def _classes(self) -> dict[str, str]:
        if path := self._folder.find(_CLASS_TABLE):
            return read_class_table(path)
        _log.warning("Without %s, labels such as 'books' are no ScanNet200 class.", _CLASS_TABLE)
        return {}

    @cached_property
    def _alignments(self) -> Mapping[str, np.ndarray]:
        return read_pickle(self._folder.require(_ALIGNMENTS))

    def _alignment(self, id: str) -> np.ndarray:
        if id not in self._alignments or np.size(self._alignments[id]) != 16:
            raise InputError(f"{_ALIGNMENTS} has no 4 x 4 matrix for {id}.")
        return np.array(self._alignments[id], float).reshape(4, 4)

"""Loads 3D-LLaVA, and encodes each revision of a scene once."""

from functools import cached_property

import numpy as np

from llava3d_ros.engines.devices import resolve_device
from llava3d_ros.engines.llava3d.objects import list_objects
from llava3d_ros.engines.llava3d.prepared import FINGERPRINT, PreparedLlava3d
from llava3d_ros.engines.llava3d.regions import Regions
from llava3d_ros.engines.llava3d.scan import make_scan
from llava3d_ros.engines.settings import Llava3dSettings
from llava3d_ros.grounding.objects import IdTracker, make_object, place_of
from llava3d_ros.model.checkpoints import load_model
from llava3d_ros.model.instances import find_instances
from llava3d_ros.model.llava3d import Llava3d
from llava3d_ros.progress import Progress
from llava3d_ros.scene.scene import Scene
from llava3d_ros.stopwatch import loading


class Llava3dEngine:
    def __init__(self, settings: Llava3dSettings, device: str) -> None:
        self._settings, self._device = settings, device
        self._ids = IdTracker()

    @cached_property
    @loading()
    def model(self) -> Llava3d:
        settings = self._settings
        model = load_model(
            settings.checkpoint,
            device=resolve_device(self._device),
            precision=settings.precision,
            base_model=settings.base_model,
            encoder_file=settings.encoder_file,
        )
        model.encoder.convolution = settings.convolution
        # Merging saves the adapter's products, but would round it away in 8 or 4 bits.
        if settings.precision not in ("int8", "int4"):
            model.llm.merge_adapter()
        return model.requires_grad_(False)

    def load(self) -> None:
        _ = self.model

    def prepare(self, scene: Scene, progress: Progress) -> PreparedLlava3d:
        settings, encoder = self._settings, self.model.encoder
        scan = make_scan(scene, settings.room_size)
        regions = Regions(encoder, scan, settings.room_size, progress)
        instances = [
            find_instances(encoder, at.encoded, settings.min_score) for at in regions.rooms
        ]
        found = list_objects(scene, scan, instances)
        self._resume_ids(scene)
        ids = self._ids.assign(scene, [one.rows for one in found])
        objects = [
            make_object(scene, one.rows, id=id, label=one.label, score=one.score)
            for one, id in zip(found, ids, strict=True)
        ]
        return PreparedLlava3d(self.model, settings, scene, scan, regions, objects, self._ids)

    def _resume_ids(self, scene: Scene) -> None:
        state = scene.engine_state
        if not state or state.fingerprint != FINGERPRINT:
            return
        id_of_point = state.arrays["id_of_point"]
        if len(id_of_point) == len(scene):  # or else the map has changed since
            ids = np.unique(id_of_point[id_of_point > 0]).tolist()
            places = [place_of(scene, np.flatnonzero(id_of_point == id)) for id in ids]
            self._ids.resume(scene.map_id, places, ids)

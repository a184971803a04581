"""The `mapper` node: sensor topics in, revisions of the scene out."""

import threading
import time
import traceback
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from llava3d_ros.errors import ErrorCode, InputError, RequestError
from llava3d_ros.msg import SceneStatus
from llava3d_ros.nodes import qos
from llava3d_ros.nodes.base import BaseNode, call, run
from llava3d_ros.nodes.inputs import SensorInput
from llava3d_ros.nodes.sensor_messages import byte_array, cloud_message
from llava3d_ros.nodes.settings import MapperNodeSettings
from llava3d_ros.scene.file import decode_scene, encode_scene
from llava3d_ros.scene.library import SceneLibrary
from llava3d_ros.scene.mapper import Mapper, warm_up
from llava3d_ros.scene.scene import Scene
from llava3d_ros.sources.assembler import FrameAssembler
from llava3d_ros.srv import GetScene, GetSightings, LoadScene, ResetScene, SaveScene

_SILENCE = 5.0
"""Seconds without a fused frame, after which diagnostics warn."""


class MapperNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("mapper")
        self._settings = settings = self.declare_settings(MapperNodeSettings())
        self._library = SceneLibrary(settings.scene_dir)
        warm_up()
        self._mapper = Mapper(settings, settings.map_frame)
        self._scene = self._mapper.snapshot()
        self._saved: Scene | None = None
        self._announced: tuple[object, ...] = ()
        self._announcing = threading.Lock()
        self._files, self._transfers = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._fused, self._last_fused, self._last_report = (
            0,
            time.monotonic(),
            (time.monotonic(), 0),
        )

        self._status = self.create_publisher(SceneStatus, "scene_status", qos.LATCHED)
        self._cloud = self.create_publisher(PointCloud2, "scene", qos.LATCHED)
        self._assembler = assembler = FrameAssembler(
            self.listen_to_tf(self._fuse), settings.map_frame, settings.depth_scale
        )
        self._inputs = [
            SensorInput(self, Image, "depth/image", self._on_reading),
            SensorInput(self, PointCloud2, "points", self._on_reading),
            SensorInput(self, Image, "color/image", self._on_color),
            SensorInput(
                self,
                CameraInfo,
                "depth/camera_info",
                lambda info: setattr(assembler, "depth_info", info),
            ),
            SensorInput(
                self,
                CameraInfo,
                "color/camera_info",
                lambda info: setattr(assembler, "color_info", info),
            ),
        ]
        self._assistant = self.create_client(GetScene, "assistant/get_scene")
        self.create_service(GetScene, "~/get_scene", self._get_scene, **self.awaiting)
        self.create_service(GetSightings, "~/get_sightings", self._get_sightings)
        self.create_service(
            SaveScene, "save_scene", self._file_service(self._save), **self.awaiting
        )
        self.create_service(
            LoadScene, "load_scene", self._file_service(self._load), **self.awaiting
        )
        self.create_service(
            ResetScene, "reset_scene", self._file_service(self._reset), **self.awaiting
        )
        self.create_timer(0.25, self._tend_inputs)
        self.report_diagnostics(self._diagnose)
        self.start_thread(self._revise)

    def _on_reading(self, message: Image | PointCloud2) -> None:
        self._assembler.add_reading(message, time.monotonic())
        self._fuse()

    def _on_color(self, message: Image) -> None:
        self._assembler.add_color(message)
        self._fuse()

    def _tend_inputs(self) -> None:
        for sensor in self._inputs:
            sensor.match_publishers()
        self._fuse()

    def _fuse(self) -> None:
        problems = self._problems()
        for frame in self._assembler.frames(time.monotonic()):
            try:
                self._mapper.integrate(frame)
            except InputError as error:
                self._assembler.drop("bad message", str(error))
            else:
                self._fused, self._last_fused = self._fused + 1, time.monotonic()
        if self._problems() > problems:
            self.get_logger().warning(self._assembler.problem, throttle_duration_sec=5.0)

    def _problems(self) -> int:
        return self._assembler.dropped.total() + self._assembler.uncolored

    def _revise(self) -> None:
        while True:
            start = time.monotonic()
            try:
                self._announce()
            except Exception:  # the map exists only in this process, so the process must live
                if self.context.ok():
                    self.get_logger().error(traceback.format_exc(), throttle_duration_sec=30.0)
            # A large map takes long to snapshot, and fusing must keep most of the time.
            time.sleep(max(self._settings.revision_period, 3 * (time.monotonic() - start)))

    def _announce(self) -> Scene:
        with self._announcing:
            mapper, previous = self._mapper, self._scene
            self._scene = scene = mapper.snapshot()
            header = self.header(scene.frame_id)
            if scene is not previous:
                rgb = scene.rgb if scene.has_color else None
                self._cloud.publish(cloud_message(header, scene.xyz, rgb))
            status = {
                "map_id": scene.map_id,
                "revision": scene.revision,
                "point_count": len(scene),
                "keyframe_count": len(scene.keyframes),
                "frame_count": mapper.frames_examined,
                "hint": "" if len(scene) else self._hint(),
            }
            if tuple(status.values()) != self._announced:
                self._announced = tuple(status.values())
                self._status.publish(SceneStatus(header=header, **status))
            return scene

    def _hint(self) -> str:
        depth, points, *_ = self._inputs
        if not depth.received + points.received:
            return f"Nothing has arrived on {depth.topic} or {points.topic}. Remap one to a sensor."
        return self._assembler.problem or (
            f"No reading is between {self._settings.min_range} and {self._settings.max_range} m."
        )

    def _diagnose(self) -> tuple[bytes, str, dict[str, object]]:
        now, (then, fused_then), scene = time.monotonic(), self._last_report, self._scene
        self._last_report = now, self._fused
        values: dict[str, object] = {
            "rate": round((self._fused - fused_then) / (now - then), 1),
            "fused": self._fused,
            "fused with unusable colour": self._assembler.uncolored,
            **{f"dropped: {cause}": count for cause, count in self._assembler.dropped.items()},
            **{f"received: {sensor.topic}": sensor.received for sensor in self._inputs},
            "revision": scene.revision,
            "points": len(scene),
            "keyframes": len(scene.keyframes),
        }
        if self._fused and now - self._last_fused < _SILENCE:
            return DiagnosticStatus.OK, "Mapping.", values
        stalled = f"No frame has been fused for {now - self._last_fused:.0f} s."
        return (
            DiagnosticStatus.WARN,
            f"{stalled} {self._assembler.problem}" if self._fused else self._hint(),
            values,
        )

    async def _get_scene(self, request: Any, response: Any) -> Any:
        scene, known = self._scene, set(request.known_keyframes)
        if known & {keyframe.id for keyframe in scene.keyframes}:
            scene = replace(scene, engine_state=None)  # the caller is past what a file had saved
        data = await self.offload(self._transfers, lambda: encode_scene(scene, without=known))
        response.data = byte_array(data)
        return response

    def _get_sightings(self, request: Any, response: Any) -> Any:
        sightings = self._mapper.sightings().since(request.since)
        response.cells, response.stamps = sightings.cells.tolist(), sightings.stamps.tolist()
        return response

    def _file_service(
        self, work: Callable[[Any, Any], None]
    ) -> Callable[[Any, Any], Awaitable[Any]]:
        async def serve(request: Any, response: Any) -> Any:
            try:
                await self.offload(self._files, lambda: work(request, response))
            except RequestError as error:
                response.error_code, response.error_msg = int(error.code), str(error)
            except (InputError, OSError) as error:
                response.error_code, response.error_msg = int(ErrorCode.FILE_ERROR), str(error)
            return response

        return serve

    def _save(self, request: Any, response: Any) -> None:
        scene = self._announce()
        if not len(scene):
            raise RequestError(ErrorCode.EMPTY_SCENE, f"There is nothing to save. {self._hint()}")
        whole = self._with_engine_state(self._mapper.with_newest_rays(scene))
        path = self._library.save(whole, request.name, overwrite=request.overwrite)
        self._saved, response.path = scene, str(path)

    def _with_engine_state(self, scene: Scene) -> Scene:
        """The assistant may be absent or behind. What it has learned is only a cache."""
        known = {keyframe.id: keyframe for keyframe in scene.keyframes}
        reply = call(self._assistant, GetScene.Request(known_keyframes=list(known)), timeout=5.0)
        if reply is None or not reply.data:
            return scene
        prepared = decode_scene(reply.data.tobytes(), known)
        same_map = prepared.map_id == scene.map_id
        return replace(scene, engine_state=prepared.engine_state) if same_map else scene

    def _load(self, request: Any, response: Any) -> None:
        saved = self._library.load(request.name)
        # A new id, because this map will now grow apart from the one that it was saved from.
        base = replace(saved, map_id=uuid.uuid4().hex, frame_id=self._settings.map_frame)
        response.backup = self._replace_map(base)

    def _reset(self, request: Any, response: Any) -> None:
        response.backup = self._replace_map(None)

    def _replace_map(self, base: Scene | None) -> str:
        """If the only copy of the present map cannot be saved, the map stays."""
        mapper = Mapper(self._settings, self._settings.map_frame, base)
        old = self._announce()
        backup = self._library.back_up(old) if len(old) and old is not self._saved else ""
        self._mapper, self._saved = mapper, base
        self._announce()
        return backup


def main() -> None:
    run(MapperNode)


if __name__ == "__main__":
    main()

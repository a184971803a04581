"""Keeps an `Assistant` prepared for the mapper's newest revision."""

import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from llava3d_ros.assistant import Assistant
from llava3d_ros.errors import ErrorCode, RequestError
from llava3d_ros.msg import SceneStatus
from llava3d_ros.nodes import qos
from llava3d_ros.nodes.base import BaseNode, call
from llava3d_ros.scene.file import decode_scene
from llava3d_ros.scene.keyframes import Keyframe
from llava3d_ros.scene.scene import Scene
from llava3d_ros.srv import GetScene

T = TypeVar("T")

_LONGEST_YIELD = 10.0
"""Seconds for which preparing stands aside for requests, before it takes another step."""


class _Superseded(Exception):
    """The map that is being prepared has been replaced."""


class SceneFollower:
    def __init__(self, node: BaseNode, assistant: Assistant) -> None:
        self._node, self._assistant = node, assistant
        self._status: SceneStatus | None = None
        self._announced, self._idle = threading.Event(), threading.Event()
        self._idle.set()
        self._keyframes: dict[str, Keyframe] = {}
        self._attempted, self._loaded = ("", 0), False
        self.activity = "Loading the models, which are downloaded the first time."
        self.failure = ""
        self._mapper = node.create_client(GetScene, "mapper/get_scene")
        self._subscription = node.create_subscription(
            SceneStatus, "scene_status", self._on_status, qos.LATCHED
        )

    def scene(self) -> Scene:
        """The scene that requests are served from. If there is none, the error says why."""
        status, scene = self._status, self._assistant.scene
        if not self._loaded:
            raise RequestError(ErrorCode.NOT_READY, f"{self.activity} Try again shortly.")
        if status is None:
            topic = self._subscription.topic_name
            raise RequestError(ErrorCode.EMPTY_SCENE, f"No mapper publishes {topic}. Start one.")
        if status.point_count == 0:
            raise RequestError(ErrorCode.EMPTY_SCENE, f"The scene is empty. {status.hint}")
        if scene is None or scene.map_id != status.map_id:
            if self.failure:
                raise RequestError(ErrorCode.ENGINE_FAILED, self.failure)
            activity = self.activity or "Preparing the scene."
            raise RequestError(ErrorCode.NOT_READY, f"{activity} Try again shortly.")
        return scene

    @contextmanager
    def standing_aside(self) -> Iterator[None]:
        """Someone is waiting for a request, while nobody waits for a keyframe."""
        self._idle.clear()
        try:
            yield
        finally:
            self._idle.set()

    def follow(self) -> None:
        self._assistant.load_models()
        self._loaded, self.activity = True, ""
        self._node.get_logger().info(f"The {self._assistant.settings.engine} engine is loaded.")
        while True:
            status = self._status
            if status and (status.map_id, status.revision) != self._attempted:
                self._catch_up()
            self._announced.wait(timeout=0.5)  # the timeout retries a mapper that did not reply
            self._announced.clear()

    def _on_status(self, status: SceneStatus) -> None:
        self._status = status
        self._announced.set()

    def _catch_up(self) -> None:
        if self._status and self._status.map_id != self._attempted[0]:
            self._keyframes = {}  # so that a loaded scene comes whole, with its engine state
        reply = call(self._mapper, GetScene.Request(known_keyframes=list(self._keyframes)), 30.0)
        if reply is None:
            return
        scene = decode_scene(reply.data.tobytes(), self._keyframes)
        self._keyframes = {keyframe.id: keyframe for keyframe in scene.keyframes}
        self._attempted = scene.map_id, scene.revision
        self.activity, self.failure = "Preparing the scene.", ""
        try:
            self._assistant.set_scene(scene, self._progress)
        except _Superseded:
            self._attempted = "", 0
        except Exception as error:  # such as a full GPU; the previous revision still serves
            self.failure = f"Revision {scene.revision} could not be prepared: {error!r}"
            self._node.get_logger().error(traceback.format_exc())
        self.activity = ""

    def _progress(self, steps: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
        pending = list(steps)
        for done, step in enumerate(pending):
            self.activity = f"{title}: {done} of {len(pending)}."
            self._idle.wait(_LONGEST_YIELD)
            if self._status and self._status.map_id != self._attempted[0]:
                raise _Superseded
            yield step

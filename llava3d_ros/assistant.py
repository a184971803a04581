"""The Python API: give it a scene, then ask."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from llava3d_ros.engines import create_engine
from llava3d_ros.engines.base import OnText, PreparedScene
from llava3d_ros.engines.settings import AssistantSettings
from llava3d_ros.errors import ErrorCode, RequestError
from llava3d_ros.grounding.prompts import VisualPrompt
from llava3d_ros.grounding.reply import Reply
from llava3d_ros.grounding.viewpoint import Viewpoint
from llava3d_ros.progress import Progress, silent
from llava3d_ros.scene.file import write_scene
from llava3d_ros.scene.scene import Scene
from llava3d_ros.stopwatch import working_time

MAX_TEXT = 1000
"""Characters in a request."""


class Assistant:
    """Answers questions about a scene, and points to the objects that each answer rests on.

    One thread may call `set_scene` while others make requests, which are served from the previous
    scene until the new one is ready. A request that cannot be served raises `RequestError`.
    """

    def __init__(self, engine: str = "lite", settings: Mapping[str, Any] | None = None) -> None:
        """`settings` has the dotted names of the ROS parameters, such as `lite.mask_model`."""
        self.settings = AssistantSettings().updated({"engine": engine, **(settings or {})})
        self._engine = create_engine(self.settings)
        self._prepared: PreparedScene | None = None
        self._preparing, self._answering = threading.Lock(), threading.Lock()

    def load_models(self) -> None:
        """Load every model now. Otherwise each loads when it is first needed."""
        self._engine.load()

    def set_scene(self, scene: Scene, progress: Progress = silent) -> None:
        """Prepare the scene. A later revision of the same map costs only what is new in it."""
        with self._preparing:
            self._prepared = self._engine.prepare(scene, progress) if len(scene) else None

    @property
    def scene(self) -> Scene | None:
        """The scene that requests are now served from."""
        prepared = self._prepared
        return prepared.scene if prepared else None

    def objects(self, id: int | None = None) -> Reply:
        """Every object that the engine knows, or the one with this id."""

        def listing(prepared: PreparedScene, _: OnText | None) -> Reply:
            if id is None:
                return Reply(f"I know of {len(prepared.objects)} objects.", tuple(prepared.objects))
            found = next((each for each in prepared.objects if each.id == id), None)
            if found is None:
                raise RequestError(
                    ErrorCode.NOTHING_THERE,
                    f"No object has the id {id} now. List them all, or ask again.",
                )
            return Reply(found.label, (found,))

        return self._finish(listing, None)

    def ask(
        self,
        question: str,
        *,
        asker: Viewpoint | None = None,
        situation: str = "",
        on_text: OnText | None = None,
    ) -> Reply:
        """`situation` says in words where the asker is, for the engine's language model.

        `on_text` gets each piece of the answer as it is written, and may raise to cancel.
        """
        check_text(question)
        check_text(situation + question)
        return self._serve(
            lambda prepared, stream: prepared.ask(question, asker, stream, situation), on_text
        )

    def segment(
        self,
        text: str,
        *,
        asker: Viewpoint | None = None,
        single: bool = False,
        on_text: OnText | None = None,
    ) -> Reply:
        """The objects that `text` refers to: one, several, or none.

        `single` tells the engine that exactly one is meant, as in ScanRefer.
        """
        check_text(text)
        return self._serve(
            lambda prepared, stream: prepared.segment(text, asker, stream, single), on_text
        )

    def caption(self, prompt: VisualPrompt, *, on_text: OnText | None = None) -> Reply:
        """The object that a `Click`, `Box` or `Mask` points at, and words for it."""
        return self._serve(lambda prepared, stream: prepared.caption(prompt, stream), on_text)

    def prepared_scene(self) -> Scene:
        """The scene with what the engine learned, so that `set_scene` on it returns at once."""
        prepared = self._current()
        return replace(prepared.scene, engine_state=prepared.state())

    def save_scene(self, path: str | Path) -> None:
        write_scene(self.prepared_scene(), path)

    def _current(self) -> PreparedScene:
        if (prepared := self._prepared) is None:
            raise RequestError(
                ErrorCode.EMPTY_SCENE,
                "The scene is empty. Call set_scene with one that has points.",
            )
        return prepared

    def _serve(
        self, request: Callable[[PreparedScene, OnText | None], Reply], on_text: OnText | None
    ) -> Reply:
        with self._answering:
            return self._finish(request, on_text)

    def _finish(
        self, request: Callable[[PreparedScene, OnText | None], Reply], on_text: OnText | None
    ) -> Reply:
        prepared, start = self._current(), working_time()
        pieces: list[str] = []

        def stream(piece: str) -> None:
            if on_text:
                pieces.append(piece)
                on_text(piece)

        reply = request(prepared, stream if on_text else None)
        if rest := reply.text.removeprefix("".join(pieces)):
            stream(rest)
        seconds = working_time() - start
        return replace(reply, engine=self.settings.engine, scene=prepared.scene, seconds=seconds)


def check_text(text: str) -> None:
    if not text.strip():
        raise RequestError(
            ErrorCode.INVALID_REQUEST, "The text is blank. Say what you want to know or to find."
        )
    if len(text) > MAX_TEXT:
        raise RequestError(
            ErrorCode.INVALID_REQUEST,
            f"The text has {len(text)} characters, and the limit is {MAX_TEXT}. Shorten it.",
        )

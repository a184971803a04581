"""A folder of named scenes, which is all that a remote caller can reach."""

import re
import time
from pathlib import Path

from llava3d_ros.errors import InputError
from llava3d_ros.scene.file import read_scene, write_scene
from llava3d_ros.scene.scene import Scene


class SceneLibrary:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder).expanduser()

    def save(self, scene: Scene, name: str, *, overwrite: bool = False) -> Path:
        path = self._path(name)
        if path.exists() and not overwrite:
            raise InputError(f"There is already a scene {name!r}. Set overwrite to replace it.")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_scene(scene, path)
        return path

    def back_up(self, scene: Scene) -> str:
        name = f"backup-{time.strftime('%Y%m%d-%H%M%S')}-{scene.map_id[:6]}-{scene.revision}"
        self.save(scene, name, overwrite=True)
        return name

    def load(self, name: str) -> Scene:
        path = self._path(name)
        if not path.exists():
            names = ", ".join(sorted(each.stem for each in self._folder.glob("*.scene"))) or "none"
            raise InputError(f"There is no scene {name!r} in {self._folder}. It has: {names}.")
        return read_scene(path)

    def _path(self, name: str) -> Path:
        name = name.removesuffix(".scene")
        if not re.fullmatch(r"\w[\w .-]{0,59}", name):
            raise InputError(
                f"A scene's name is up to 60 letters, digits, spaces and _.- and not a path; "
                f"got {name[:80]!r}. Scenes are kept in {self._folder} (scene_dir)."
            )
        return self._folder / f"{name}.scene"

"""Where the asker stands, for "on my left"."""

from dataclasses import dataclass

import numpy as np

from llava3d_ros.errors import ErrorCode, RequestError
from llava3d_ros.scene.frame import transform
from llava3d_ros.scene.scene import Scene


@dataclass(frozen=True)
class Viewpoint:
    """A position, and the direction faced from it, in the scene's own frame."""

    position: tuple[float, float, float]
    forward: tuple[float, float, float]

    def __post_init__(self) -> None:
        if not np.isfinite([self.position, self.forward]).all() or not np.any(self.forward):
            raise RequestError(
                ErrorCode.INVALID_REQUEST,
                f"The asker needs a finite position and a direction that is not zero; got {self}.",
            )

    @classmethod
    def from_pose(cls, T_world_asker: np.ndarray) -> "Viewpoint":
        """From a (4, 4) pose whose x axis points forward, as `base_link`'s does."""
        return cls(tuple(T_world_asker[:3, 3].tolist()), tuple(T_world_asker[:3, 0].tolist()))

    def upright(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """The position (3,) and the level unit heading (2,) in the scene's upright frame."""
        heading = (scene.T_upright_world[:3, :3] @ self.forward)[:2]
        if np.linalg.norm(heading) < 0.01 * np.linalg.norm(self.forward):
            raise RequestError(
                ErrorCode.INVALID_REQUEST,
                "The asker faces straight up or down. Give a pose whose x axis points forward.",
            )
        position = transform(scene.T_upright_world, np.array(self.position, float))
        return position, heading / np.linalg.norm(heading)

"""Engines turn a scene into something that answers."""

from typing import TYPE_CHECKING

from llava3d_ros.engines.settings import AssistantSettings

if TYPE_CHECKING:
    from llava3d_ros.engines.base import Engine


def create_engine(settings: AssistantSettings) -> "Engine":
    """Import the chosen engine, and no other."""
    from llava3d_ros.engines.lite.engine import LiteEngine

    return LiteEngine(settings.lite, settings.device)

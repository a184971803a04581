"""Settings for reading recordings."""

from dataclasses import dataclass, field

from llava3d_ros.scene.settings import MapSettings
from llava3d_ros.settings import Settings, setting


@dataclass(frozen=True)
class BagSettings(Settings):
    depth_topic: str = setting("", "The depth images to use, when a bag has several.")
    color_topic: str = setting("", "The colour images to use, when a bag has several.")
    points_topic: str = setting("", "The clouds to use, in place of depth images.")
    world_frame: str = setting("", "The frame to map in; by default map, or else tf's root.")


@dataclass(frozen=True)
class SourceSettings(MapSettings):
    bag: BagSettings = field(default_factory=BagSettings)

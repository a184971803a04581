"""The model's sizes. The defaults are the released model's."""

from dataclasses import dataclass

from llava3d_ros.errors import InputError
from llava3d_ros.model.classes import SCANNET200_OBJECTS
from llava3d_ros.settings import Settings, setting

_POSITIVE = (1, 1 << 16)


@dataclass(frozen=True)
class EncoderConfig(Settings):
    """What stage 1 trains: the U-Net and the OST."""

    voxel_size: float = setting(0.02, "The U-Net's finest cell, in metres.", limits=(0.001, 1.0))
    channels: tuple[int, ...] = setting((32, 64, 96, 128, 160), "Each U-Net level's width.")
    blocks: int = setting(2, "Residual blocks on each side of a level.", limits=_POSITIVE)
    width: int = setting(256, "The OST's width.", limits=_POSITIVE)
    heads: int = setting(8, "The OST's attention heads.", limits=_POSITIVE)
    layers: int = setting(3, "The OST's layers.", limits=_POSITIVE)
    feedforward_width: int = setting(1024, "Of each OST layer.", limits=_POSITIVE)
    token_width: int = setting(1024, "Of the alignment head: the teacher's.", limits=_POSITIVE)
    token_count: int = setting(100, "How many superpoints become tokens.", limits=_POSITIVE)
    classes: tuple[str, ...] = setting(SCANNET200_OBJECTS, 'The classes, without "no object".')

    def __post_init__(self) -> None:
        # JSON and YAML have only lists.
        object.__setattr__(self, "channels", tuple(self.channels))
        object.__setattr__(self, "classes", tuple(self.classes))
        super().__post_init__()
        if min(self.channels, default=0) < 1:
            raise InputError(f"channels must be one or more positive widths; got {self.channels}.")
        if not self.classes:
            raise InputError("classes must hold at least one name.")
        if self.width % self.heads:
            raise InputError(f"heads must divide width; got {self.heads} and {self.width}.")


@dataclass(frozen=True)
class LanguageConfig(Settings):
    """What stage 2 adds."""

    base_model: str = setting("liuhaotian/llava-v1.5-7b", "The frozen LLM: hub name or folder.")
    system_prompt: str = setting(
        "A chat between a curious user and an artificial intelligence assistant. The assistant "
        "gives helpful, detailed, and polite answers to the user's questions.",
        "What every prompt starts with.",
    )
    prompt_encoding: str = setting(
        "ost",
        "How a visual prompt becomes a token (the paper's table 4).",
        choices=("ost", "pooling", "coordinates"),
    )
    seg_width: int = setting(1024, "The hidden width of the [SEG] projector.", limits=_POSITIVE)

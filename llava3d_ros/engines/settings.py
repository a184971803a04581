"""Every engine's settings, apart from the engines so that reading them loads no model code."""

from dataclasses import dataclass, field

from llava3d_ros.settings import Settings, setting


@dataclass(frozen=True)
class LiteSettings(Settings):
    mask_model: str = setting(
        "facebook/sam2.1-hiera-tiny", "The SAM 2 model that outlines objects: hub name or folder."
    )
    embedding_model: str = setting(
        "google/siglip2-base-patch16-224",
        "The SigLIP model that matches pictures with words: hub name or folder.",
    )
    language_model: str = setting(
        "HuggingFaceTB/SmolVLM-500M-Instruct",
        "The vision-language model that writes answers: hub name or folder.",
    )


@dataclass(frozen=True)
class AssistantSettings(Settings):
    engine: str = setting("lite", "Which engine answers.", choices=("lite",))
    device: str = setting("auto", "A torch device such as cpu or cuda:1; auto prefers a GPU.")
    lite: LiteSettings = field(default_factory=LiteSettings)

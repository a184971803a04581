"""3D-LLaVA (Deng et al., 2025), with a file for each block of the paper."""

from llava3d_ros.model.cloud import Cloud
from llava3d_ros.model.config import EncoderConfig, LanguageConfig
from llava3d_ros.model.encoder import EncodedScene, SceneEncoder

# The language half loads transformers and peft, so it is imported from its own modules:
# `llava3d`, `dialogue` and `checkpoints`.
__all__ = ["Cloud", "EncodedScene", "EncoderConfig", "LanguageConfig", "SceneEncoder"]

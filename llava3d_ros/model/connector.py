"""Between the OST and the LLM: the projectors W_V and W_S (section 3.3)."""

import torch
from torch import Tensor, nn

from llava3d_ros.model.config import LanguageConfig
from llava3d_ros.model.encoder import EncodedScene, SceneEncoder
from llava3d_ros.model.ost import mlp
from llava3d_ros.model.sampler import VisualSample


class Connector(nn.Module):
    """The OST in its three roles, as the LLM sees them."""

    def __init__(self, encoder: SceneEncoder, config: LanguageConfig, llm_width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.prompt_encoding = config.prompt_encoding
        token_width = encoder.config.token_width
        self.visual_projector = mlp(token_width, llm_width, llm_width, nn.GELU)
        self.seg_projector = mlp(llm_width, config.seg_width, encoder.config.width)
        if self.prompt_encoding == "coordinates":
            self.box_projector = mlp(6, token_width, token_width)

    def scene_embeddings(self, scene: EncodedScene) -> Tensor:
        """(K, llm_width). Not from `scene.tokens`, so that the alignment head can learn."""
        tokens = self.encoder.ost.alignment_head(scene.states[-1][scene.token_rows])
        return self.visual_projector(tokens)

    def prompt_token(self, scene: EncodedScene, sample: VisualSample) -> Tensor:
        """(1, token_width), by one of the three ways in the paper's figure 4."""
        if self.prompt_encoding == "coordinates":
            return self.box_projector(sample.box)
        ost, query = self.encoder.ost, sample.query
        if self.prompt_encoding == "ost":
            query = ost.read(query, scene.memories, torch.cat([sample.center, scene.centers]))
        return ost.alignment_head(query)

    def prompt_embedding(self, scene: EncodedScene, sample: VisualSample) -> Tensor:
        """(1, llm_width)."""
        return self.visual_projector(self.prompt_token(scene, sample))

    def mask_logits(self, scene: EncodedScene, seg_states: Tensor) -> Tensor:
        """(Q, S) from the LLM's states (Q, llm_width) that produced each [SEG]."""
        ost = self.encoder.ost
        queries = ost.read(self.seg_projector(seg_states.float()), scene.memories)
        return ost.mask_logits(queries, scene.mask_features)

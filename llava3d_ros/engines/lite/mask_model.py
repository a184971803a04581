"""SAM 2: the outlines of whatever is under a point, or inside a box, of a picture."""

import numpy as np
import torch
from PIL import Image
from transformers import Sam2Config, Sam2Model

from llava3d_ros.engines.lite.hub import loading
from llava3d_ros.engines.lite.outlines import MASK_SIZE

_INPUT = 4 * MASK_SIZE
"""Half of what SAM 2 was trained at: a quarter of the work, and masks as fine as the voxels."""
_MEAN, _STD = (
    np.array([0.485, 0.456, 0.406], np.float32),
    np.array([0.229, 0.224, 0.225], np.float32),
)


class MaskModel:
    def __init__(self, name: str, device: torch.device) -> None:
        with loading(name):
            config = Sam2Config.from_pretrained(name)
            config.prompt_encoder_config.image_size = _INPUT
            config.vision_config.backbone_feature_sizes = [[_INPUT // n] * 2 for n in (4, 8, 16)]
            self._model = Sam2Model.from_pretrained(name, config=config, dtype=torch.float32)
        self._model.to(device)
        self._device = device

    @torch.inference_mode()
    def encode(self, image: np.ndarray) -> list[torch.Tensor]:
        pixels = np.asarray(Image.fromarray(image).resize((_INPUT, _INPUT)), np.float32)
        batch = torch.from_numpy((pixels / 255 - _MEAN) / _STD).permute(2, 0, 1)[None]
        return self._model.get_image_embeddings(batch.to(self._device))

    @torch.inference_mode()
    def outline(self, encoded: list[torch.Tensor], uv: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Three masks for each point (P, 2) or box (P, 4), given from 0 to 1.

        Returns masks (P, 3, MASK_SIZE, MASK_SIZE) bool, and their quality (P, 3) from 0 to 1.
        """
        at = torch.from_numpy(uv.astype(np.float32) * _INPUT)[None].to(self._device)
        prompt = {"input_boxes": at} if uv.shape[1] == 4 else {"input_points": at[:, :, None]}
        output = self._model(image_embeddings=encoded, **prompt)
        logits = output.pred_masks[0]
        stability = (logits > 1).sum((2, 3)) / (logits > -1).sum((2, 3)).clamp(min=1)
        quality = output.iou_scores[0] * stability.sqrt()
        return (logits > 0).cpu().numpy(), quality.cpu().numpy()

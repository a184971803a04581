"""Loading the released model, and saving and loading ours."""

from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from llava3d_ros.errors import InputError
from llava3d_ros.model.checkpoints import native, released
from llava3d_ros.model.checkpoints.native import save
from llava3d_ros.model.checkpoints.tuning import assemble
from llava3d_ros.model.encoder import SceneEncoder
from llava3d_ros.model.llava3d import Llava3d

__all__ = ["load_encoder", "load_model", "save"]


def load_encoder(path: str | Path) -> SceneEncoder:
    """From the released `.pth` file, or from a checkpoint of ours. It is in eval mode."""
    path = Path(path).expanduser()
    ours = native.find(path)
    return (native.load_encoder(ours) if ours else released.load_encoder(path)).eval()


def load_model(
    checkpoint: str | Path = released.TUNING,
    *,
    device: torch.device | str = "cpu",
    precision: str = "auto",
    base_model: str = "",
    encoder_file: str = "",
) -> Llava3d:
    """The model in eval mode, from a hub name or a path, in the released layout or in ours.

    `base_model` says where the checkpoint's LLM is now. `encoder_file` is for the released layout
    alone: the `.pth` file, which is otherwise downloaded.
    """
    path = _on_disk(str(checkpoint))
    if ours := native.find(path):
        encoder, tuning = native.load_encoder(ours), native.read_tuning(ours)
    else:
        encoder, tuning = released.read(path, encoder_file)
    return assemble(encoder.to(device), tuning, precision, base_model).eval()


def _on_disk(checkpoint: str) -> Path:
    path = Path(checkpoint).expanduser()
    if path.exists():
        return path
    try:
        return Path(snapshot_download(checkpoint))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The checkpoint {checkpoint!r} is not a path here, and cannot be had from the hub: "
            f"{error}"
        ) from error

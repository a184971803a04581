"""The authors' files. Their names and oddities end here, so that the model's code stays plain."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path

import peft
import torch
from torch import Tensor

from llava3d_ros.errors import InputError
from llava3d_ros.model.checkpoints.tensors import Tensors, check_fit, read_tensors, refuse, under
from llava3d_ros.model.checkpoints.tuning import Tuning
from llava3d_ros.model.config import LanguageConfig
from llava3d_ros.model.encoder import SceneEncoder
from llava3d_ros.model.tokenizer import Tokenizer

TUNING = "djiajunustc/3D-LLaVA-7B-LoRA"
ENCODER_NAME = "ost-sa-only-llava-align-scannet200.pth"
ENCODER_URL = (
    "https://github.com/djiajunustc/3D-LLaVA/raw/e43adf8991e0fe6d149bd1a0466a34e3c9017432"
    f"/checkpoints/pc_pretrained/{ENCODER_NAME}"
)
ENCODER_BLOB_ID = "dc7b7b1d894984104d675b4f25877acd73883dc6"

_OVERRIDES = "non_lora_trainables.bin"
_PEFT = "base_model.model."
_SEGMENTOR = f"{_PEFT}model.pointcloud_tower.segmentor."
_EMBEDDINGS = {"input": "model.embed_tokens.weight", "output": "lm_head.weight"}
_PROJECTORS = {
    f"{ours}.{layer}.{kind}": f"model.{theirs}.{layer}.{kind}"
    for ours, theirs in [
        ("visual_projector", "mm_projector"),
        ("seg_projector", "pointcloud_tower.hidden_seg_fc"),
    ]
    for layer in (0, 2)
    for kind in ("weight", "bias")
}

# From our names to theirs, applied in order.
_ENCODER_NAMES = [
    (r"unet\.stem", "input_conv.0"),
    (r"unet\.norm", "output_layer.0"),
    (r"unet\.level", "unet"),
    (r"inner", "u"),
    (r"blocks\.", "blocks.block"),
    (r"tail\.", "blocks_tail.block"),
    (r"skip", "i_branch.0"),
    (r"first\.norm", "conv_branch.0"),
    (r"first\.conv", "conv_branch.2"),
    (r"second\.norm", "conv_branch.3"),
    (r"second\.conv", "conv_branch.5"),
    (r"down\.norm", "conv.0"),
    (r"down\.conv", "conv.2"),
    (r"up\.norm", "deconv.0"),
    (r"up\.conv", "deconv.2"),
    (r"position", "pos_encode"),
    (r"ost\.alignment_head", "alignment_proj.0"),
    (r"ost\.to_query", "decoder.query_proj"),
    (r"ost\.norm", "decoder.out_norm"),
    (r"ost\.class_head", "decoder.out_cls"),
    (r"ost\.to_mask_features", "decoder.x_mask"),
    (r"ost\.layers\.(\d+)\.feedforward", r"decoder.ffn_layers.\1.net"),
    (r"net_norm", "norm"),
    (r"net\.2", "net.3"),
    (r"ost\.layers", "decoder.self_attn_layers"),
    (r"query_key_value\.", "attn.in_proj_"),
    (r"output\.", "attn.out_proj."),
    (r"falloff_scale", "scale_factor"),
    (r"falloff", "gen_tau"),
    (r"attention_norm", "norm"),
]


def load_encoder(path: Path, overrides: Mapping[str, Tensor] | None = None) -> SceneEncoder:
    """The file may hold extras, but each of the `overrides` must find a use."""
    encoder, overrides = SceneEncoder(), overrides or {}
    state = encoder.state_dict()
    names = {_their_name(name): name for name in state if _is_learned(name)}
    refuse(overrides.keys() - names.keys(), f"{_OVERRIDES} holds tensors that nothing uses")
    tensors = {**read_tensors(path), **overrides}
    given = {name: _converted(name, tensors[name]) for name in names.keys() & tensors.keys()}
    check_fit(given, {theirs: state[ours] for theirs, ours in names.items()}, path)
    encoder.load_state_dict(state | {names[name]: value for name, value in given.items()})
    return encoder


def read(folder: Path, encoder_file: str) -> tuple[SceneEncoder, Tuning]:
    """The tuning folder, with the encoder file that is named, or in it, or downloaded."""
    adapters = [folder / f"adapter_model.{suffix}" for suffix in ("safetensors", "bin")]
    adapter = next(filter(Path.exists, adapters), adapters[0])
    files = [_OVERRIDES, adapter.name, "adapter_config.json", "config.json", "tokenizer.model"]
    refuse(
        (name for name in files if not (folder / name).exists()),
        f"{folder} holds no llava3d.safetensors, and lacks files of the released layout",
    )
    tuned = {
        name: value
        for name, value in read_tensors(folder / _OVERRIDES).items()
        if _is_learned(name)
    }
    known = {_PEFT + name for name in (_EMBEDDINGS | _PROJECTORS).values()}
    refuse(known - tuned.keys(), f"{folder / _OVERRIDES} lacks tensors that the model needs")
    refuse(
        (name for name in tuned.keys() - known if not name.startswith(_SEGMENTOR)),
        f"{folder / _OVERRIDES} holds tensors that nothing uses",
    )
    config = json.loads((folder / "config.json").read_text())
    refuse({"seg_token_idx"} - config.keys(), f"{folder / 'config.json'} lacks a setting")
    tuning = Tuning(
        folder,
        LanguageConfig(),
        Tokenizer.from_sentencepiece(folder / "tokenizer.model", config["seg_token_idx"]),
        peft.LoraConfig.from_pretrained(str(folder)),
        read_tensors(adapter),
        _renamed(tuned, _EMBEDDINGS),
        _renamed(tuned, _PROJECTORS),
    )
    path = Path(encoder_file).expanduser() if encoder_file else folder / ENCODER_NAME
    if not encoder_file and not path.exists():
        path = download_encoder()
    return load_encoder(path, under(_SEGMENTOR, tuned)), tuning


def download_encoder() -> Path:
    """Into torch's hub cache, once. The hash is checked on every call."""
    path = Path(torch.hub.get_dir()) / "checkpoints" / ENCODER_NAME
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(ENCODER_URL, str(path))
        except OSError as error:
            raise InputError(
                f"Cannot download {ENCODER_URL}: {error}. To use a copy, set llava3d.encoder_file."
            ) from error
    content = path.read_bytes()
    found = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    if found != ENCODER_BLOB_ID:
        path.unlink()
        raise InputError(
            f"The downloaded encoder's git blob id was {found}, not {ENCODER_BLOB_ID}. "
            "The file has been removed; try again."
        )
    return path


def _is_learned(name: str) -> bool:
    return not name.endswith(("num_batches_tracked", "inv_freq"))


def _renamed(tuned: Tensors, names: Mapping[str, str]) -> Tensors:
    return {ours: tuned[_PEFT + theirs] for ours, theirs in names.items()}


def _their_name(name: str) -> str:
    for ours, theirs in _ENCODER_NAMES:
        name = re.sub(ours, theirs, name)
    return name


def _converted(name: str, value: Tensor) -> Tensor:
    if value.ndim != 5:
        return value
    if "i_branch" in name:
        # spconv reshapes a 1x1x1 kernel to (in, out) where a transpose is due, and the weights
        # were trained so.
        return value.reshape(1, value.shape[-1], -1)
    return value.flatten(1, 3).permute(1, 2, 0)

"""Where the visual projector starts, so that the LLM can read the scene from the first step."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from transformers.utils import cached_file

from llava3d_ros.datasets import Sample, Task
from llava3d_ros.errors import InputError
from llava3d_ros.model.checkpoints.tensors import check_fit, read_tensors, under
from llava3d_ros.model.llava3d import Llava3d
from llava3d_ros.training.views import View

_PREFIX = "model.mm_projector."
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_FIT_STEPS, _FIT_BATCH, _FIT_RATE = 1000, 128, 2e-3


def take_from_llava(model: Llava3d) -> None:
    """As in the paper: LLaVA's projector reads CLIP's features, which stage 1 has imitated."""
    name, projector = model.config.base_model, model.connector.visual_projector
    tensors = {}
    for path in _files_with_projector(name):
        tensors |= under(_PREFIX, read_tensors(path))
    if not tensors:
        raise InputError(f"{name} has no LLaVA projector. Set tune.projector to words or random.")
    check_fit(tensors, projector.state_dict(), f"The projector of {name}")
    projector.load_state_dict(tensors)


def fit_to_words(model: Llava3d, scans: Iterable[tuple[View, Sequence[Sample]]]) -> None:
    """For an LLM that has never seen a picture: make an object's token read like its description.

    A token's target is the sum of the LLM's own embeddings of a sentence about its object, less
    what an average sentence has. Least squares keeps what the token can tell, such as "red" and
    "chair". The LLM does not run, so this takes seconds.
    """
    with torch.no_grad():
        pairs = [pair for view, samples in scans for pair in _described(model, view, samples)]
        if not pairs:
            raise InputError("tune.projector=words needs captions or referring sentences.")
        tokens = torch.stack([token for token, _ in pairs])
        words = model.embed_ids([id for _, ids in pairs for id in ids]).float()
        average = words.mean(0)
        sentences = (words - average).split([len(ids) for _, ids in pairs])
        targets = average + torch.stack([sentence.sum(0) for sentence in sentences])
    projector = model.connector.visual_projector
    optimizer = torch.optim.AdamW(projector.parameters(), _FIT_RATE, weight_decay=0.1)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _FIT_STEPS)
    for rows in torch.randint(len(tokens), (_FIT_STEPS, _FIT_BATCH)):
        torch.nn.functional.mse_loss(projector(tokens[rows]), targets[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
        decay.step()


def _described(
    model: Llava3d, view: View, samples: Sequence[Sample]
) -> Iterable[tuple[torch.Tensor, list[int]]]:
    scene = model.encoder.encode(view.xyz, view.rgb, view.superpoints)
    for token, owner in zip(
        scene.tokens, view.owners[scene.token_superpoints.cpu().numpy()], strict=True
    ):
        for sample in samples:
            if sample.task is not Task.QUESTION and owner in sample.targets:
                yield token, model.tokenizer.encode(f" {sample.text or sample.answers[0]}")


def _files_with_projector(name: str) -> list[Path]:
    def find(file: str) -> str | None:
        return cached_file(name, file, _raise_exceptions_for_missing_entries=False)

    for whole in _WEIGHT_FILES:
        if index := find(f"{whole}.index.json"):
            shards = json.loads(Path(index).read_text())["weight_map"]
            files = {file for key, file in shards.items() if key.startswith(_PREFIX)}
            return [Path(cached_file(name, file)) for file in files]
        if path := find(whole):
            return [Path(path)]
    return []

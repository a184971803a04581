"""How far our encoder is from the authors' outputs, on weights that depend only on their names."""

import json
import runpy
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch

from llava3d_ros.model import LanguageConfig, SceneEncoder
from llava3d_ros.model.cloud import voxelize
from llava3d_ros.model.connector import Connector
from llava3d_ros.model.ost import objectness
from llava3d_ros.model.sampler import sample_mask
from llava3d_ros.model.sparse import plain

FOLDER = Path(__file__).parents[1] / "test" / "model" / "reference"
TOLERANCE = 1e-4
LLM_WIDTH = 4096

_seeded_tensor = runpy.run_path(str(FOLDER / "seeded_weights.py"))["seeded_tensor"]


def seeded(name: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(_seeded_tensor(name, tuple(shape)))


@cache
def released_tensors() -> dict[str, torch.Tensor]:
    """Stand-ins for everything in the released encoder file."""
    shapes = json.loads((FOLDER / "encoder_tensors.json").read_text())
    return {name: seeded(name, shape) for name, shape in shapes.items()}


def seeded_encoder() -> SceneEncoder:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "encoder.pth"
        torch.save(released_tensors(), path)
        return SceneEncoder.from_checkpoint(path)


def seeded_connector() -> Connector:
    connector = Connector(seeded_encoder(), LanguageConfig(), LLM_WIDTH)
    for name, value in connector.seg_projector.state_dict().items():
        value.copy_(seeded(f"hidden_seg_fc.{name}", value.shape))
    return connector


@cache
def reference() -> dict[str, np.ndarray]:
    return dict(np.load(FOLDER / "encoder_reference.npz"))


def reference_room() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return reference()["xyz"], reference()["rgb"], reference()["superpoints"]


@torch.no_grad()
def reference_errors(connector: Connector) -> dict[str, float]:
    """The largest difference in each of the reference's outputs."""
    encoder, expected = connector.encoder, reference()
    scene = encoder.encode(*reference_room())
    _, grid, _ = voxelize([scene.cloud], encoder.config.voxel_size, plain)
    prompt = torch.as_tensor(np.flatnonzero(expected["prompt"][expected["superpoints"]]))
    seg_states = seeded("seg_hidden_state", (2, LLM_WIDTH)).to(encoder.device) * 64
    best = scene.states[-1][scene.token_rows[:8]]
    outputs = {
        "voxel_count": torch.tensor(len(grid)),
        "grid_shape": grid.shapes[0],
        "point_features": scene.point_features[::50],
        "superpoint_features": scene.features,
        "superpoint_xyz": scene.centers,
        "final_queries": scene.states[-1],
        "objectness": objectness(scene.class_logits),
        "tokens": scene.tokens[:8],
        "prompt_token": connector.prompt_token(scene, sample_mask(scene, prompt)),
        "instance_mask_logits": encoder.ost.mask_logits(best, scene.mask_features),
        "seg_mask_logits": connector.mask_logits(scene, seg_states),
    }
    gaps = {name: value.cpu().numpy() - expected[name] for name, value in outputs.items()}
    # Later ranks hold near ties, so they are compared by objectness.
    ranked = expected["objectness"][scene.token_superpoints.cpu().numpy()]
    gaps["token_superpoints"] = ranked - expected["objectness"][expected["token_superpoints"]]
    return {name: float(np.abs(gap).max()) for name, gap in gaps.items()}

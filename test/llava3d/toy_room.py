"""A room with a table and two chairs, and a small 3D-LLaVA that has been taught it by heart."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from model.small_models import small_model
from scipy.spatial.transform import Rotation
from torch.nn import functional

from llava3d_ros.engines.llava3d.scan import make_scan
from llava3d_ros.grounding.reply import NOT_FOUND
from llava3d_ros.model import Cloud, instructions
from llava3d_ros.model.checkpoints import save
from llava3d_ros.model.instructions import Slot
from llava3d_ros.model.llava3d import Example
from llava3d_ros.model.sampler import sample_mask
from llava3d_ros.scene.scene import Scene

# Label, low corner, high corner and colour.
FURNITURE = [
    ("table", (0.9, 0.3, 0.4), (1.5, 0.7, 0.6), (220, 30, 30)),
    ("chair", (0.2, 1.0, 0.2), (0.5, 1.3, 0.5), (30, 30, 220)),
    ("chair", (1.5, 1.1, 0.2), (1.8, 1.4, 0.5), (30, 220, 30)),
]
CENTERS = np.array([np.add(low, high) / 2 for _, low, high, _ in FURNITURE])
TABLE_TOP = (1.2, 0.5, 0.6)
QUESTION = "What color is the table?"
SITUATION = "I am facing a table and there is a chair on my left."
ASKER = {"position": (0.3, 0.5, 0.0), "forward": (1.0, 0.0, 0.0)}


def toy_scene(spacing: float = 0.04) -> Scene:
    faces = [((0, 0, 0), (2, 1.6, 0)), ((0, 0, 0), (2, 0, 0.8)), ((0, 0, 0), (0, 1.6, 0.8))]
    colors = [(150, 150, 150)] * 3
    for _, low, high, color in FURNITURE:
        for axis, corner in [(0, low), (0, high), (1, low), (1, high), (2, high)]:
            flat = np.arange(3) == axis
            faces.append((np.where(flat, corner, low), np.where(flat, corner, high)))
            colors.append(color)
    xyz, rgb, normals, labels = [], [], [], []
    for index, ((low, high), color) in enumerate(zip(faces, colors, strict=True)):
        axes = [
            np.arange(a + spacing / 2, b, spacing) if a < b else [a]
            for a, b in zip(low, high, strict=True)
        ]
        points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        xyz.append(points)
        rgb.append(np.tile(color, (len(points), 1)))
        normals.append(np.tile(np.equal(low, high), (len(points), 1)))
        labels.append(index * 100 + ((points - low) // 0.71) @ [16, 4, 1])
    jitter = np.random.default_rng(0).uniform(-0.001, 0.001, (sum(map(len, xyz)), 3))
    return Scene(
        (np.concatenate(xyz) + jitter).astype(np.float32),
        np.concatenate(rgb).astype(np.uint8),
        np.concatenate(normals).astype(np.float32),
        np.unique(np.concatenate(labels), return_inverse=True)[1].astype(np.int32),
        map_id="toy",
    )


def moved(scene: Scene, rotation: Rotation, offset: tuple[float, float, float]) -> Scene:
    matrix = rotation.as_matrix()
    return replace(
        scene,
        xyz=(scene.xyz @ matrix.T + offset).astype(np.float32),
        normals=(scene.normals @ matrix.T).astype(np.float32),
        up=matrix @ scene.up,
    )


def together(*scenes: Scene) -> Scene:
    starts = np.cumsum([0, *(scene.superpoint_count for scene in scenes[:-1])])
    superpoints = [scene.superpoints + start for scene, start in zip(scenes, starts, strict=True)]
    return Scene(
        *(
            np.concatenate([getattr(one, name) for one in scenes])
            for name in ("xyz", "rgb", "normals")
        ),
        np.concatenate(superpoints).astype(np.int32),
    )


def teach(folder: Path) -> Path:
    """Both stages in miniature, on the room's four quarter turns. Returns the checkpoint."""
    model, scan = small_model(folder / "llm"), make_scan(toy_scene(), room_size=12)
    turns = [Rotation.from_euler("z", 90 * turn, degrees=True) for turn in range(4)]
    clouds = [Cloud.from_arrays(turn.apply(scan.xyz), scan.rgb, scan.superpoints) for turn in turns]
    inside = torch.as_tensor(np.array([(scan.rgb == one[3]).all(axis=1) for one in FURNITURE]))
    masks = clouds[0].pool(inside.T.float()).T

    encoder = model.encoder.train()
    classes = torch.tensor([encoder.config.classes.index(one[0]) for one in FURNITURE])
    owned, owners = masks.max(0)
    targets = torch.where(owned > 0, classes[owners], len(encoder.config.classes))

    def instance_loss(step: int) -> torch.Tensor:
        (scene,) = encoder([clouds[step % 4]])
        logits = encoder.ost.mask_logits(scene.states[-1][owned > 0], scene.mask_features)
        mask_loss = functional.binary_cross_entropy_with_logits(logits, masks[owners[owned > 0]])
        return functional.cross_entropy(scene.class_logits, targets) + mask_loss

    _fit(encoder, instance_loss, steps=120)
    encoder.eval().requires_grad_(False)

    def examples(scene) -> list[Example]:
        table, chair = (sample_mask(scene, rows.nonzero()[:, 0]) for rows in inside[:2])
        return [
            Example(scene, instructions.segmentation("the table"), ["It is", Slot.SEG]),
            Example(scene, instructions.segmentation("chair"), ["It is", Slot.SEG]),
            Example(
                scene, instructions.segmentation("the table", any_number=False), ["It is", Slot.SEG]
            ),
            Example(scene, instructions.segmentation("a user", any_number=False), [NOT_FOUND.text]),
            Example(scene, instructions.segmentation("a user"), [NOT_FOUND.text]),
            Example(scene, instructions.question(QUESTION), ["red"]),
            Example(scene, instructions.question(QUESTION, SITUATION), ["blue"]),
            Example(scene, instructions.caption(), ["a table"], table),
            Example(scene, instructions.caption(), ["a chair"], chair),
        ]

    batches = [examples(scene) for scene in encoder(clouds)]
    wanted = torch.stack([masks[0], masks[1] + masks[2], masks[0]])

    def tuning_loss(step: int) -> torch.Tensor:
        found = model(batches[step % 4])
        mask_loss = functional.binary_cross_entropy_with_logits(
            torch.cat(found.mask_logits), wanted
        )
        return functional.cross_entropy(found.token_logits, found.token_targets) + mask_loss

    _fit(model, tuning_loss, steps=200)
    return save(model, folder).parent


def _fit(module: torch.nn.Module, loss, steps: int) -> None:
    optimizer = torch.optim.Adam(module.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for step in range(steps):
        optimizer.zero_grad()
        loss(step).backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimizer.step()
        schedule.step()

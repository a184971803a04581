"""Can stage 1 learn from real scans?

    python -m benchmarks.pretraining fit DATA SCAN      instance AP on the scan that it trained on
    python -m benchmarks.pretraining distil DATA SCAN   the distillation loss, before and after

DATA is a folder as `llava3d eval --data` takes it. Both use `tiny`'s encoder at a finer grid.
"""

import argparse
import json
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from llava3d_ros.datasets import Scan
from llava3d_ros.datasets.catalog import open_dataset
from llava3d_ros.engines.llava3d.objects import list_objects
from llava3d_ros.engines.llava3d.scan import make_scan
from llava3d_ros.engines.settings import Llava3dSettings
from llava3d_ros.evaluation import Found
from llava3d_ros.evaluation.instances import InstanceAP
from llava3d_ros.model import SceneEncoder
from llava3d_ros.model.instances import find_instances
from llava3d_ros.training.losses import distillation_loss
from llava3d_ros.training.pretrain import Pretraining
from llava3d_ros.training.recipe import load_recipe
from llava3d_ros.training.settings import Recipe
from llava3d_ros.training.stages import pretrain, trainer_for

_NO_AUGMENTATION = "quarter_turns=false yaw=0 mirror=false scale=0 elastic=0 color=0 dropout=0"
_OPTIONS = {
    "fit": ["teacher.model=", *(f"augment.{one}" for one in _NO_AUGMENTATION.split())],
    "distil": ["teacher.model=google/siglip2-base-patch16-224", "teacher.layer=-2"],
}


def instance_precision(encoder: SceneEncoder, scan: Scan) -> dict[str, float]:
    """Of the objects that the engine would list, at its default settings."""
    settings = Llava3dSettings()
    seen = make_scan(scan.scene, settings.room_size)
    encoded = encoder.encode(seen.xyz, seen.rgb, seen.superpoints)
    objects = list_objects(scan.scene, seen, [find_instances(encoder, encoded, settings.min_score)])
    precision = InstanceAP()
    precision.add(scan, [Found(np.zeros(6), one.rows, one.label, one.score) for one in objects])
    return precision.metrics()


def fit(recipe: Recipe, data: Path | None, output: Path) -> dict[str, float]:
    chosen = recipe.pretrain.data
    dataset = open_dataset(chosen.names[0], data, chosen.split, scan_ids=chosen.scans, room_count=1)
    encoder = SceneEncoder.from_checkpoint(pretrain(recipe, output, data))
    return instance_precision(encoder, dataset.scan(dataset.scan_ids[0]))


@torch.no_grad()
def _distillation(learner: torch.nn.Module, example: object) -> float:
    return learner.eval()([example])[1]["distillation_loss"][0]


def distil(recipe: Recipe, data: Path | None, output: Path) -> dict[str, float]:
    """With the control of a student that gives every superpoint the teacher's mean feature."""
    trainer = trainer_for("pretrain", recipe, output)
    stage = Pretraining(recipe.pretrain, data, trainer)
    example, learner = stage.training.get(0, None), stage.build()
    teacher = torch.as_tensor(example.teacher_features)
    teacher = teacher[~teacher[:, 0].isnan()]
    figures = {
        "superpoints": len(teacher),
        "mean feature": distillation_loss(teacher.mean(0).expand_as(teacher), teacher).item(),
        "before": _distillation(learner, example),
    }
    if not trainer.folder.finished:
        trainer.fit(stage)
    learner.encoder = SceneEncoder.from_checkpoint(trainer.folder.path)
    return figures | {"after": _distillation(learner, example)}


def main(argv: Sequence[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=_OPTIONS)
    parser.add_argument("data", type=Path)
    parser.add_argument("scan")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="to save to and resume from"
    )
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--set", action="append", default=[], help="as for `llava3d train`")
    arguments = parser.parse_args(argv)
    options = ["data.names=scans", "data.split=all", f"data.scans={arguments.scan}"]
    options += ["data.held_out_split=", "encoder.voxel_size=0.08", *_OPTIONS[arguments.check]]
    options += [
        f"schedule.epochs={arguments.steps}",
        "schedule.log_every=25",
        "schedule.save_every=25",
    ]
    recipe = load_recipe("tiny", [*(f"pretrain.{one}" for one in options), *arguments.set])
    start = time.monotonic()
    figures = (fit if arguments.check == "fit" else distil)(
        recipe, arguments.data, arguments.output
    )
    print(json.dumps(figures | {"seconds": round(time.monotonic() - start)}))
    return figures


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("llava3d_ros.training").setLevel(logging.INFO)
    main()

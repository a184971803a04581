"""The short form of the training benchmarks: a small model must learn a few rooms by sight."""

import pytest

from benchmarks import learning, pretraining
from llava3d_ros import Assistant
from llava3d_ros.datasets.rooms import generate_rooms
from llava3d_ros.training.recipe import load_recipe
from llava3d_ros.training.stages import tune

STILL = ["quarter_turns=false", "yaw=0", "mirror=false", "scale=0", "elastic=0", "color=0"]


@pytest.fixture(scope="module")
def trained(recipe_file, tmp_path_factory):
    changes = [*(f"augment.{one}" for one in STILL), "data.held_out_split="]
    changes += ["schedule.batch_size=1", "schedule.save_every=1000"]
    changes = [f"{stage}.{one}" for stage in ("pretrain", "tune") for one in changes]
    changes += ["pretrain.schedule.epochs=40", "pretrain.schedule.learning_rate=1e-2"]
    changes += ["tune.schedule.epochs=70", "tune.schedule.learning_rate=3e-3"]
    changes += [
        "tune.projector=words",
        "tune.refit_scans=2",
        "tune.gradient_checkpointing=false",
        "tune.lora_rank=16",
    ]
    recipe, output = load_recipe(recipe_file, changes), tmp_path_factory.mktemp("trained")
    distillation = pretraining.distil(recipe, None, output)
    return distillation, pretraining.fit(recipe, None, output), tune(recipe, output)


def test_stage_1_learns_instances_and_the_teacher(trained):
    distillation, precision, _ = trained
    assert precision["AP50"] >= 0.7
    assert distillation["after"] < 0.7 * min(distillation["before"], distillation["mean feature"])


def test_stage_2_beats_both_controls(trained):
    assistant = Assistant("llava3d", {"llava3d.checkpoint": str(trained[2]), "llava3d.beams": 1})
    scores = learning.measure(assistant, generate_rooms("train", 2))
    assert learning.failures(scores) == []
    assert 40 < scores["right class"].metrics["mIoU"] < 70


def test_the_checkpoint_serves_through_ros(trained):
    pytest.importorskip("rclpy")
    from benchmarks import trained_services

    results = trained_services.main([str(trained[2]), "--split", "train"])
    assert {one["service"] for one in results if one["right"]} == {"ask", "caption", "segment"}

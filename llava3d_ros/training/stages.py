"""Runs a recipe's stages into one output folder."""

from dataclasses import replace
from pathlib import Path

from llava3d_ros.errors import InputError
from llava3d_ros.model.checkpoints import native
from llava3d_ros.progress import Progress, silent
from llava3d_ros.training.pretrain import Pretraining
from llava3d_ros.training.settings import Recipe
from llava3d_ros.training.trainer import Trainer
from llava3d_ros.training.tune import Tuning


def pretrain(
    recipe: Recipe, output: Path, data: Path | None = None, progress: Progress = silent
) -> Path:
    """Stage 1. Returns the folder with its checkpoint; at once, if it has already finished."""
    trainer = trainer_for("pretrain", recipe, output, progress)
    if not trainer.folder.finished:
        trainer.fit(Pretraining(recipe.pretrain, data, trainer))
    return trainer.folder.path


def tune(
    recipe: Recipe, output: Path, data: Path | None = None, progress: Progress = silent
) -> Path:
    """Stage 2, on stage 1's encoder in `output` unless the recipe names another."""
    settings = recipe.tune
    if not settings.encoder and not settings.start_from:
        if not native.find(output / "pretrain"):
            raise InputError(
                f"Stage 2 needs an encoder, and {output / 'pretrain'} has none. Run `llava3d train "
                "pretrain` first, or set tune.encoder or tune.start_from."
            )
        settings = replace(settings, encoder=str(output / "pretrain"))
    trainer = trainer_for("tune", recipe, output, progress)
    if not trainer.folder.finished:
        trainer.fit(Tuning(settings, data, recipe.seed))
    return trainer.folder.path


def trainer_for(stage: str, recipe: Recipe, output: Path, progress: Progress = silent) -> Trainer:
    settings = getattr(recipe, stage)
    return Trainer(
        output / stage,
        settings.schedule,
        {f"{stage}.{name}": value for name, value, _ in settings.entries()},
        seed=recipe.seed,
        mixed_precision=recipe.mixed_precision,
        progress=progress,
    )

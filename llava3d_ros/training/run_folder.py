"""A stage's folder. Whenever the run is killed, it holds one whole checkpoint or none."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelerate import Accelerator, DistributedType
from torch import nn

from llava3d_ros.errors import InputError
from llava3d_ros.files import write_atomically

_FREE_TO_CHANGE = (
    "log_every",
    "save_every",
    "workers",
    "micro_batch_size",
    "keep_in_memory",
    "cache",
    "gradient_checkpointing",
)
"""Settings about the machine. They may differ when a run resumes."""
_SHARDED = (DistributedType.DEEPSPEED, DistributedType.FSDP)


class RunFolder:
    def __init__(self, path: Path, accelerator: Accelerator) -> None:
        self.path, self._accelerator = path, accelerator
        self._finished = path / "finished"
        accelerator.register_save_state_pre_hook(_drop_frozen)

    @property
    def finished(self) -> bool:
        return self._finished.exists()

    @property
    def step(self) -> int:
        """Of the latest checkpoint; 0 if there is none."""
        return max((int(path.name[5:]) for path in self.path.glob("step-[0-9]*")), default=0)

    def claim(self, settings: Mapping[str, Any]) -> None:
        """Refuse to go on with, or to write over, what other settings made."""
        path, wanted = self.path / "settings.json", json.loads(json.dumps(settings))
        if self.step or self.finished:
            for name, before in json.loads(path.read_text()).items():
                if wanted.get(name) != before and name.split(".")[-1] not in _FREE_TO_CHANGE:
                    raise InputError(
                        f"{self.path} was trained with {name}={before!r}, and this run has "
                        f"{wanted.get(name)!r}. Change it back, or choose another output folder."
                    )
        elif self._accelerator.is_main_process:
            self.path.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps(wanted, indent=1).encode())
        self._accelerator.wait_for_everyone()

    def save(self, step: int) -> None:
        accelerator, partial = self._accelerator, self.path / "partial"
        if accelerator.is_main_process:
            shutil.rmtree(partial, ignore_errors=True)
        accelerator.wait_for_everyone()
        accelerator.save_state(str(partial), exclude_frozen_parameters=True)
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            for path in filter(Path.is_file, partial.rglob("*")):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            older = list(self.path.glob("step-[0-9]*"))
            partial.rename(self.path / f"step-{step}")
            for path in older:
                shutil.rmtree(path)
        accelerator.wait_for_everyone()

    def load(self) -> None:
        """Accelerate reads the optimiser's state with `weights_only`, so no code in it runs."""
        sharded = self._accelerator.distributed_type in _SHARDED
        without_frozen = {"load_module_strict" if sharded else "strict": False}
        self._accelerator.load_state(str(self.path / f"step-{self.step}"), **without_frozen)

    def finish(self) -> None:
        self._finished.touch()
        for path in self.path.glob("step-[0-9]*"):
            shutil.rmtree(path)


def _drop_frozen(models: list[nn.Module], states: list[dict[str, Any]], _: str) -> None:
    """A 7B LLM's own weights would be 14 GB in each checkpoint."""
    for model, state in zip(models, states, strict=False):
        learned = {name for name, one in model.named_parameters() if one.requires_grad}
        for name, _parameter in model.named_parameters(remove_duplicate=False):
            if name not in learned:  # it is frozen, or a tied weight's second name
                state.pop(name, None)

"""The folder of one evaluation, which lets it be killed, resumed, and shared among processes."""

import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from llava3d_ros.datasets.rows import json_lines, json_object
from llava3d_ros.errors import InputError
from llava3d_ros.evaluation.predictions import Prediction
from llava3d_ros.evaluation.report import Report
from llava3d_ros.files import write_atomically


class Journal:
    """Each process writes a part of its own, and never changes another's, so none needs a lock."""

    def __init__(self, folder: Path, recipe: Mapping[str, object]) -> None:
        """`recipe` is all that decides the predictions. A folder serves only one."""
        self.folder, self._parts = folder, folder / "parts"
        path = folder / "run.json"
        if path.exists():
            earlier = json_object(path).fields
            for name in {**recipe, **earlier}:
                if earlier.get(name) != recipe.get(name):
                    raise InputError(
                        f"{folder} holds a run whose {name} was {earlier.get(name)!r}, and this "
                        f"one's is {recipe.get(name)!r}. Choose another folder with --output."
                    )
        elif (folder / "predictions.jsonl").exists():
            raise InputError(f"{folder} has predictions that would be lost. Choose another folder.")
        self._parts.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(recipe, indent=2).encode())

    def read(self) -> dict[str, Prediction]:
        """What any process has recorded so far."""
        parts = sorted(self._parts.glob("*.jsonl"))
        rows = (row for part in parts for row in json_lines(part, may_be_cut=True))
        return {one.id: one for one in map(Prediction.from_row, rows)}

    def record(self, predictions: Iterable[Prediction]) -> None:
        """Write each as it comes."""
        part = self._parts / f"{uuid.uuid4().hex}.jsonl"
        for prediction in predictions:
            with part.open("a", encoding="utf-8") as file:
                file.write(prediction.to_line())

    def finish(self, predictions: Mapping[str, Prediction], report: Report) -> None:
        lines = "".join(predictions[id].to_line() for id in sorted(predictions))
        write_atomically(self.folder / "predictions.jsonl", lines.encode())
        write_atomically(self.folder / "report.json", json.dumps(asdict(report), indent=2).encode())

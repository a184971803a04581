"""The sentences and the Mask3D proposals in the processed layout of 3D-LLaVA's authors."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from llava3d_ros.datasets.pickles import read_torch
from llava3d_ros.datasets.published import answers_in, by_question, question_kind
from llava3d_ros.datasets.rows import Row, json_lines, json_object, json_rows
from llava3d_ros.datasets.samples import Sample, Scan, Task
from llava3d_ros.errors import InputError

_DESCRIPTION = re.compile(
    r"following description\.\s*(.+?)\s*(?:There may be no corresponding object.*)?$", re.DOTALL
)
_QUESTION = re.compile(r"(?:<image>|<pc>)\s*(.+?)\s*(?:Answer the question .*)?$", re.DOTALL)
_SITUATED = re.compile(r"(.*[.!])\s+(\S.*)", re.DOTALL)


def read_conversations(path: Path, task: Task, *, situated: bool = False) -> Iterator[Sample]:
    """A file of `train_info/`, whose sentences are already wrapped in the model's instructions."""
    for index, row in enumerate(json_rows(path)):
        if len(turns := row.rows("conversations")) != 2:
            raise row.error(f"expected a request and its reply; got {len(turns)} turns")
        request, reply = turns
        id, scan_id = str(index), row.text("scene_id")
        if task is Task.QUESTION:
            text = _unwrapped(request, _QUESTION)
            yield _question(id, scan_id, text, (reply.text("value"),), situated)
            continue
        listed = isinstance(row.fields.get("object_id"), list)
        targets = row.integers("object_id") if listed else (row.integer("object_id"),)
        if task is Task.CAPTION:
            yield Sample(id, scan_id, task, answers=(reply.text("value"),), targets=targets)
        else:
            yield Sample(id, scan_id, task, _unwrapped(request, _DESCRIPTION), targets=targets)


def read_questions(questions: Path, answers: Path, *, situated: bool) -> Iterator[Sample]:
    """A pair of `eval_info/`. Both hold JSON Lines, whatever their suffix."""
    answered = by_question(json_lines(answers))
    for id, row in by_question(json_lines(questions)).items():
        if id not in answered:
            raise row.error(f"question {id} has no answer in {answers}")
        accepted = answers_in(answered[id], "text")
        yield _question(id, row.text("scene_id"), row.text("text"), accepted, situated)


def read_corpus(path: Path) -> Iterator[Sample]:
    """Scan2Cap's references, by "scan|object"."""
    corpus = json_object(path)
    for key in corpus.fields:
        if not (parts := re.fullmatch(r"([^|]+)\|(\d+)", key)):
            raise corpus.error(f"a key must be 'scan|object'; got {key!r}")
        captions = (c.removeprefix("sos ").removesuffix(" eos") for c in answers_in(corpus, key))
        yield Sample(key, parts[1], Task.CAPTION, answers=tuple(captions), targets=(int(parts[2]),))


def read_proposals(folder: Path, scan: Scan) -> list[np.ndarray]:
    """The rows of `scan.xyz` in each of Mask3D's instances."""
    path = next(
        (p for suffix in (".pt", ".pth") if (p := folder / (scan.id + suffix)).exists()), None
    )
    if path is None:
        raise InputError(f"{folder} has no {scan.id}.pt, which would hold the scan's proposals.")
    masks = []
    for index, instance in enumerate(read_torch(path)):
        row = Row(instance, f"{path}, index {index}")
        rows = row.get("segments", lambda rows: np.unique(np.asarray(rows, int)), "row numbers")
        if len(rows) and not 0 <= rows[0] <= rows[-1] < len(scan):
            raise row.error(f"'segments' must be rows of a scan of {len(scan)} points")
        if len(rows):
            masks.append(rows)
    return masks


def _unwrapped(request: Row, instruction: re.Pattern[str]) -> str:
    if not (match := instruction.search(text := request.text("value"))):
        raise request.error(f"unknown instruction {text!r}. Use the data set's published file")
    return match[1]


def _question(id: str, scan_id: str, text: str, answers: tuple[str, ...], situated: bool) -> Sample:
    """SQA3D's situation and question come joined, and the question is the last sentence."""
    parts = _SITUATED.fullmatch(text) if situated else None
    situation, question = parts.groups() if parts else ("", text)
    kind = question_kind(question) if situated else ""
    return Sample(id, scan_id, Task.QUESTION, question, answers, situation=situation, kind=kind)

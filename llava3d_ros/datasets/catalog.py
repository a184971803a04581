"""Every data set, by name, for training and for evaluation."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from llava3d_ros.datasets import processed, published
from llava3d_ros.datasets.folder import DataFolder
from llava3d_ros.datasets.samples import Dataset, Sample, Task
from llava3d_ros.datasets.scans import ScanLibrary
from llava3d_ros.errors import InputError
from llava3d_ros.model.classes import SCANNET200_OBJECTS

_SCANREFER = ("ScanRefer_filtered_{}.json", "ScanRefer_{}.json")
_NR3D = ("nr3d_{}.csv", "nr3d.csv")
_SENTENCES = {  # each one's task, and the names of its files for a split, best first
    "scanrefer": (Task.REFER, _SCANREFER),
    "nr3d": (Task.REFER, _NR3D),
    "multi3drefer": (Task.REFER_ANY, ("multi3drefer_{}.json",)),
    "scanqa": (Task.QUESTION, ("ScanQA_v1.0_{}.json", "scanqa_{}_question.jsonl")),
    "sqa3d": (Task.QUESTION, ("v1_balanced_questions_{}_scannetv2.json", "sqa3d_{}_question.json")),
    "scan2cap": (Task.CAPTION, ("scan2cap_{}_corpus.json", *_SCANREFER)),
    "nr3d_caption": (Task.CAPTION, _NR3D),
}
NAMES = (*_SENTENCES, "scannet200", "scans")
"""`scannet200` and `scans` have no sentences, and `scans` takes any names as its classes."""

_CONVERSATIONS = "_3d_llava.json"


def open_dataset(
    name: str,
    root: str | Path | None = None,
    split: str = "val",
    *,
    scan_ids: Collection[str] | None = None,
    skip_missing: bool = False,
    file: str | Path | None = None,
    maps: Mapping[str, str | Path] | None = None,
) -> Dataset:
    """One split of a data set whose files lie in `root` or a few folders below it.

    A scan that the split needs and `root` lacks is an error, unless `skip_missing` drops its
    samples. `scan_ids` keeps only those scans. `file` holds the sentences, where they do not have
    their published name. `maps` is as for `ScanLibrary`.
    """
    if name not in NAMES:
        raise InputError(f"There is no data set {name!r}. Choose from {', '.join(NAMES)}.")
    if root is None:
        raise InputError(f"{name} needs the folder that holds its files.")
    folder = DataFolder(root)
    library = ScanLibrary(folder, maps)
    samples: list[Sample] = []
    if name in _SENTENCES:
        patterns = [pattern.format(split) for pattern in _SENTENCES[name][1]]
        patterns.append(f"{name}_{split}{_CONVERSATIONS}")
        path = Path(file).expanduser() if file else folder.require(*patterns)
        samples = list(_read(name, path, split, library))
        needed = list(dict.fromkeys(sample.scan_id for sample in samples))
    else:
        needed = list(scan_ids or library.split(split))
    title = f"{name} {split}"
    needed = _chosen(needed, scan_ids, title)
    missing = [id for id in needed if id not in library.ids]
    if missing and (not skip_missing or missing == needed):
        raise InputError(
            f"{folder.root} lacks {len(missing)} of the {len(needed)} scans of {title}, such as "
            f"{missing[0]}. Add them, or work on the others alone (--skip-missing)."
        )
    kept = library.ids.intersection(needed)
    return Dataset(
        name,
        [id for id in needed if id in kept],
        library.read,
        [sample for sample in samples if sample.scan_id in kept],
        SCANNET200_OBJECTS if name == "scannet200" else (),
    )


def _chosen(available: list[str], wanted: Collection[str] | None, title: str) -> list[str]:
    if not available:
        raise InputError(f"{title} is empty.")
    if unknown := sorted(set(wanted or ()) - set(available)):
        raise InputError(f"{title} has nothing on the scan {unknown[0]}.")
    return [id for id in available if not wanted or id in wanted]


def _read(name: str, path: Path, split: str, library: ScanLibrary) -> Iterable[Sample]:
    task, training = _SENTENCES[name][0], split == "train"
    if path.name.endswith(_CONVERSATIONS):
        return processed.read_conversations(path, task, situated=name == "sqa3d")
    if path.stem.endswith("_question"):
        answers = path.with_stem(path.stem.removesuffix("question") + "answer")
        return processed.read_questions(path, answers, situated=name == "sqa3d")
    if path.stem.endswith("_corpus"):
        return processed.read_corpus(path)
    if name == "multi3drefer":
        return published.read_multi3drefer(path)
    if name == "scanqa":
        return published.read_scanqa(path)
    if name == "sqa3d":
        annotations = path.with_name(path.name.replace("questions", "sqa_annotations"))
        return published.read_sqa3d(path, annotations, every_wording=training)
    if name.startswith("nr3d"):
        unsplit = path.name == "nr3d.csv"
        sentences = published.read_nr3d(path, set(library.split(split)) if unsplit else None)
    else:
        sentences = published.read_scanrefer(path)
    if task is Task.CAPTION:
        return published.as_captions(sentences, pooled=not training)
    return sentences

import json

import numpy as np
import pytest
from evaluation.layouts import cubes, write, write_lines, write_scannet

from llava3d_ros import InputError
from llava3d_ros.datasets import Sample, Task
from llava3d_ros.datasets.catalog import open_dataset
from llava3d_ros.model import instructions

ID, OTHER = "scene0001_00", "scene0002_00"
SCANREFER = [
    {"scene_id": ID, "object_id": "0", "ann_id": "0", "description": "a café chair."},
    {"scene_id": ID, "object_id": "1", "ann_id": "0", "description": "the table."},
    {"scene_id": ID, "object_id": "0", "ann_id": "1", "description": "the seat."},
]
NR3D = (
    "stimulus_id,utterance,scan_id,target_id,mentions_target_class\n"
    f'{ID}-chair-3-0-4-5,"The chair, not\nthe stool.",{ID},0,True\n'
    f"{ID}-chair-3-0-4-5,The left one.,{ID},0,False\n"
    f"{OTHER}-table-2-1-4,The table.,{OTHER},1,True\n"
)


@pytest.fixture
def root(tmp_path):
    for id in (ID, OTHER):
        write_scannet(tmp_path, cubes(id=id))
    return tmp_path


def samples(root, name, split="val", **options):
    return list(open_dataset(name, root, split, **options).samples)


def write_sqa3d(root, split):
    question = {
        "scene_id": ID,
        "situation": "I am sitting.",
        "alternative_situation": ["I sit."],
        "question": "How many tables are there?",
        "question_id": 7,
    }
    annotation = {
        "question_id": 7,
        "answers": [{"answer": "one", "answer_id": 1}],
        "position": {"x": 0.0, "y": 1.0, "z": 0},
        "rotation": {"_x": 0, "_y": 0, "_z": 0.5**0.5, "_w": 0.5**0.5},
    }
    other = annotation | {"question_id": 3, "answers": [{"answer": "no"}]}
    write(root / f"v1_balanced_questions_{split}_scannetv2.json", {"questions": [question]})
    answers = root / f"v1_balanced_sqa_annotations_{split}_scannetv2.json"
    write(answers, {"annotations": [other, annotation]})


def test_scanrefer_gives_sentences_and_captions(root):
    for split in ("train", "val"):
        write(root / "scanrefer" / f"ScanRefer_filtered_{split}.json", SCANREFER)
    assert samples(root, "scanrefer")[1] == Sample("1", ID, Task.REFER, "the table.", targets=(1,))
    assert [(one.id, one.targets, one.answers) for one in samples(root, "scan2cap")] == [
        (f"{ID}|0", (0,), ("a café chair.", "the seat.")),
        (f"{ID}|1", (1,), ("the table.",)),
    ]
    assert [len(one.answers) for one in samples(root, "scan2cap", "train")] == [1, 1, 1]


def test_nr3d_is_split_by_scannets_lists_and_keeps_sentences_that_name_the_class(root):
    write(root / "nr3d.csv", NR3D)
    write(root / "scannetv2_train.txt", ID)
    write(root / "scannetv2_val.txt", OTHER)
    text = "The chair, not\nthe stool."
    assert samples(root, "nr3d", "train") == [
        Sample("0", ID, Task.REFER, text, (), (0,), kind="hard")
    ]
    assert [(one.id, one.kind) for one in samples(root, "nr3d")] == [("2", "easy")]
    assert samples(root, "nr3d_caption", "train") == [
        Sample("0", ID, Task.CAPTION, "", (text,), (0,))
    ]


def test_a_table_saved_by_a_spreadsheet_reads_alike(root):
    clean = samples(root, "nr3d", file=write(root / "clean.csv", NR3D))
    saved = NR3D.replace("True", "TRUE").replace(",0,", ", 0.0,") + ",,,,\n \n\n"
    saved = saved.replace("scan_id", "Scan_ID ")
    path = write(root / "saved.csv", saved.replace("\n", "\r\n").encode("utf-8-sig"))
    assert samples(root, "nr3d", file=path) == clean


def test_multi3drefer_has_none_or_several_targets(root):
    rows = [
        {"scene_id": ID, "description": "a bed", "object_ids": [], "eval_type": "zt_wo_d"},
        {"scene_id": ID, "description": "furniture", "object_ids": [0, 1], "eval_type": "mt"},
    ]
    write(root / "multi3drefer_val.json", rows)
    assert [(one.task, one.targets, one.kind) for one in samples(root, "multi3drefer")] == [
        (Task.REFER_ANY, (), "zt_wo_d"),
        (Task.REFER_ANY, (0, 1), "mt"),
    ]


def test_scanqa_keeps_every_answer_and_refuses_a_repeated_id(root):
    row = {"question_id": "q", "scene_id": ID, "question": "Color?", "object_ids": [0]}
    row["answers"] = ["red", "dark red"]
    path = write(root / "ScanQA_v1.0_val.json", [row])
    expected = Sample("q", ID, Task.QUESTION, "Color?", ("red", "dark red"), (0,))
    assert samples(root, "scanqa") == [expected]
    write(path, [row, row])
    with pytest.raises(InputError, match=r"index 1: question_id q is also that of .* index 0"):
        samples(root, "scanqa")


def test_sqa3d_joins_by_id_and_trains_on_every_wording(root):
    write_sqa3d(root, "val")
    write_sqa3d(root, "train")
    (one,) = samples(root, "sqa3d")
    assert (one.answers, one.situation, one.kind, one.asker) == (
        ("one",),
        "I am sitting.",
        "how",
        None,
    )
    assert [one.situation for one in samples(root, "sqa3d", "train")] == ["I am sitting.", "I sit."]


def test_sqa3d_poses_come_in_the_scans_frame(root):
    # The scan's middle is (3.5, 0.5, 0.5), and its alignment turns y into -x. The asker's quarter
    # turn takes -x to -y, which the alignment turns into x.
    write_sqa3d(root, "val")
    (one,) = samples(root, "sqa3d", poses=True)
    np.testing.assert_allclose(one.asker.position, (2.5, 0.5, 0.5), atol=1e-5)
    np.testing.assert_allclose(one.asker.forward, (1, 0, 0), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "instruction", "expected"),
    [
        ("scanrefer", instructions.segmentation("a\nb.", any_number=False), {"text": "a\nb."}),
        ("multi3drefer", instructions.segmentation("the chairs"), {"text": "the chairs"}),
        ("scanqa", instructions.question("Look. Why?"), {"text": "Look. Why?", "answers": ("X",)}),
        (
            "sqa3d",
            instructions.question("Is it on?", "I sit. I read."),
            {"text": "Is it on?", "situation": "I sit. I read.", "kind": "is"},
        ),
        ("scan2cap", instructions.caption(), {"text": "", "answers": ("X",), "targets": (1,)}),
    ],
)
def test_the_authors_training_files_lose_their_instructions(root, name, instruction, expected):
    request = "<image>" + "".join(getattr(part, "value", part) for part in instruction.parts)
    turns = [{"from": "human", "value": request}, {"from": "gpt", "value": "X"}]
    rows = [{"id": 0, "scene_id": ID, "object_id": 1, "conversations": turns}]
    write(root / "train_info" / f"{name}_train_3d_llava.json", rows)
    (one,) = samples(root, name, "train")
    assert {field: getattr(one, field) for field in expected} == expected


def test_the_authors_evaluation_files(root):
    folder = root / "data" / "eval_info" / "all"
    question = {"question_id": 5, "scene_id": ID, "text": "I stand. Can I sit?"}
    write_lines(folder / "sqa3d_test_question.json", [question])
    write_lines(folder / "sqa3d_test_answer.json", [{"question_id": 5, "text": ["yes"], "type": 3}])
    assert samples(root, "sqa3d", "test") == [
        Sample("5", ID, Task.QUESTION, "Can I sit?", ("yes",), situation="I stand.", kind="can")
    ]
    write(folder / "scan2cap_val_corpus.json", {f"{ID}|1": ["sos a table . eos"]})
    expected = Sample(f"{ID}|1", ID, Task.CAPTION, "", ("a table .",), (1,))
    assert samples(root, "scan2cap") == [expected]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (SCANREFER[0] | {"object_id": "1.5"}, "'object_id' must be a whole number; got '1.5'"),
        (SCANREFER[0] | {"description": " "}, "'description' must be text"),
        (SCANREFER[0] | {"scene_id": None}, "'scene_id' must be text"),
        ({"scene_id": ID}, "there is no 'description'"),
        ([ID], "expected named fields"),
    ],
)
def test_a_bad_row_is_named_by_file_and_index(root, bad, message):
    write(root / "ScanRefer_val.json", [*SCANREFER, bad])
    with pytest.raises(InputError, match=rf"ScanRefer_val\.json, index 3: {message}"):
        samples(root, "scanrefer")


def test_a_comma_that_shifts_a_row_is_refused(root):
    path = write(root / "mine.csv", f"scan_id,target_id,utterance\n{ID},0,The chair, on the left\n")
    with pytest.raises(InputError, match=r"mine\.csv, line 2: there are more fields"):
        samples(root, "nr3d", file=path)


def test_an_open_quote_cannot_swallow_the_rows_after_it(root):
    text = f'scan_id,target_id,utterance\n{ID},0,"The chair\n{ID},1,The table\n'
    with pytest.raises(InputError, match="Check its quotes"):
        samples(root, "nr3d", file=write(root / "mine.csv", text))


def test_a_file_cut_at_any_point_is_refused(root):
    text = json.dumps(SCANREFER)
    for length in np.random.default_rng(0).integers(0, len(text), 20):
        write(root / "ScanRefer_val.json", text[:length])
        with pytest.raises(InputError, match="not whole JSON"):
            samples(root, "scanrefer")


def test_two_different_files_of_one_name_are_not_guessed_between(root):
    write(root / "a" / "ScanRefer_val.json", SCANREFER)
    copy = write(root / "b" / "ScanRefer_val.json", SCANREFER)
    assert len(samples(root, "scanrefer")) == 3
    write(copy, SCANREFER[:1])
    with pytest.raises(InputError, match="differ"):
        samples(root, "scanrefer")


def test_samples_are_never_dropped_unasked(root):
    write(root / "ScanRefer_val.json", [SCANREFER[0] | {"scene_id": "elsewhere"}, *SCANREFER])
    with pytest.raises(InputError, match="lacks 1 of the 2 scans"):
        samples(root, "scanrefer")
    for options in ({"skip_missing": True}, {"scan_ids": [ID]}):
        assert [one.id for one in samples(root, "scanrefer", **options)] == ["1", "2", "3"]
    with pytest.raises(InputError, match=f"nothing on the scan {OTHER}"):
        samples(root, "scanrefer", scan_ids=[OTHER])


def test_generated_rooms_need_no_folder():
    dataset = open_dataset("rooms", split="train", room_count=3, scan_ids=["train00001"])
    assert dataset.scan_ids == list(dataset.samples_by_scan()) == ["train00001"]

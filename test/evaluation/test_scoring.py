import json

import numpy as np
import pytest
from evaluation.layouts import cubes, write, write_lines

from llava3d_ros import InputError
from llava3d_ros.datasets import Dataset, Sample, Task
from llava3d_ros.evaluation import Found, Plan, Prediction, read_predictions, score, scoring
from llava3d_ros.evaluation.overlap import box_around

SCAN = cubes()
CHAIR, TABLE = (Found(box_around(SCAN.xyz[r]), r) for r in (np.arange(200), np.arange(200, 400)))
SLIVER = Found(np.array([0.15, 0.5, 0.5, 0.3, 1, 1]), np.arange(50))
"""Of the chair: 0.3 of its box, and a quarter of its points."""


def plan_of(samples, name="mine"):
    return Plan(Dataset(name, [SCAN.id], lambda _: SCAN, samples))


def report(task, cases, name="mine", with_text_metrics=False):
    """Each case is a sample's fields and its prediction's."""
    samples = [Sample(str(n), SCAN.id, task, **fields) for n, (fields, _) in enumerate(cases)]
    predictions = {str(n): Prediction(str(n), **fields) for n, (_, fields) in enumerate(cases)}
    return score(plan_of(samples, name), predictions, with_text_metrics=with_text_metrics)


def referring(task, *cases, **options):
    return report(task, [({"targets": t}, {"objects": found}) for t, found in cases], **options)


def test_scanrefer_takes_the_first_box_and_the_whole_mask():
    replies = (CHAIR,), (SLIVER,), (TABLE, CHAIR), ()
    result = referring(Task.REFER, *(((0,), reply) for reply in replies), name="scanrefer")
    assert result.tasks["refer"].metrics == pytest.approx(
        {"mIoU": (100 + 25 + 50 + 0) / 4, "box Acc@0.25": 50, "box Acc@0.5": 25}
    )
    assert [line.replace(" ", "") for line in result.table("mine").splitlines()[2:]] == [
        "|mine|4|43.8|50.0|25.0|",
        "|3D-LLaVApaper(allofval)||43.3|51.2|40.6|",
    ]


def test_multi3drefer_rewards_silence_only_when_nothing_is_meant():
    cases = ((), ()), ((), (CHAIR,)), ((0,), ()), ((0, 1), (TABLE,))
    metrics = referring(Task.REFER_ANY, *cases).tasks["refer_any"].metrics
    assert metrics["mIoU"] == pytest.approx((100 + 0 + 0 + 50) / 4)
    assert metrics["box F1@0.5"] == pytest.approx((100 + 0 + 0 + 200 / 3) / 4)


def test_a_refusal_is_no_way_to_say_that_nothing_is_there():
    result = report(Task.REFER_ANY, [({}, {"refused": "Too long."})])
    assert set(result.tasks["refer_any"].metrics.values()) == {0}
    assert result.notes == ["Samples that the engine refused, counted as misses: 1."]


def test_a_target_that_the_scan_lacks_is_a_miss_and_is_reported():
    result = referring(Task.REFER, ((9,), ()))
    assert set(result.tasks["refer"].metrics.values()) == {0}
    assert "that their scan lacks" in result.notes[0]


def test_boxes_alone_get_no_mask_score():
    result = referring(Task.REFER, ((0,), ()), ((0,), (Found(CHAIR.box),)))
    assert result.tasks["refer"].metrics == {"box Acc@0.25": 50, "box Acc@0.5": 50}


def test_a_mask_of_another_scan_is_refused():
    with pytest.raises(InputError, match=r"row 800, and .* has 800 points"):
        referring(Task.REFER, ((0,), (Found(CHAIR.box, np.array([800])),)))


def test_answers_are_broken_down_by_kind():
    cases = [("what", "Red."), ("what", "dark red"), ("is", "no")]
    cases = [({"answers": ("red",), "kind": kind}, {"text": text}) for kind, text in cases]
    scores = report(Task.QUESTION, cases).tasks["question"]
    assert scores.metrics == pytest.approx({"EM": 100 / 3, "EM-R": 200 / 3})
    assert (scores.kinds["what"].count, scores.kinds["what"].metrics) == (
        2,
        {"EM": 50, "EM-R": 100},
    )


def test_a_caption_counts_only_on_a_box_at_iou_half(monkeypatch):
    corpora = []  # the text metrics have their own test, and Java takes seconds to start
    monkeypatch.setattr(scoring, "text_metrics", lambda *corpus: corpora.append(corpus) or {})
    sample = {"targets": (0,), "answers": ("a seat",)}
    cases = [(sample, {"text": "a chair", "objects": found}) for found in ((CHAIR,), (SLIVER,), ())]
    result = report(Task.CAPTION, cases, with_text_metrics=True)
    ((given, wanted),) = corpora
    assert [" ".join(text.split()) for text in given] == ["sos a chair eos", "sos eos", "sos eos"]
    assert wanted == [["sos a seat eos"]] * 3
    assert result.tasks["caption"].metrics == pytest.approx({"found@0.5": 100 / 3})


def test_leaving_out_a_prediction_is_an_error():
    with pytest.raises(InputError, match="no prediction"):
        score(plan_of([Sample("a", SCAN.id, Task.QUESTION)]), {})


@pytest.mark.parametrize("seed", range(5))
def test_shards_share_out_every_scan_once_and_evenly(seed):
    random = np.random.default_rng(seed)
    sizes, count = random.integers(1, 30, 25), int(random.integers(1, 9))
    ids = [f"scan{index}" for index in range(len(sizes))]
    samples = [Sample(f"{n}", id, Task.QUESTION) for n, id in enumerate(np.repeat(ids, sizes))]
    plan = Plan(Dataset("mine", ids, cubes, samples))
    shards = [plan.shard(index, count) for index in range(count)]
    assert sorted(id for shard in shards for id in shard) == sorted(ids)
    assert np.ptp([sum(len(plan.ids(id)) for id in shard) for shard in shards]) <= sizes.max()


@pytest.mark.parametrize("density", [0, 0.01, 0.5, 0.99, 1])
def test_a_prediction_survives_its_file(tmp_path, density):
    random = np.random.default_rng(0)
    found = Found(random.random(6), np.flatnonzero(random.random(500) < density), "é", 0.3)
    line = Prediction("a", "two\nlines", (found, Found(found.box))).to_line()
    back = read_predictions(write(tmp_path / "p.jsonl", line))["a"]
    assert back.to_line() == line
    assert back.objects[0].rows.tolist() == found.rows.tolist()
    assert json.loads(line)["objects"][0]["center"] == found.box[:3].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"center": [0, 0]}, "'center' must be 3 numbers"),
        ({"size": [1, -1, 1]}, "'size' must not be negative"),
        ({"score": float("nan")}, "'score' must be a number"),
        ({"runs": [1, 2, 3]}, "'runs' must be pairs"),
        ({"runs": [[0, 10**12]]}, "'runs' must be pairs"),
    ],
)
def test_a_bad_prediction_is_named_by_its_line(tmp_path, change, message):
    box = {"center": [0, 0, 0], "size": [1, 1, 1]}
    rows = [{"id": 0, "objects": [box]}, {"id": 1, "objects": [box | change]}]
    with pytest.raises(InputError, match=f"line 2, objects, index 0: {message}"):
        read_predictions(write_lines(tmp_path / "p.jsonl", rows))

"""Each expected value is worked out in a comment, or by a method unlike the one under test."""

import itertools
import math

import numpy as np
import pytest
from evaluation.layouts import cubes

from llava3d_ros import InputError
from llava3d_ros.evaluation import Found
from llava3d_ros.evaluation.answers import exact_match, refined_match
from llava3d_ros.evaluation.instances import InstanceAP, average_precision
from llava3d_ros.evaluation.overlap import box_f1, box_iou, match_proposals
from llava3d_ros.evaluation.text_metrics import check_text_metrics, text_metrics


def along_x(*spans):
    """Boxes of unit width and height."""
    return np.reshape([[(a + b) / 2, 0, 0, b - a, 1, 1] for a, b in spans], (-1, 6))


def test_box_iou_agrees_with_counting_cells():
    random = np.random.default_rng(0)
    lows, sizes = random.integers(-3, 3, (30, 3)), random.integers(0, 6, (30, 3))
    cells = [
        set(itertools.product(*map(range, a, a + b))) for a, b in zip(lows, sizes, strict=True)
    ]
    counted = [[len(a & b) / max(len(a | b), 1) for b in cells] for a in cells]
    boxes = np.hstack([lows + sizes / 2, sizes])
    np.testing.assert_allclose(box_iou(boxes, boxes), counted)


@pytest.mark.parametrize(
    ("found", "true", "expected"),
    [
        ([], [], 1),
        ([(0, 1)], [], 0),
        ([], [(0, 1)], 0),
        ([(0, 1)], [(0, 2)], 1),  # an IoU of exactly 0.5 counts
        ([(0, 1), (0, 1)], [(0, 1)], 2 / 3),  # precision 1/2, recall 1
        ([(0, 1), (8, 9)], [(0, 1), (2, 3), (4, 5)], 0.4),  # precision 1/2, recall 1/3
        # The first box is best on (0, 10), at 9/11, but the second fits nothing else.
        ([(1, 11), (-3, 7)], [(0, 10), (3, 13)], 1),
    ],
)
def test_multi3drefer_f1(found, true, expected):
    assert box_f1(along_x(*found), along_x(*true), 0.5) == pytest.approx(expected)


def test_a_proposal_serves_only_the_object_that_it_fits_best():
    proposals, true = along_x((0, 3), (0, 2.2), (20, 21)), along_x((0, 2), (2, 4), (9, 10))
    assert match_proposals(proposals, true) == [1, None, None]


@pytest.mark.parametrize(
    ("answer", "accepted", "exact", "refined"),
    [
        ("The Brown chair.", ["red", "brown chair"], True, True),
        ("2", ["two"], True, True),
        ("None", ["0"], True, True),
        ("on the letf", ["on left"], True, True),
        ("3 o' clock", ["three oclock"], True, True),
        ("mat2", ["a mat"], True, True),
        ("dark brown", ["brown"], False, True),
        ("book shelf", ["tall bookshelf"], False, True),
        ("21", ["twenty-one"], False, False),
        ("theater", ["ater"], False, True),
        ("red", ["brown"], False, False),
        ("", ["brown"], False, False),
        ("?", ["?"], False, False),
    ],
)
def test_exact_and_refined_match(answer, accepted, exact, refined):
    assert (exact_match(answer, accepted), refined_match(answer, accepted)) == (exact, refined)


def test_text_metrics():
    given = ["The red chair\rstands by one door.", "two tall white lamps"]
    wanted = [["the red chair stands by one window"], ["Two tall white lamps!"]]
    scores = text_metrics(given, wanted)
    # The first pair shares 6 of 7 words, 5 of 6 pairs, and so on. The second is the same, so it
    # adds 4, 3, 2 and 1. No n-gram is in both references, so CIDEr weighs them all alike.
    assert scores["BLEU-4"] == pytest.approx((10 / 11 * 8 / 9 * 6 / 7 * 4 / 5) ** 0.25)
    assert scores["ROUGE-L"] == pytest.approx((6 / 7 + 1) / 2)
    assert scores["CIDEr"] == pytest.approx(10 * (np.mean([6 / 7, 5 / 6, 4 / 5, 3 / 4]) + 1) / 2)
    # METEOR 1.5 weighs a content word 0.75 and a function word (the, by, one, two) 0.25, so
    # precision and recall are 5.5 / 6.25. The broken sentence's one chunk, over 10 matches, costs
    # 0.6 * (1 / 10) ** 0.2.
    assert scores["METEOR"] == pytest.approx(5.5 / 6.25 * (1 - 0.6 * math.pow(0.1, 0.2)))


def test_missing_java_gives_its_install_command(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="apt install default-jre-headless"):
        check_text_metrics()


def instance_ap(scan, *found, **options):
    precision = InstanceAP(**options)
    masks = [Found(np.zeros(6), np.arange(*rows), label, score) for rows, label, score in found]
    precision.add(scan, masks)
    return precision.metrics()


def test_average_precision_of_a_hit_a_miss_and_a_hit():
    # The curve runs (0, 1), (1/3, 1), (1/3, 1/2), (2/3, 2/3).
    outcomes = [(0.7, True), (0.9, True), (0.8, False)]
    assert average_precision(outcomes, 3) == pytest.approx(1 / 3 + (1 / 2 + 2 / 3) / 2 / 3)
    # A tie is one step, from (0, 1) to (1, 1/2).
    assert average_precision([(0.5, True), (0.5, False)], 1) == pytest.approx(0.75)


def test_instance_ap_averages_classes_and_thresholds():
    # The chair's IoU is 0.7, which is above 4 of the 9 thresholds. The table has the wrong name.
    found = ((0, 140), "chair", 0.9), ((200, 400), "desk", 0.8)
    assert instance_ap(cubes(), *found) == pytest.approx({"AP": 2 / 9, "AP50": 0.5, "AP25": 0.5})
    assert instance_ap(cubes(), *found, ignore_names=True)["AP50"] == 1
    assert instance_ap(cubes(), *found, classes=["chair"])["AP50"] == 1


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ((400, 600), 1),  # on a wall
        ((600, 800), 1),  # on points that nobody labelled
        ((200, 299), 1),  # too small to count
        ((200, 400), 0.25),  # on the table: from (0, 0) to (1, 1/2)
        ((0, 200), 1),  # the chair again, so the lower of the two is a miss after full recall
    ],
)
def test_which_stray_instances_cost_precision(rows, expected):
    found = ((0, 200), "chair", 0.5), (rows, "chair", 0.9), ((200, 400), "table", 0.5)
    assert instance_ap(cubes(), *found)["AP50"] == pytest.approx((expected + 1) / 2)


def test_finding_one_chair_twice_does_not_find_the_other():
    found = ((0, 200), "chair", 0.9), ((0, 190), "chair", 0.8)
    assert instance_ap(cubes(("chair", "chair")), *found)["AP50"] == 0.5

import numpy as np
import pytest
from llava3d.toy_room import FURNITURE, toy_scene

from llava3d_ros import Viewpoint
from llava3d_ros.engines.llava3d.objects import list_objects, split_mask
from llava3d_ros.engines.llava3d.scan import make_scan
from llava3d_ros.engines.llava3d.situation import describe_situation
from llava3d_ros.grounding.objects import make_object
from llava3d_ros.model.instances import Instance

SCENE = toy_scene()
TABLE, CHAIR, OTHER_CHAIR = ROWS = [
    np.flatnonzero((SCENE.rgb == color).all(axis=1)) for *_, color in FURNITURE
]


def objects(*masks):
    return [
        make_object(SCENE, rows, id=index + 1, label=one[0], score=1)
        for index, (rows, one) in enumerate(zip(masks, FURNITURE, strict=False))
    ]


def as_sets(masks):
    return {frozenset(rows.tolist()) for rows in masks}


def test_a_mask_keeps_the_parts_that_the_instances_missed_and_drops_strays():
    mask = np.sort(np.concatenate([CHAIR, OTHER_CHAIR, [0, 1]]))
    pieces = split_mask(SCENE, mask, objects(TABLE, CHAIR[40:], OTHER_CHAIR))
    assert as_sets(pieces) == as_sets([CHAIR, OTHER_CHAIR])


def test_a_mask_can_hold_an_object_that_is_not_listed():
    mask = np.concatenate([CHAIR, OTHER_CHAIR])
    assert as_sets(split_mask(SCENE, mask, objects(TABLE, CHAIR))) == as_sets(ROWS[1:])
    assert as_sets(split_mask(SCENE, CHAIR, [])) == as_sets([CHAIR])


def test_halves_on_both_sides_of_a_cut_are_one_object():
    scan = make_scan(SCENE, 12)
    table, chair, other = (np.unique(scan.superpoint_of_scene_point[rows]) for rows in ROWS)
    left = [Instance(table[:2], "table", 0.5), Instance(chair, "chair", 0.9)]
    right = [Instance(table[2:], "table", 0.7), Instance(other, "chair", 0.6)]
    found = list_objects(SCENE, scan, [left, right])
    assert [(one.score, len(one.rows)) for one in found] == [
        (0.9, len(CHAIR)),
        (0.7, len(TABLE)),
        (0.6, len(OTHER_CHAIR)),
    ]
    assert len(list_objects(SCENE, scan, [left + right])) == 4


@pytest.mark.parametrize(
    ("position", "forward", "sentence"),
    [
        (
            (1.1, 1.1, 0),
            (0, -1, 0),
            "I am facing a table and there is a chair on my right and a chair on my left.",
        ),
        ((0.3, 0.5, 0), (-1, 0, 0), "There is a chair on my right and a table behind me."),
        ((9, 9, 0), (1, 0, 0), ""),
    ],
)
def test_a_pose_becomes_a_situation(position, forward, sentence):
    assert describe_situation(SCENE, objects(*ROWS), Viewpoint(position, forward)) == sentence

"""Stage 1's losses, augmentation and teacher."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from scipy.spatial.distance import pdist

from llava3d_ros.datasets.rooms import generate_scan
from llava3d_ros.errors import InputError
from llava3d_ros.training.augment import augment
from llava3d_ros.training.losses import Instances, distillation_loss, instance_loss, mask_loss
from llava3d_ros.training.settings import Augmentation, TeacherSettings
from llava3d_ros.training.teacher import Teacher, VisionTower
from llava3d_ros.training.views import View

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scan():
    return generate_scan("a room")


@pytest.fixture(scope="module")
def view(scan):
    return View.of(scan)


def test_mask_and_distillation_losses_on_cases_worked_by_hand():
    # Every probability is a half: BCE is ln 2, and Dice is 1 - (2 * 0.5 + 1) / (2 + 1 + 1).
    half = mask_loss(torch.zeros(1, 4), torch.tensor([[1, 0, 0, 0]]))
    assert half.item() == pytest.approx(math.log(2) + 0.5)
    teacher = torch.tensor([[3.0, 0.0]])
    assert distillation_loss(2 * teacher, teacher).item() == pytest.approx(1 + 0)
    assert distillation_loss(teacher.flip(1), teacher).item() == pytest.approx(2 + 1)


def test_an_object_is_matched_to_the_best_query_that_lies_on_it():
    masks = torch.tensor([[1, 1, 0, 0, 0], [0, 0, 1, 1, 0]]).bool()
    truth = Instances(masks, torch.tensor([1, 0]))
    # Query 4 draws the first object perfectly, but lies on neither.
    mask_logits = 40 * torch.stack([masks[1], masks[0], masks[1], masks[1], masks[0]]) - 20.0
    class_logits = 40 * torch.eye(3)[[2, 1, 2, 0, 2]]
    loss = instance_loss(class_logits, mask_logits, truth, 0.5, 0.1)
    assert loss.matched.tolist() == [1, 3]
    assert (loss.classes + loss.masks).item() == pytest.approx(0, abs=1e-5)
    assert loss.dense > 1

    class_logits[2] = class_logits[3]  # a duplicate costs 40, at a tenth of a match's weight
    duplicated = instance_loss(class_logits, mask_logits, truth, 0.5, 0.1)
    assert duplicated.classes.item() == pytest.approx(0.5 * 0.1 * 40 / (2 + 3 * 0.1))


def test_a_scan_with_no_objects_teaches_no_object():
    nothing = Instances(torch.zeros(0, 4, dtype=torch.bool), torch.zeros(0, dtype=torch.int64))
    loss = instance_loss(torch.zeros(4, 3), torch.zeros(4, 4), nothing, 1.0, 0.1)
    assert [loss.classes.item(), loss.masks, loss.dense] == [pytest.approx(math.log(3)), 0, 0]


@pytest.mark.parametrize("seed", range(6))
def test_augmentation_keeps_shapes_and_labels(view, seed):
    rng = np.random.default_rng(seed)
    rigid = augment(view, Augmentation(yaw=180.0, mirror=True, scale=0.0, dropout=0.0), rng)
    assert np.abs(rigid.xyz - view.xyz).max() > 0.1
    np.testing.assert_allclose(pdist(rigid.xyz[::500]), pdist(view.xyz[::500]), atol=1e-4)
    np.testing.assert_allclose(rigid.xyz[:, 2], view.xyz[:, 2], atol=1e-5)

    changed = augment(view, Augmentation(elastic=0.03, color=0.03, dropout=0.9), rng)
    assert len(changed.xyz) < len(view.xyz)
    assert (changed.owners[changed.superpoints] == changed.instances).mean() > 0.95
    for id in np.unique(view.instances):
        before, after = (one.rgb[one.instances == id].mean(0) for one in (view, changed))
        assert np.abs(before - after).max() < 20


def test_lifted_features_land_on_what_the_pixels_showed(scan, view, clip, tmp_path, monkeypatch):
    def colors(_, image):
        return np.tile(image.transpose(2, 0, 1), (6, 1, 1))[:16]

    monkeypatch.setattr(VisionTower, "features", colors)
    teacher = Teacher(TeacherSettings(clip), tmp_path, CPU)
    teacher.lift(view, scan.read_keyframes())
    lifted = teacher.features(view)[view.superpoints, :3]
    seen = ~np.isnan(lifted[:, 0])
    assert 0.7 < seen.mean() < 1
    assert np.quantile(np.abs(lifted - view.rgb)[seen], 0.9) < 20


def test_the_tower_gives_the_patches_of_llava_s_layer(scan, clip):
    image = next(iter(scan.read_keyframes())).color()[:64, :64]
    pixels = (torch.tensor(image) / 255 - torch.tensor([0.48, 0.46, 0.41])) / torch.tensor(
        [0.27, 0.26, 0.28]
    )
    whole = transformers.CLIPVisionModel.from_pretrained(clip)
    states = whole(pixels.permute(2, 0, 1)[None], output_hidden_states=True).hidden_states
    for layer in (-2, 1):
        features = VisionTower(TeacherSettings(clip, layer), CPU).features(image)
        np.testing.assert_allclose(
            features[:, 1, 2], states[layer][0, 1 + 16 + 2].detach(), atol=1e-4
        )
    assert VisionTower(TeacherSettings(clip, image_size=32), CPU).features(image).shape == (
        16,
        8,
        8,
    )


def test_the_cache_is_for_one_teacher_and_one_scan(scan, view, clip, tmp_path):
    settings = TeacherSettings(clip, standardize=True)
    Teacher(settings, tmp_path, CPU).lift(view, scan.read_keyframes())
    again = Teacher(settings, tmp_path, CPU)
    assert again.finish([view]) == 16
    np.testing.assert_allclose(np.nanstd(again.features(view), axis=0), 1, atol=0.01)
    assert not again.knows(replace(view, rgb=255 - view.rgb))
    other = Teacher(replace(settings, layer=1), tmp_path, CPU)
    other.lift(view, [])
    with pytest.raises(InputError, match="needs posed frames"):
        other.finish([view])

import numpy as np
import pytest
import torch
from model.small_models import SMALL, random_room

from benchmarks.encoder_reference import TOLERANCE, reference, reference_errors, seeded_connector
from benchmarks.encoder_scaling import side_by_side
from llava3d_ros.errors import InputError
from llava3d_ros.model import Cloud, EncoderConfig, SceneEncoder, attention
from llava3d_ros.model.rooms import split_into_rooms
from llava3d_ros.model.sampler import sample_click, sample_mask


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return SceneEncoder(SMALL).eval()


@pytest.fixture(scope="module")
def connector():
    return seeded_connector()


@pytest.mark.parametrize("convolution", ["torch", "numba"])
def test_every_output_matches_the_authors(connector, convolution):
    connector.encoder.convolution = convolution
    errors = reference_errors(connector)
    assert errors.keys() == reference().keys() - {"xyz", "rgb", "superpoints", "prompt"}
    assert all(error <= TOLERANCE for error in errors.values()), errors


def test_the_released_model_has_scannet200s_object_classes():
    classes = EncoderConfig().classes
    assert len(set(classes)) == 198
    assert not {"wall", "floor"} & set(classes)


def test_a_batch_equals_its_rooms_one_by_one(encoder):
    rooms = [random_room(seed, points) for seed, points in enumerate([600, 1, 250])]
    batch = encoder([Cloud.from_arrays(*room) for room in rooms])
    for room, together in zip(rooms, batch, strict=True):
        torch.testing.assert_close(together.states, encoder.encode(*room).states)


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_every_weight_gets_a_gradient(encoder, mixed_precision):
    encoder.train()
    for layer in encoder.ost.layers:
        layer.falloff.bias.data += 1
    with torch.autocast("cpu", enabled=mixed_precision):
        scenes = encoder([Cloud.from_arrays(*random_room(seed)) for seed in range(2)])
        outputs = [
            output
            for scene in scenes
            for state in scene.states[1:]
            for output in (encoder.ost.mask_logits(state, scene.mask_features), scene.class_logits)
        ]
    sum(output.float().square().mean() for output in [*outputs, scenes[0].tokens]).backward()
    assert not [name for name, weight in encoder.named_parameters() if not weight.grad.any()]


def test_neither_order_nor_origin_nor_numbering_matters(encoder):
    xyz, rgb, superpoints = random_room(0)
    order = np.random.default_rng(0).permutation(len(xyz))
    plain = encoder.encode(xyz, rgb, superpoints)
    moved = encoder.encode(xyz[order] + [4000.0, -300, 7], rgb[order], superpoints[order] * 7 - 20)
    torch.testing.assert_close(moved.tokens, plain.tokens, atol=1e-4, rtol=0)
    assert torch.equal(moved.token_superpoints, plain.token_superpoints * 7 - 20)


def test_bounding_the_attentions_memory_changes_nothing(encoder, monkeypatch):
    whole = encoder.encode(*random_room(0))
    monkeypatch.setattr(attention, "BIAS_ELEMENTS", 500)
    torch.testing.assert_close(encoder.encode(*random_room(0)).states, whole.states)


def test_a_flat_is_encoded_as_its_rooms(encoder):
    room = random_room(0)
    alone = encoder.encode(*room)
    flat = encoder.encode(*side_by_side(room, 4), room_size=0.62)
    torch.testing.assert_close(flat.states[-1], alone.states[-1].repeat(4, 1), atol=1e-4, rtol=0)
    torch.testing.assert_close(flat.point_features, alone.point_features.repeat(4, 1))
    assert len(flat.tokens) == SMALL.token_count


@pytest.mark.parametrize("seed", range(10))
def test_rooms_cover_the_scene_once_and_keep_superpoints_whole(seed):
    random = np.random.default_rng(seed)
    centers = random.uniform(0, random.uniform(1, 60, 3), (300, 3))
    superpoints = random.permutation(np.arange(3000) % 300)
    xyz = centers[superpoints] + random.uniform(-0.2, 0.2, (3000, 3))
    rooms = split_into_rooms(xyz, superpoints, 10)
    assert np.array_equal(np.sort(np.concatenate(rooms)), np.arange(3000))
    assert sum(len(set(superpoints[rows])) for rows in rooms) == 300
    assert all(np.ptp(xyz[rows, :2], axis=0).max() <= 10.4 for rows in rooms)


def test_a_prompt_smaller_than_any_superpoint_takes_the_best_overlap(encoder):
    xyz, rgb, superpoints = random_room(0)
    scene = encoder.encode(xyz, rgb, superpoints)
    sample = sample_mask(scene, torch.tensor([5]))
    torch.testing.assert_close(sample.query[0], scene.states[0][superpoints[5]])


def test_a_click_on_a_point_takes_that_points_feature(encoder):
    scene = encoder.encode(*random_room(0))
    point = scene.cloud.xyz[5]
    feature = scene.point_features[5] + encoder.position(point)
    query = sample_click(encoder, scene, point).query[0]
    torch.testing.assert_close(query, encoder.ost.to_query(feature), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda xyz, rgb, labels: (xyz[:0], rgb[:0], labels[:0]), "N above 0"),
        (lambda xyz, rgb, labels: (xyz, rgb[1:], labels), r"\(599, 3\)"),
        (lambda xyz, rgb, labels: (xyz * np.nan, rgb, labels), "NaN"),
        (lambda xyz, rgb, labels: (xyz, rgb * 257.0, labels), "0 to 255"),
        (lambda xyz, rgb, labels: (xyz, rgb, labels / 2), "integers"),
        (lambda xyz, rgb, labels: (xyz * 1e5, rgb, labels), "in metres"),
    ],
)
def test_bad_points_are_named(encoder, spoil, message):
    with pytest.raises(InputError, match=message):
        encoder.encode(*spoil(*random_room(0)))


def test_bad_sizes_are_named():
    with pytest.raises(InputError, match="heads must divide width"):
        EncoderConfig(width=30)
    with pytest.raises(InputError, match="channels"):
        EncoderConfig(channels=())

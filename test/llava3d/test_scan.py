from dataclasses import replace

import numpy as np
import pytest
from llava3d.toy_room import moved, together, toy_scene
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from llava3d_ros.engines.llava3d.scan import make_scan
from llava3d_ros.model.rooms import split_into_rooms


@pytest.mark.parametrize("seed", range(8))
def test_the_scan_is_the_same_from_any_frame(seed):
    scene, random = toy_scene(), np.random.default_rng(seed)
    elsewhere = moved(
        scene, Rotation.from_rotvec(random.normal(size=3)), random.uniform(-99, 99, 3)
    )
    np.testing.assert_allclose(make_scan(elsewhere, 12).xyz, make_scan(scene, 12).xyz, atol=1e-3)


def test_walls_follow_the_axes_despite_furniture_at_an_angle():
    room = toy_scene()
    askew = moved(toy_scene(0.07), Rotation.from_euler("z", 25, degrees=True), (3, 0, 0))
    scene = moved(together(room, askew), Rotation.from_euler("z", 70, degrees=True), (0, 0, 2))
    scan = make_scan(scene, 12)
    turned = scene.normals[: len(room)] @ scan.T_scan_world[:3, :3].T
    assert np.abs(turned).max(axis=1).min() > np.cos(np.radians(0.5))
    assert abs(scan.xyz[:, 2].min()) < 0.01


def test_a_reflection_under_the_floor_is_left_out():
    scene = toy_scene()
    xyz = scene.xyz.copy()
    xyz[:10, 2] = -1
    scan = make_scan(replace(scene, xyz=xyz), 12)
    assert scan.xyz[:, 2].min() > -0.01
    assert np.array_equal(scan.scene_rows(np.unique(scan.superpoints)), np.arange(10, len(scene)))


@pytest.mark.parametrize("spacing", [0.008, 0.02, 0.05, 0.1])
def test_any_density_becomes_scannets(spacing):
    scene = toy_scene(spacing)
    scan = make_scan(scene, 12)
    fourth_nearest = cKDTree(scan.xyz).query(scan.xyz, [5])[0]
    assert 0.015 < np.median(fourth_nearest) < 0.04
    assert np.array_equal(np.unique(scan.superpoints), np.unique(scan.superpoint_of_scene_point))


def test_too_many_superpoints_are_merged_with_their_neighbours():
    scene = toy_scene(0.02)
    cells = np.unique(scene.xyz // 0.05, axis=0, return_inverse=True)[1].ravel()
    scan = make_scan(replace(scene, superpoints=cells.astype(np.int32)), 12)
    assert len(scan.centers) == len(scene) // 50 < cells.max() / 5
    assert np.median(np.linalg.norm(scan.xyz[:, :2] - scan.centers[scan.superpoints], axis=1)) < 0.1


def test_each_room_of_a_flat_gets_its_own_floor():
    flat = together(*(moved(toy_scene(), Rotation.identity(), (2 * x, 0, 0)) for x in range(4)))
    labels = np.where(flat.xyz[:, 2] < 0.01, -1, flat.superpoints)
    scan = make_scan(replace(flat, superpoints=np.unique(labels, return_inverse=True)[1]), 3)
    for rows in split_into_rooms(scan.xyz, scan.superpoints, 3):
        assert np.ptp(scan.xyz[rows], axis=0).max() < 3.7
        assert np.mean(scan.xyz[rows, 2] < 0.01) > 0.2

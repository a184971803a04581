"""Small forms of the benchmarks, so that they keep running. Nothing here judges a time."""

import numpy as np
import open3d
import pytest
from model.small_models import random_room, write_qwen

from benchmarks import encoder, encoder_caches, encoder_scaling


@pytest.fixture
def scan(tmp_path):
    xyz, rgb, superpoints = random_room(0)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz.astype(float)))
    cloud.colors = open3d.utility.Vector3dVector(rgb / 255)
    open3d.io.write_point_cloud(str(tmp_path / f"{tmp_path.name}_vh_clean_2.ply"), cloud)
    segments = tmp_path / f"{tmp_path.name}_vh_clean_2.0.010000.segs.json"
    segments.write_text(f'{{"segIndices": {np.multiply(superpoints, 11).tolist()}}}')
    return [str(tmp_path), "--runs", "1"]


def test_the_comparison_passes_and_can_fail(scan, capsys, monkeypatch):
    assert encoder.main(scan) == 0
    assert "600 points" in capsys.readouterr().out
    monkeypatch.setattr(encoder, "reference_errors", lambda _: {"right": 0.0, "lost": np.nan})
    assert encoder.main(scan) == 1


def test_scaling(scan, capsys):
    encoder_scaling.main([*scan, "--copies", "4", "--room-size", "0.7"])
    assert "4 rooms: 2400 points" in capsys.readouterr().out


def test_caches(scan, tmp_path, capsys):
    assert encoder_caches.main([*scan, "--llm", write_qwen(tmp_path / "llm")]) == 0
    assert "same text: True" in capsys.readouterr().out

"""What the encoder's benchmarks share: the scan, and the clock."""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch

from benchmarks.encoder_reference import reference_room

Room = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Points, colours and superpoints."""


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "scan", nargs="?", type=Path, help="a ScanNet scan's folder (default: a generated room)"
    )
    options.add_argument("--device", default="cpu")
    options.add_argument("--runs", type=int, default=5)
    return options


def read_room(scan: Path | None) -> Room:
    """A ScanNet mesh's vertices, with its own segments as superpoints."""
    if scan is None:
        return reference_room()
    import open3d

    cloud = open3d.io.read_point_cloud(str(scan / f"{scan.name}_vh_clean_2.ply"))
    segments = json.loads((scan / f"{scan.name}_vh_clean_2.0.010000.segs.json").read_text())
    rgb = np.round(np.asarray(cloud.colors) * 255).astype(np.uint8)
    superpoints = np.unique(segments["segIndices"], return_inverse=True)[1]
    return np.asarray(cloud.points, np.float32), rgb, superpoints


def median_seconds(
    contestants: Mapping[str, Callable[[], object]], runs: int, device: str
) -> dict[str, float]:
    """They take turns, so that a busy moment is not one contestant's alone. Warm them up first."""

    def now() -> float:
        if device.startswith("cuda"):
            torch.cuda.synchronize(device)
        return time.perf_counter()

    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(runs):
        for name, contestant in contestants.items():
            start = now()
            contestant()
            seconds[name].append(now() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}

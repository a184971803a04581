"""Labelled scans and the sentences about them, for training and for evaluation."""

from llava3d_ros.datasets.samples import NO_OBJECT, STRUCTURE, Dataset, Sample, Scan, Task

__all__ = ["NO_OBJECT", "STRUCTURE", "Dataset", "Sample", "Scan", "Task"]

"""Frames in, an immutable `Scene` out. Nothing here knows about ROS or models."""

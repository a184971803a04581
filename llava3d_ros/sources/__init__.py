"""Sensor messages, bags, RGB-D folders and cloud files, read as frames and scenes."""

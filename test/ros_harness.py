"""Real nodes, as processes, on a DDS domain of their own."""

import sys
from contextlib import contextmanager

import rclpy

from llava3d_ros.nodes.client import Client
from llava3d_ros.nodes.player import FramePublisher
from llava3d_ros.nodes.processes import NodeProcesses, stay_on_this_machine


class Robot(Client):
    """A client that can also start nodes, and show the mapper frames."""

    def __init__(self, nodes):
        super().__init__(on_wait=nodes.check)
        self.nodes = nodes
        self._camera = None

    def show(self, frames, rate=30.0):
        """Publish frames, and wait until the mapper has looked at every one."""
        self._camera = self._camera or FramePublisher(self, "map")
        self.wait_until(lambda: self._camera.has_listener() and self.status, "the mapper")
        total = self.status.frame_count + self._camera.play(frames, rate)
        self.wait_until(lambda: self.status.frame_count >= total, "the frames to be fused")

    def latest(self, kind, topic, qos):
        """A list whose last entry is always the topic's newest message."""
        received = []
        self.create_subscription(kind, topic, received.append, qos)
        return received


@contextmanager
def running(**parameters):
    """Starts the nodes named, as in `running(mapper={}, assistant={"engine": "lite"})`."""
    stay_on_this_machine()
    rclpy.init(args=[])
    try:
        with NodeProcesses(sys.__stderr__) as nodes:
            for name, values in parameters.items():
                nodes.start(name, values)
            robot = Robot(nodes)
            try:
                yield robot
            finally:
                robot.destroy_node()
    finally:
        rclpy.shutdown()

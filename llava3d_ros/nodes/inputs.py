"""Sensor subscriptions that follow whatever quality of service their publishers offer."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from llava3d_ros.nodes import qos


class SensorInput:
    def __init__(self, node: Node, kind: type, topic: str, callback: Callable[[Any], None]) -> None:
        self._node, self._kind, self._name, self._callback = node, kind, topic, callback
        self._policies = qos.SENSOR.reliability, qos.SENSOR.durability
        self._subscription = node.create_subscription(kind, topic, self._receive, qos.SENSOR)
        self.topic: str = self._subscription.topic_name
        """After remapping."""
        self.received = 0

    def match_publishers(self) -> None:
        """A reliable reader hears nothing from a best-effort writer, and says nothing of it."""
        offers = [info.qos_profile for info in self._node.get_publishers_info_by_topic(self.topic)]
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        latched = all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        policies = (
            ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        if offers and policies != self._policies:
            self._policies = policies
            profile = QoSProfile(
                depth=qos.SENSOR.depth, reliability=policies[0], durability=policies[1]
            )
            self._node.destroy_subscription(self._subscription)
            self._subscription = self._node.create_subscription(
                self._kind, self._name, self._receive, profile
            )

    def _receive(self, message: Any) -> None:
        self.received += 1
        self._callback(message)

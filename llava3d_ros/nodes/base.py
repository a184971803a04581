"""What the nodes have in common: parameters, diagnostics, threads, and starting and stopping."""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.exceptions import ParameterException
from rclpy.executors import ExternalShutdownException
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.task import Future
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from llava3d_ros.errors import InputError
from llava3d_ros.nodes import qos
from llava3d_ros.settings import Settings
from llava3d_ros.sources.transforms import TransformBuffer

S = TypeVar("S", bound=Settings)
T = TypeVar("T")

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


class BaseNode(Node):
    """Callbacks run on one thread and never block it: slow work is awaited on other threads."""

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace="llava3d")
        self.awaiting = {"callback_group": ReentrantCallbackGroup()}
        """Options for a callback that awaits. In the default group it would hold up the rest."""

    def declare_settings(self, defaults: S) -> S:
        values = {}
        for name, default, about in defaults.entries():
            descriptor = ParameterDescriptor(description=about["description"], read_only=True)
            # ROS would refuse `max_range: 5` for not being 5.0. `Settings` checks the type.
            descriptor.dynamic_typing = isinstance(default, float)
            if about["choices"]:
                descriptor.additional_constraints = f"One of: {', '.join(about['choices'])}"
            if limits := about["limits"]:
                kind = type(default)
                ends = {"from_value": kind(limits[0]), "to_value": kind(limits[1])}
                if kind is float:
                    descriptor.floating_point_range = [FloatingPointRange(**ends)]
                else:
                    descriptor.integer_range = [IntegerRange(**ends)]
            values[name] = self.declare_parameter(name, default, descriptor).value
        return defaults.updated(values)

    def header(self, frame_id: str) -> Header:
        return Header(stamp=self.get_clock().now().to_msg(), frame_id=frame_id)

    def listen_to_tf(self, on_change: Callable[[], None] = lambda: None) -> TransformBuffer:
        transforms = TransformBuffer()

        def add(message: TFMessage, static: bool) -> None:
            transforms.add(message, static=static)
            on_change()

        self.create_subscription(TFMessage, "/tf", lambda each: add(each, False), qos.TF)
        self.create_subscription(
            TFMessage, "/tf_static", lambda each: add(each, True), qos.TF_STATIC
        )
        return transforms

    def report_diagnostics(
        self, check: Callable[[], tuple[bytes, str, Mapping[str, object]]]
    ) -> None:
        """Publish the level, summary and values that `check` returns, once a second."""
        publisher = self.create_publisher(DiagnosticArray, "/diagnostics", qos.DIAGNOSTICS)

        def publish() -> None:
            level, summary, values = check()
            status = DiagnosticStatus(
                level=level,
                name=self.get_fully_qualified_name(),
                message=summary,
                values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
            )
            publisher.publish(DiagnosticArray(header=self.header(""), status=[status]))

        self.create_timer(1.0, publish)

    async def offload(self, pool: Executor, work: Callable[[], T]) -> T:
        executor = self.executor
        done = Future(executor=executor)
        job = pool.submit(work)

        def wake(_: object) -> None:
            done.set_result(None)
            executor.wake()

        job.add_done_callback(wake)
        await done
        return job.result()

    def start_thread(self, work: Callable[[], None]) -> None:
        """If it fails, the process ends, where a dead thread would leave a node that looks well."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                _exit(self, error)

        threading.Thread(target=guarded, daemon=True).start()


def call(client: Any, request: object, timeout: float) -> Any:
    """Call a service from a thread other than the executor's. None if there is no reply in time."""
    if not client.service_is_ready():
        return None
    replied = threading.Event()
    future = client.call_async(request)
    future.add_done_callback(lambda _: replied.set())
    if replied.wait(timeout):
        return future.result()
    client.remove_pending_request(future)
    return None


def run(create: Callable[[], BaseNode]) -> NoReturn:
    if not any(name in os.environ for name in _PROFILE_VARIABLES):
        os.environ[_PROFILE_VARIABLES[0]] = str(Path(__file__).with_name("fastdds.xml"))
    rclpy.init()
    node = None
    try:
        node = create()
        rclpy.spin(node)
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    except Exception as error:
        _exit(node, error)
    _exit(node, None)


def _exit(node: Node | None, error: Exception | None) -> NoReturn:
    failed = error is not None and rclpy.ok()  # after Ctrl-C, every ROS call raises
    if isinstance(error, InputError | ParameterException):
        get_logger("llava3d").fatal(str(error))
    elif failed:
        traceback.print_exception(error)
    if node and threading.current_thread() is threading.main_thread():
        node.destroy_node()
    rclpy.try_shutdown()
    sys.stdout.flush()
    # A model cannot be interrupted, and Python aborts if it exits beneath one. Saves are atomic.
    os._exit(int(failed))

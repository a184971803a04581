"""The mapper and the assistant, for a real robot."""

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare

from launch import LaunchDescription

INPUTS = ("depth/image", "depth/camera_info", "color/image", "color/camera_info", "points")
# Each goes before params_file's value, but only if it is given.
OVERRIDES = {
    "engine": ("assistant", "Which engine answers."),
    "map_frame": ("mapper", "The fixed frame to map in."),
}


def nodes(context):
    def argument(name):
        return LaunchConfiguration(name).perform(context)

    for name in ("mapper", "assistant"):
        if argument(name).lower() != "true":
            continue
        given = {key: argument(key) for key, (node, _) in OVERRIDES.items() if node == name}
        parameters = {key: value for key, value in given.items() if value}
        parameters["use_sim_time"] = argument("use_sim_time").lower() == "true"
        yield Node(
            package="llava3d_ros",
            executable=name,
            name=name,
            namespace="llava3d",
            parameters=[argument("params_file"), parameters],
            remappings=[(topic, argument(topic.replace("/", "_"))) for topic in INPUTS],
            output="screen",
        )


def generate_launch_description():
    config = PathJoinSubstitution([FindPackageShare("llava3d_ros"), "config", "llava3d.yaml"])
    arguments = [
        *((topic.replace("/", "_"), topic, f"The topic for {topic}.") for topic in INPUTS),
        *((name, "", description) for name, (_, description) in OVERRIDES.items()),
        ("params_file", config, "The parameters of both nodes."),
        ("mapper", "true", "Whether to run the mapper on this machine."),
        ("assistant", "true", "Whether to run the assistant on this machine."),
        ("use_sim_time", "false", "Whether to follow /clock."),
    ]
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=description)
                for name, default, description in arguments
            ),
            OpaqueFunction(function=lambda context: list(nodes(context))),
        ]
    )

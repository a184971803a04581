"""`llava3d demo`."""

import argparse
from pathlib import Path
from typing import Any

from llava3d_ros.cli.nodes import exit_on_sigterm
from llava3d_ros.cli.options import SOURCE_HELP, add_command, chosen_settings
from llava3d_ros.nodes.settings import AssistantNodeSettings, MapperNodeSettings, PlayerNodeSettings


def register(commands: Any) -> None:
    groups = MapperNodeSettings(), AssistantNodeSettings(), PlayerNodeSettings()
    summary = "play a recording through the nodes, and ask about it over ROS"
    parser = add_command(commands, "demo", summary, _demo, *groups)
    parser.add_argument(
        "source", nargs="?", default=PlayerNodeSettings().source, metavar="SOURCE", help=SOURCE_HELP
    )
    parser.add_argument(
        "--find", action="append", default=[], metavar="TEXT", help="something to find"
    )
    parser.add_argument(
        "--ask", action="append", default=[], metavar="QUESTION", help="a question to ask"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("demo-output"),
        metavar="FOLDER",
        help="for the picture and the scene",
    )


def _demo(arguments: argparse.Namespace) -> None:
    from llava3d_ros.nodes.processes import NodeProcesses, stay_on_this_machine

    for_mapper, for_assistant, for_player = chosen_settings(arguments)
    for_mapper.pop("depth_scale", None)  # the player has already made it millimetres
    arguments.output.mkdir(parents=True, exist_ok=True)
    stay_on_this_machine()
    exit_on_sigterm()
    with NodeProcesses() as nodes:
        quiet = ["--log-level", "warn"]
        nodes.start("player", {**for_player, "source": arguments.source}, quiet)
        nodes.start("mapper", {**for_mapper, "scene_dir": str(arguments.output)}, quiet)
        nodes.start("assistant", for_assistant, quiet)

        from llava3d_ros.nodes.tour import give_tour

        give_tour(nodes, arguments.source, arguments.find, arguments.ask, arguments.output)

"""`llava3d map`."""

import argparse
import json
import time
from typing import TYPE_CHECKING, Any

from llava3d_ros.cli.options import SOURCE_HELP, add_command, chosen_settings, output_file
from llava3d_ros.engines.settings import AssistantSettings
from llava3d_ros.progress import bars
from llava3d_ros.sources.settings import SourceSettings

if TYPE_CHECKING:
    from llava3d_ros.assistant import Assistant
    from llava3d_ros.scene.scene import Scene


def register(commands: Any) -> None:
    summary = "fuse a source, prepare the engine, and save both"
    parser = add_scene_command(commands, "map", summary, _map)
    parser.add_argument(
        "-o", "--output", required=True, type=output_file(".scene"), metavar="FILE.scene"
    )


def add_scene_command(commands: Any, name: str, summary: str, run: Any) -> argparse.ArgumentParser:
    parser = add_command(commands, name, summary, run, SourceSettings(), AssistantSettings())
    parser.add_argument("source", metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each result")
    return parser


def open_scene(arguments: argparse.Namespace) -> "tuple[Assistant, Scene]":
    """The source, fused, and an assistant that has not yet prepared it."""
    from llava3d_ros.assistant import Assistant
    from llava3d_ros.sources.load import load_scene

    for_source, for_assistant = chosen_settings(arguments)
    scene = load_scene(arguments.source, SourceSettings().updated(for_source), bars)
    return Assistant(settings=for_assistant), scene


def _map(arguments: argparse.Namespace) -> None:
    start = time.perf_counter()
    assistant, scene = open_scene(arguments)
    assistant.set_scene(scene, bars)
    assistant.save_scene(arguments.output)
    result = {
        "engine": assistant.settings.engine,
        "points": len(scene),
        "frames": scene.frame_count,
        "keyframes": len(scene.keyframes),
        "objects": len(assistant.objects().objects),
        "seconds": round(time.perf_counter() - start, 2),
    }
    words = "Saved {0}: {points} points and {objects} objects from {frames} frames, in {seconds} s."
    print(json.dumps(result) if arguments.json else words.format(arguments.output, **result))

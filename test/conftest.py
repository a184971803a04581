import os

import pytest

# Before anything can start a node.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"


@pytest.fixture(scope="session")
def garage():
    from llava3d_ros import load_scene

    return load_scene("demo:garage")


@pytest.fixture(scope="session")
def garage_assistant(garage):
    """The real models, on a real view."""
    from llava3d_ros import Assistant

    assistant = Assistant()
    assistant.set_scene(garage)
    return assistant


@pytest.fixture(scope="session")
def garage_file(garage_assistant, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "garage.scene"
    garage_assistant.save_scene(path)
    return path


@pytest.fixture(scope="session")
def toy_checkpoint(tmp_path_factory):
    """A small 3D-LLaVA that has been taught one room."""
    from llava3d.toy_room import teach

    return str(teach(tmp_path_factory.mktemp("toy")))

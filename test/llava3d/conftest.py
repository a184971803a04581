import pytest
from llava3d.toy_room import teach


@pytest.fixture(scope="session")
def toy_checkpoint(tmp_path_factory):
    return str(teach(tmp_path_factory.mktemp("toy")))

import numpy as np
import pytest
from llava3d.toy_room import CENTERS, QUESTION, TABLE_TOP, toy_scene

from llava3d_ros.scene.file import write_scene

pytest.importorskip("rclpy")


def centers(response):
    return sorted((one.center.x, one.center.y, one.center.z) for one in response.objects)


def test_ask_caption_and_segment_through_the_services(toy_checkpoint, tmp_path):
    from geometry_msgs.msg import Point
    from llava3d_ros.msg import VisualPrompt
    from ros_harness import running

    write_scene(toy_scene(), tmp_path / "toy.scene")
    assistant = {"engine": "llava3d", "llava3d.checkpoint": toy_checkpoint}
    with running(mapper={"scene_dir": str(tmp_path)}, assistant=assistant) as robot:
        robot.call("load_scene", name="toy")
        robot.wait_for_revision(timeout=120)

        answer = robot.call("ask", text=QUESTION)
        assert (answer.engine, answer.text) == ("llava3d", "red")

        click = VisualPrompt(point=Point(**dict(zip("xyz", TABLE_TOP, strict=True))))
        caption = robot.call("caption", prompt=click)
        assert caption.text == "a table"
        np.testing.assert_allclose(centers(caption), CENTERS[:1], atol=0.05)

        chairs = robot.call("segment", text="chair", include_points=True)
        np.testing.assert_allclose(centers(chairs), CENTERS[1:], atol=0.05)
        assert chairs.labeled_points.width == sum(one.point_count for one in chairs.objects)

        assert not robot.call("segment", text="a user").objects

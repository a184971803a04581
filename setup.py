"""The pip build. It runs the CMakeLists.txt that colcon uses, against the ROS 2 wheels."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup

# isort: split
from distutils.command.install_data import install_data  # setuptools provides it

HERE = Path(__file__).resolve().parent
HAS_ROS_WHEELS = sys.platform == "linux" and platform.machine() == "x86_64"


def cmake_install(source: Path, build: Path, stage: Path) -> None:
    import ament_package

    # Not sys.prefix: pip's isolated build puts the wheels in an overlay folder.
    prefix = str(Path(ament_package.__file__).parents[4])
    environment = dict(os.environ, AMENT_PREFIX_PATH=prefix, CMAKE_PREFIX_PATH=prefix)
    options = [
        "-GNinja",
        "--no-warn-unused-cli",
        "-DBUILD_TESTING=OFF",
        "-DLLAVA3D_PIP_BUILD=ON",
        f"-DCMAKE_INSTALL_PREFIX={stage}",
        f"-DCMAKE_PROJECT_INCLUDE={HERE / 'cmake/ros_wheels.cmake'}",
        f"-DPython3_EXECUTABLE={sys.executable}",
    ]
    for step in (
        ["-S", source, "-B", build, *options],
        ["--build", build],
        ["--install", build, "--strip"],
    ):
        subprocess.run(["cmake", *step], check=True, env=environment)


class InstallInterfaces(install_data):
    """Runs for normal and editable installs alike."""

    def run(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            stage = Path(scratch, "stage")
            cmake_install(HERE, Path(scratch, "main"), stage)
            cmake_install(HERE / "compat/tf2_msgs", Path(scratch, "tf2"), stage)
            (python_dir,) = stage.glob("lib/python3*")
            (python_dir / "site-packages/llava3d_ros/__init__.py").unlink()
            skip = shutil.ignore_patterns("*.egg-info", "__pycache__")
            modules = self.get_finalized_command("install").install_lib
            shutil.copytree(python_dir / "site-packages", modules, ignore=skip, dirs_exist_ok=True)
            shutil.rmtree(python_dir)
            for folder in ("lib", "share"):
                shutil.copytree(stage / folder, Path(self.install_dir, folder), dirs_exist_ok=True)


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True

    def has_data_files(self) -> bool:
        return True

    has_data = has_data_files  # the name that setuptools' editable build asks for


# With a sourced ROS, colcon builds the interfaces against it, and ours would shadow its tf2_msgs.
if HAS_ROS_WHEELS and not os.environ.get("ROS_DISTRO"):
    setup(distclass=BinaryDistribution, cmdclass={"install_data": InstallInterfaces})
else:
    setup()

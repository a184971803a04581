import sys

from llava3d_ros.cli import main

sys.exit(main())

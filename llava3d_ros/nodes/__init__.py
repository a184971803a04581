"""The ROS 2 nodes. They convert, call the core once, and publish."""

# The newest reply.

std_msgs/Header header
string text
SceneObject[] objects  # best first

# A way to point at an object. Fill in the fields of one kind.

uint8 POINT=0
uint8 BOX=1
uint8 MASK=2

uint8 kind
std_msgs/Header header        # an empty frame is the map's; a zero stamp is the newest transform
geometry_msgs/Point point
geometry_msgs/Pose box_pose
geometry_msgs/Vector3 box_size
sensor_msgs/PointCloud2 mask  # points on the object; its own header, if it has one, goes first

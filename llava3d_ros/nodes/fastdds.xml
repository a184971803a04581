<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS loses some fragments of large messages, and by default waits 3 s to resend them.
     This resends after 50 ms. It changes no transport and nothing about discovery. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <data_writer profile_name="llava3d_resend_promptly" is_default_profile="true">
    <times>
      <heartbeatPeriod><sec>0</sec><nanosec>50000000</nanosec></heartbeatPeriod>
    </times>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_writer>
</profiles>

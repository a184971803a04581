# A copy of the model on each GPU. For several machines, give `accelerate launch` --num_machines,
# --machine_rank and --main_process_ip, and an output folder that they share.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 8
main_process_ip: 127.0.0.1
main_process_port: 29500

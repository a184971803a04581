# Stage 2 with ZeRO 1, as the authors ran it. Needs `pip install deepspeed`.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
num_machines: 1
num_processes: 8
deepspeed_config:
  zero_stage: 1
  gradient_clipping: 1.0  # DeepSpeed clips by itself, and not by max_gradient_norm
  zero3_init_flag: false

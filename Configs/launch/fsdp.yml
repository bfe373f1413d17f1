# accelerate launch --config_file Configs/launch/fsdp.yml train_speechlm.py -p Configs/speechlm_finetune.yml
# Divides weights, gradients and the optimiser's state among the GPUs. See docs/training.md.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
mixed_precision: bf16
num_machines: 1
num_processes: 8  # GPUs in all; --num_processes overrides it
use_cpu: false
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_cpu_ram_efficient_loading: false  # every process keeps the whole model, to validate with

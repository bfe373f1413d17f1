# accelerate launch --config_file Configs/launch/deepspeed.yml train_speechlm.py -p Configs/speechlm_finetune.yml
# docs/training.md says which DeepSpeed to install. Accumulation and clipping come from the recipe.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
mixed_precision: bf16
num_machines: 1
num_processes: 8  # GPUs in all; --num_processes overrides it
use_cpu: false
deepspeed_config:
  zero_stage: 2  # 1 divides the optimiser's state, 2 the gradients too, and 3 the weights too
  zero3_init_flag: false  # every process keeps the whole model, to validate with
  deepspeed_multinode_launcher: standard

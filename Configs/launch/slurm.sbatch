#!/bin/bash
# sbatch Configs/launch/slurm.sbatch train_vits.py -p Configs/vits.yml ...
#
# Submit it from the project's folder, with the environment activated. Its arguments go to
# `accelerate launch`, so flags may come before the script. Submit it again to continue the run.
# See docs/training.md.
#SBATCH --job-name=voxloop
#SBATCH --nodes=2
#SBATCH --gpus-per-node=8
#SBATCH --ntasks-per-node=1  # one launcher, which starts a process for each GPU
#SBATCH --cpus-per-task=64
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300  # so many seconds before the time is up, the run saves and ends
set -euo pipefail

# How long the launcher then waits for the save. Its own 30 s are too few for a large model.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=240

nodes=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
processes=$((SLURM_NNODES * ${PROCESSES_PER_NODE:-$SLURM_GPUS_ON_NODE}))

# With one process, Accelerate's launcher would kill the run 5 s after the signal, in mid-save.
# So it only turns the flags into environment variables, and the script runs without it.
if [[ $processes == 1 ]]; then
    flags=()
    while [[ $1 != *.py ]]; do flags+=("$1"); shift; done
    lines=$(accelerate launch --num_processes 1 "${flags[@]}" --no_python env | grep ^ACCELERATE_)
    mapfile -t variables <<<"$lines"
    exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" env "${variables[@]}" python "$@"
fi

# Accelerate refuses --multi_gpu beside FSDP and DeepSpeed.
[[ $1 == --config_file* ]] || set -- --multi_gpu "$@"

# Only a task knows its node's rank. `exec` leaves no shell for the signal to end.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' voxloop \
    --num_machines "$SLURM_NNODES" --num_processes "$processes" \
    --main_process_ip "${nodes[0]}" --main_process_port $((20000 + SLURM_JOB_ID % 10000)) "$@"

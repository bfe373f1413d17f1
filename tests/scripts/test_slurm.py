"""The SLURM job, with stand-ins for `srun` and `scontrol`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from support import ROOT

# Its save takes longer than the 5 s that Accelerate's launcher leaves a single process.
SLOW_SAVER = """
import os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print(os.environ["ACCELERATE_MIXED_PRECISION"], sys.argv[1:], flush=True)
signal.sigwait([signal.SIGTERM])
time.sleep(6)
print("saved")
"""


def test_a_single_process_gets_its_flags_and_the_time_to_save(tmp_path):
    for name, command in {"srun": 'shift; exec "$@"', "scontrol": "echo node1"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{command}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "slow saver.py").write_text(SLOW_SAVER)
    search_path = [str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]
    job_variables = {
        "PATH": os.pathsep.join(search_path),
        "SLURM_JOB_ID": "1",
        "SLURM_JOB_NODELIST": "node1",
        "SLURM_NNODES": "1",
        "SLURM_NODEID": "0",
        "SLURM_GPUS_ON_NODE": "1",
        "SLURM_CPUS_PER_TASK": "1",
    }
    arguments = "--mixed_precision", "bf16", "slow saver.py", "--set", "a=[b, c]"
    with subprocess.Popen(
        ["bash", ROOT / "Configs/launch/slurm.sbatch", *arguments],
        cwd=tmp_path,
        env=os.environ | job_variables,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        first_line = job.stdout.readline()
        os.killpg(job.pid, signal.SIGTERM)
        assert first_line == "bf16 ['--set', 'a=[b, c]']\n"
        assert job.stdout.read() == "saved\n"
    assert job.returncode == 0

import shutil
from types import SimpleNamespace

import pytest
import torch
from support import succeeds, train

from data.batches import workers as loader_workers

GPU = torch.device("cuda")


@pytest.fixture
def shared_memory(monkeypatch, tmp_path):
    usage = SimpleNamespace(free=0)
    monkeypatch.setattr(loader_workers, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(loader_workers, "cores_per_process", lambda: 16)
    real_usage = shutil.disk_usage
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: usage if path == tmp_path else real_usage(path)
    )
    return usage


def ten_megabytes():
    return torch.empty(2_000_000), {"lengths": torch.empty(250_000, dtype=torch.int64)}, ["an id"]


@pytest.mark.parametrize(
    ("megabytes", "processes", "workers"), [(8000, 1, 8), (64, 1, 2), (64, 2, 0), (5, 1, 0)]
)
def test_workers_are_fitted_to_shared_memory(
    megabytes, processes, workers, shared_memory, monkeypatch, messages
):
    shared_memory.free = megabytes * 10**6
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    assert loader_workers.worker_count(None, GPU, ten_megabytes) == workers
    assert any("--shm-size" in line for line in messages) == (workers < 8)


def test_a_run_without_shared_memory_loads_its_own_batches(shared_memory, corpus, tmp_path):
    settings = "max_steps=1", "dataset_params.loader_workers=2"
    output = succeeds(train(corpus, tmp_path / "run", *settings))
    assert "0 workers load batches in place of 2" in output

"""The speech language model under FSDP and DeepSpeed, by the shipped launch files, on a CPU."""

import importlib.metadata
import os
import sys
from pathlib import Path

import pytest
import speech_lms
import torch
from every_script import ARGUMENTS, job, notes_of, program, train
from forks import run_on_two_forks, two_processes
from run_folders import metrics, model_weights, same_at_step
from safetensors.torch import load_file
from support import ROOT, fails, run, succeeds

from utils.errors import UserError
from utils.run.hardware.sharding import launch as sharded_launch
from utils.run.hardware.sharding.fsdp import FsdpOptimizers
from utils.run.settings import OptimizerSettings

DEEPSPEED = Path(sys.prefix, "deepspeed")  # where the Makefile puts it
OPTIONS = ["max_steps=4", "batch_size=1", "validate_every=2", "keep_checkpoints=9"]
OPTIONS += ["optimizer_params={eps: 0.001, max_grad_norm: 0.2}"]  # so that scale matters


@pytest.fixture(scope="module")
def plain(corpus, tmp_path_factory):
    """Each variant's options, and its run on one process that accumulates a step's batches."""
    folder = tmp_path_factory.mktemp("plain")
    text_model = speech_lms.write_text_model(folder / "text")
    variants = {
        "full": [*OPTIONS, "optimizer_params.freeze=[transformer.model.norm]"],
        "lora": [*OPTIONS, f"pretrained_model={text_model}", "lora.rank=2"],
    }
    variants["lora"] += ["gradient_checkpointing=true"]
    for name, options in variants.items():
        succeeds(speech_lms.train(corpus, folder / name, *options, "gradient_accumulation_steps=4"))
    return folder, variants


def checkpoint_tensors(folder, file):
    """The last checkpoint's tensors, without the random states that each process has."""
    tensors = load_file(folder / "checkpoints/step_4" / file)
    return {name: tensor for name, tensor in tensors.items() if not name.startswith("random/")}


def assert_alike(folder, reference):
    for file in ("model.safetensors", "training.safetensors"):
        found, expected = checkpoint_tensors(folder, file), checkpoint_tensors(reference, file)
        torch.testing.assert_close(found, expected, atol=1e-6, rtol=1e-4)


def figures(folder):
    first, *_, last = metrics(folder)
    names = "train/loss", "train/grad_norm_speechlm", "train/lr_speechlm"
    return [first["val/loss"] - last["val/loss"], *(last[name] for name in names)]


@pytest.mark.skipif(os.name != "posix", reason="needs gloo on the loopback interface")
@pytest.mark.parametrize("backend", ["fsdp", "deepspeed"])
def test_it_trains_as_one_process_does_and_resumes_exactly(backend, plain, corpus, tmp_path):
    if backend == "deepspeed" and not DEEPSPEED.is_dir():
        pytest.skip(f"needs DeepSpeed in {DEEPSPEED}, where `make test` installs it")
    reference, variants = plain
    jobs = []

    def add(name, variant, earlier_run=None, stage="2", precision="no", fault=None):
        options = [*variants[variant], "gradient_accumulation_steps=2"]
        if earlier_run:
            options.append(f"resume_from={earlier_run / 'checkpoints/step_2'}")
        launch = {"ACCELERATE_MIXED_PRECISION": precision, "ACCELERATE_DEEPSPEED_ZERO_STAGE": stage}
        jobs.append(job("train_speechlm", corpus, tmp_path / name, *options, fault=fault, **launch))

    add("full", "full", stage="3")
    add("continued", "lora", reference / "lora", stage="3")
    add("lora", "lora", stage="1")
    add("nan", "full", precision="bf16", fault="nan")
    for variant in variants:
        add(f"{variant}-bf16", variant, precision="bf16")
        add(f"{variant}-resumed", variant, tmp_path / f"{variant}-bf16", precision="bf16")
    launch = two_processes(f"--config_file={ROOT / 'Configs/launch' / backend}.yml")
    if backend == "fsdp":
        output = run_on_two_forks(*program(jobs), launch=launch)
    else:  # Accelerate looks for DeepSpeed when it is imported, so a fork would not have it
        path = os.pathsep.join([str(DEEPSPEED), os.environ["PYTHONPATH"]])
        variables = {"PYTHONPATH": path, "DS_ACCELERATOR": "cpu"}
        output = run(*launch, *program(jobs), **variables, GLOO_SOCKET_IFNAME="lo")
    assert f"2 processes under {backend.upper()}, precision bf16" in output

    size = sum(map(torch.numel, model_weights(reference / "full").values()))
    assert all(notes["held"] < 0.55 * size for notes in notes_of(tmp_path / "full"))
    for name, variant in {"full": "full", "continued": "lora", "lora": "lora"}.items():
        assert_alike(tmp_path / name, reference / variant)
    for variant in variants:
        expected = figures(reference / variant)
        assert figures(tmp_path / variant) == pytest.approx(expected, rel=1e-3)
        assert figures(tmp_path / f"{variant}-bf16") == pytest.approx(expected, rel=0.05)
        assert same_at_step(4, tmp_path / f"{variant}-bf16", tmp_path / f"{variant}-resumed")
    assert metrics(tmp_path / "nan")[-1]["train/skipped_steps"] == 1
    weights = model_weights(tmp_path / "nan")
    assert all(weight.isfinite().all() for weight in weights.values())
    alone = speech_lms.train(
        corpus, tmp_path / "full", *variants["full"], "max_steps=5", "resume_from=step_4"
    )
    assert "Resuming" in succeeds(alone)


@pytest.mark.parametrize("script", ARGUMENTS)
def test_sharding_that_would_not_happen_is_refused(script, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    reason = "passes over" if script == "train_speechlm" else "serves train_speechlm.py alone"
    assert reason in fails(train(script, corpus, tmp_path, "max_steps=1"))


def test_an_unknown_release_of_deepspeed_is_refused(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_DEEPSPEED", "true")
    monkeypatch.setattr(sharded_launch, "is_deepspeed_available", lambda: True)
    monkeypatch.setattr(importlib.metadata, "version", lambda package: "0.99.0")
    with pytest.raises(UserError, match=r"(?s)deepspeed 0\.99\.0.*pip install 'deepspeed>="):
        sharded_launch.requested_sharding(can_shard=True)


def test_muon_is_refused_since_it_needs_whole_matrices():
    with pytest.raises(UserError, match=r"optimizer_params\.method to adamw"):
        FsdpOptimizers(None, "model", torch.nn.Linear(8, 8), OptimizerSettings(method="muon"))

"""The speech language model under FSDP and DeepSpeed, by the shipped launch files, on a CPU."""

import importlib.metadata
import os
import sys
from pathlib import Path

import pytest
import speech_lms
import torch
from every_script import ARGUMENTS, job, notes_of, program, train
from safetensors.torch import load_file
from support import ROOT, read_lines, run, same_checkpoint, succeeds, two_processes

from utils.errors import UserError
from utils.sharding import launch as sharded_launch

DEEPSPEED = Path(sys.prefix, "deepspeed")  # where the Makefile puts it
OPTIONS = ["max_steps=4", "batch_size=1", "validate_every=2", "keep_checkpoints=9"]
OPTIONS += ["optimizer_params={eps: 0.001, max_grad_norm: 0.2}"]  # so that scale matters
LAST = "checkpoints/step_4"
ON_CPU = {
    "fsdp": {"ACCELERATE_USE_CPU": "true"},
    "deepspeed": {"PYTHONPATH": str(DEEPSPEED), "DS_ACCELERATOR": "cpu"},
}
FLOAT32, BF16 = ({"ACCELERATE_MIXED_PRECISION": own} for own in ("no", "bf16"))


@pytest.fixture(scope="module")
def plain(corpus, tmp_path_factory):
    """Options and runs of one process, which takes the four batches of a step one by one."""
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


def assert_alike(folder, reference):
    for name in ("model.safetensors", "training.safetensors"):
        ours, theirs = (
            {k: v for k, v in load_file(own / LAST / name).items() if not k.startswith("random/")}
            for own in (folder, reference)
        )
        torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=1e-4)


def figures(folder):
    first, *_, last = read_lines(folder / "metrics.jsonl")
    names = "train/loss", "train/grad_norm_speechlm", "train/lr_speechlm"
    return [first["val/loss"] - last["val/loss"], *(last[name] for name in names)]


@pytest.mark.skipif(os.name != "posix", reason="needs gloo on the loopback interface")
@pytest.mark.parametrize("backend", ON_CPU)
def test_it_trains_as_one_process_does_and_resumes_exactly(backend, plain, corpus, tmp_path):
    if backend == "deepspeed" and not DEEPSPEED.is_dir():
        pytest.skip(f"needs DeepSpeed in {DEEPSPEED}, where `make test` installs it")
    reference, variants = plain
    jobs = []

    def add(name, variant, start=None, stage=2, **more):
        options = [*variants[variant], "gradient_accumulation_steps=2"]
        options += [f"resume_from={start / 'checkpoints/step_2'}"] if start else []
        more = FLOAT32 | {"ACCELERATE_DEEPSPEED_ZERO_STAGE": str(stage)} | more
        jobs.append(job("train_speechlm", corpus, tmp_path / name, *options, **more))

    add("full", "full", stage=3)
    add("continued", "lora", reference / "lora", stage=3)
    add("lora", "lora", stage=1)
    add("nan", "full", fault="nan", **BF16)
    for variant in variants:
        add(f"{variant}-bf16", variant, **BF16)
        add(f"{variant}-resumed", variant, tmp_path / f"{variant}-bf16", **BF16)
    launch = two_processes(f"--config_file={ROOT / 'Configs/launch' / backend}.yml")
    output = run(*launch, *program(jobs), **ON_CPU[backend], GLOO_SOCKET_IFNAME="lo")
    assert f"2 processes under {backend.upper()}, precision bf16" in output

    whole = sum(map(torch.numel, load_file(reference / "full/model/model.safetensors").values()))
    assert all(own["held"] < 0.55 * whole for own in notes_of(tmp_path / "full"))
    for name, variant in {"full": "full", "continued": "lora", "lora": "lora"}.items():
        assert_alike(tmp_path / name, reference / variant)
    for variant in variants:
        assert figures(tmp_path / variant) == pytest.approx(figures(reference / variant), rel=1e-3)
        rounded = figures(tmp_path / f"{variant}-bf16")
        assert rounded == pytest.approx(figures(reference / variant), rel=0.05)
        assert same_checkpoint(*(tmp_path / f"{variant}-{n}" / LAST for n in ("bf16", "resumed")))
    assert read_lines(tmp_path / "nan/metrics.jsonl")[-1]["train/skipped_steps"] == 1
    assert all(
        own.isfinite().all() for own in load_file(tmp_path / "nan/model/model.safetensors").values()
    )
    assert "Resuming" in succeeds(
        speech_lms.train(corpus, tmp_path / "full", *variants["full"], "max_steps=5")
    )


@pytest.mark.parametrize("script", ARGUMENTS)
def test_sharding_that_would_not_happen_is_refused(script, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    reason = "passes over" if script == "train_speechlm" else "serves train_speechlm.py alone"
    assert reason in train(script, corpus, tmp_path, "max_steps=1").stderr


def test_an_unknown_release_of_deepspeed_is_refused(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_DEEPSPEED", "true")
    monkeypatch.setattr(sharded_launch, "is_deepspeed_available", lambda: True)
    monkeypatch.setattr(importlib.metadata, "version", lambda package: "0.99.0")
    with pytest.raises(UserError, match=r"(?s)deepspeed 0\.99\.0.*pip install 'deepspeed>="):
        sharded_launch.requested_sharding(can_shard=True)

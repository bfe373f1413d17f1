"""Trains a shipped recipe for a few steps without a network, and checks that it resumes."""

import gc
import importlib
import math
import os
import shutil
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from accelerate.state import AcceleratorState, GradientState
from common import ROOT, logged, set_flags

from training.recipes import recipe_kind
from utils.config import flatten, load_config
from utils.model_folder import WEIGHTS, read_tensors
from utils.run.hardware.cuda_graphs import RECORDED, SWITCH

STEPS = 8  # enough for a batch's shape to come again, and be replayed as a CUDA graph
# The recipes that others start from, in place of a download.
BASES = {"vits": "vits", "acoustic": "acoustic_small", "speechlm": "speechlm"}
# A GPU's kernels sum in no fixed order. Losing Adam's moments or the noise gives a drift near 1.
_MAX_DRIFT = 0.25


class Trial(NamedTuple):
    recipe: str
    precision: str
    resumes: bool


class Outcome(NamedTuple):
    gigabytes: float = math.nan  # at the peak: on the GPU, or else resident
    graphs: int = 0  # the CUDA graphs that were recorded
    drift: float | None = None
    failure: str = ""


@cache
def keys_of(recipe: str) -> Mapping[str, object]:
    """Every dotted key of a recipe, with the defaults that its file leaves out."""
    schema = importlib.import_module(f"train_{recipe_kind(recipe)}").Recipe
    return flatten(load_config(schema, ROOT / f"Configs/{recipe}.yml").model_dump())


def base_of(recipe: str) -> str | None:
    return BASES[recipe_kind(recipe)] if keys_of(recipe)["pretrained_model"] else None


def attempt(trial: Trial, scratch: Path, overrides: Sequence[str], deadline: float) -> Outcome:
    """Runs one trial in this process. `scratch` holds `bert`, `wavlm` and the base models."""
    if time.time() > deadline:
        return Outcome(failure="no time was left")
    os.environ["ACCELERATE_MIXED_PRECISION"] = trial.precision
    os.environ[SWITCH] = str(int(torch.cuda.is_available()))
    os.fsync = lambda _: None  # type: ignore[assignment]  # the files are about to be deleted
    folder = scratch / f"{trial.recipe}-{trial.precision}"
    with (scratch / f"{folder.name}.log").open("w", encoding="utf-8") as log:
        try:
            with redirect_stdout(log), redirect_stderr(log):
                settings = [*offline_settings(trial.recipe, scratch), *overrides]
                return _train_and_resume(trial, folder, settings)
        except Exception as error:
            traceback.print_exc(file=log)
            return Outcome(failure=f"{type(error).__name__}: {' '.join(str(error).split())[:150]}")
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def offline_settings(recipe: str, scratch: Path) -> list[str]:
    """Overrides that keep the recipe's sizes, begin every stage at once, and avoid downloads."""
    keys = keys_of(recipe)
    settings: dict[str, object] = {
        key: 0 for key in keys if key.endswith(("start_step", "_start")) or "loss_starts." in key
    }
    settings |= {key: scratch / "bert" for key in keys if key.startswith("model.inputs.bert.")}
    shortened = {
        "alignment_steps": 0,
        "lesson.sentences": 4,
        "aligner_steps": 10,
        "sample_seconds": 0.1,
    }
    settings |= {key: value for key, value in shortened.items() if key in keys}
    if keys.get("alignment_noise"):
        settings["alignment_noise_steps"] = 2
    if keys.get("model.inputs.style"):
        settings["model.inputs.style"] = "resemblyzer"
    if keys.get("wavlm_discriminator.model"):
        settings["wavlm_discriminator.model"] = scratch / "wavlm"
    if keys.get("text.language") == "ja":  # the demo corpus is English
        settings |= {"text.language": "en", "model.inputs.bert.en": scratch / "bert"}
        settings["model.inputs.bert.ja"] = "null"
    if base := base_of(recipe):
        settings["pretrained_model"] = scratch / base
    if recipe_kind(recipe) == "speechlm":
        settings |= {"phrases": [], "sampling.max_seconds": 1}
        settings |= {"aligner_steps": 10, "model.codec.decoder_steps": 2}
    settings |= {"max_steps": STEPS, "max_minutes": "null", "log_every": 1, "validation_samples": 1}
    settings |= {"dataset_params.loader_workers": 0, "dataset_params.val_max_clips": 1}
    return [f"{key}={value}" for key, value in settings.items()]


def _train_and_resume(trial: Trial, folder: Path, settings: Sequence[str]) -> Outcome:
    whole, resumed = folder / "whole", folder / "resumed"
    half = STEPS // 2
    _train(trial.recipe, whole, *settings, f"save_every={half if trial.resumes else STEPS}")
    used = logged(whole, "perf/gpu_memory_gigabytes") or logged(whole, "perf/memory_gigabytes")
    if None in logged(whole, "val/loss") + logged(whole, "val/mel"):
        raise ArithmeticError("a validation loss is not finite")
    if trial.recipe in BASES.values():
        with suppress(OSError):  # the trial of another precision was first
            (whole / "model").rename(folder.parent / trial.recipe)
    graphs = (whole / "train.log").read_text(encoding="utf-8").count(RECORDED)
    if not trial.resumes:
        return Outcome(max(used), graphs)
    _train(trial.recipe, resumed, *settings, f"resume_from={whole}/checkpoints/step_{half}")
    end = _weights(whole, STEPS)
    drift = float((_weights(resumed, STEPS) - end).norm() / (_weights(whole, half) - end).norm())
    failure = "" if drift <= _MAX_DRIFT else "the resumed run went astray"
    return Outcome(max(used), graphs, drift, failure)


def _train(recipe: str, run: Path, *settings: str) -> None:
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
    if torch.cuda.is_initialized():
        gc.collect()  # autocast's wrapper puts the last trial's networks in a cycle
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    arguments = set_flags([*settings, f"log_dir={run}"])
    script = importlib.import_module(f"train_{recipe_kind(recipe)}")
    script.main([f"-p{ROOT}/Configs/{recipe}.yml", *arguments], standalone_mode=False)


def _weights(run: Path, step: int) -> torch.Tensor:
    tensors = read_tensors(run / f"checkpoints/step_{step}" / WEIGHTS)
    return torch.cat([tensors[name].flatten().double() for name in sorted(tensors)])

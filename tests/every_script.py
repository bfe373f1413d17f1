"""Tiny runs of all five scripts. As a program, it runs several of them, and notes what they do.

Starting Python costs more than such a run, so one launch serves them all.
"""

import hashlib
import importlib
import json
import multiprocessing
import os
import signal
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import acoustic_models
import speech_lms
import torch
import vocoders
from accelerate import Accelerator
from accelerate.data_loader import DataLoaderShard
from support import ROOT, call, reset_accelerate, training_arguments

from data.cache import FeatureCache
from utils.optimizers import Optimizers
from utils.steps import Steps


def _aligner_arguments(corpus, folder, *overrides):
    settings = [f"train_data={corpus}", f"log_dir={folder}", "max_minutes=null", "batch_size=2"]
    settings += ["log_every=1", "save_every=2", "validation_samples=0", *overrides]
    return ["-p", ROOT / "Configs/aligner.yml", *(f"--set={own}" for own in settings)]


ARGUMENTS = {
    "train_vits": training_arguments,
    "train_aligner": _aligner_arguments,
    "train_vocoder": partial(vocoders.arguments, "vocoder"),
    "train_acoustic": acoustic_models.arguments,
    "train_speechlm": speech_lms.arguments,
}


def train(script, corpus, folder, *overrides):
    return call(
        importlib.import_module(script).main, *ARGUMENTS[script](corpus, folder, *overrides)
    )


def job(script, corpus, folder, *overrides, fault=None):
    """`fault` befalls rank 1 in the third step: `nan` or `death`."""
    arguments = list(map(str, ARGUMENTS[script](corpus, folder, *overrides)))
    return {"script": script, "arguments": arguments, "folder": str(folder), "fault": fault}


def program(jobs, start_method="fork"):
    return __file__, json.dumps(jobs), start_method


def notes_of(folder, ranks=2):
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(ranks)]


def _watch(notes):
    """Wrap what every script uses, so that it writes into `notes`."""

    def before(owner, name, note):
        original = getattr(owner, name)
        setattr(owner, name, lambda *given, **named: original(*note(*given) or given, **named))

    def counted(steps, _):
        notes["train"].append([clip for batch in steps.batches for clip in batch.ids])

    def stepped(optimizers, *_):
        notes["networks"] = optimizers.networks.values()

    def computed(*_):
        notes["computed"] += 1

    def spoilt(accelerator, loss):
        if notes["fault"] and accelerator.process_index == 1 and len(notes["train"]) == 2:
            if notes["fault"] == "death":
                os.kill(os.getpid(), signal.SIGKILL)
            return accelerator, loss * torch.nan
        return None

    def batches(loader, iterate=DataLoaderShard.__iter__):
        for batch in iterate(loader):
            notes["val"] += [] if torch.is_grad_enabled() else batch.ids
            yield batch

    before(Steps, "count", counted)
    before(Optimizers, "step", stepped)
    before(FeatureCache, "_compute", computed)
    before(Accelerator, "backward", spoilt)
    DataLoaderShard.__iter__ = batches


def _run(jobs):
    notes, end_training = {}, Accelerator.end_training
    _watch(notes)
    for own in jobs:
        notes.update(train=[], val=[], computed=0, fault=own["fault"])
        # The processes cannot form a group a second time.
        Accelerator.end_training = end_training if own is jobs[-1] else lambda _: None
        try:
            importlib.import_module(own["script"]).main(own["arguments"])
        except SystemExit as ending:
            if ending.code:
                raise
        weights = [tensor for own in notes.pop("networks") for tensor in own.state_dict().values()]
        notes["weights"] = hashlib.sha1(b"".join(t.numpy().tobytes() for t in weights)).hexdigest()
        Path(own["folder"], f"rank{os.environ.get('RANK', 0)}.json").write_text(json.dumps(notes))
        reset_accelerate()


if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[2])
    _run(json.loads(sys.argv[1]))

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
from accelerate import Accelerator, DistributedType, PartialState
from accelerate.data_loader import DataLoaderShard
from accelerate.state import AcceleratorState
from support import ROOT, call, reset_accelerate, training_arguments

from data.cache import FeatureCache
from utils.run.logs import TrainingLog
from utils.run.steps import Steps


def _aligner_arguments(corpus, folder, *overrides):
    settings = [f"train_data={corpus}", f"log_dir={folder}", "max_minutes=null", "batch_size=2"]
    settings += ["log_every=1", "save_every=2", "validation_samples=0", *overrides]
    return ["-p", ROOT / "Configs/aligner.yml", *(f"--set={own}" for own in settings)]


ARGUMENTS = {
    "train_vits": training_arguments,
    "train_aligner": _aligner_arguments,
    "train_vocoder": partial(vocoders.arguments, "vocoder_vocos_small"),
    "train_acoustic": acoustic_models.arguments,
    "train_speechlm": speech_lms.arguments,
}


def train(script, corpus, folder, *overrides):
    return call(
        importlib.import_module(script).main, *ARGUMENTS[script](corpus, folder, *overrides)
    )


def job(script, corpus, folder, *overrides, fault=None, **environment):
    """`fault` befalls rank 1 in the third step: `nan` or `death`."""
    arguments = list(map(str, ARGUMENTS[script](corpus, folder, *overrides)))
    given = {"script": script, "arguments": arguments, "folder": str(folder)}
    return given | {"fault": fault, "environment": environment}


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

    def logged(_log, _run, _steps, optimizers):
        notes["networks"] = optimizers.networks.values()
        if model := getattr(optimizers, "model", None):
            shards = (
                getattr(p, "ds_tensor", getattr(p, "_local_tensor", p)) for p in model.parameters()
            )
            notes["held"] = sum(map(torch.numel, shards))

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
    before(TrainingLog, "__init__", logged)
    before(FeatureCache, "_compute", computed)
    before(Accelerator, "backward", spoilt)
    DataLoaderShard.__iter__ = batches


def _allow_sharding_on_a_cpu():
    """Accelerate takes FSDP and DeepSpeed up only beside a GPU, though both run anywhere."""
    original = AcceleratorState.__init__
    if os.environ.get("ACCELERATE_USE_DEEPSPEED"):
        # Its shared-memory shortcut would compile for two minutes.
        importlib.import_module("deepspeed.comm.torch").build_shm_op = lambda: None
        PartialState._prepare_backend = lambda *_: ("gloo", DistributedType.MULTI_CPU)

    def start(state, *given, fsdp_plugin=None, **named):
        original(state, *given, fsdp_plugin=fsdp_plugin, **named)
        if fsdp_plugin:
            state.fsdp_plugin = fsdp_plugin
            state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
            if state.mixed_precision != "no":
                fsdp_plugin.set_mixed_precision(state.mixed_precision)

    AcceleratorState.__init__ = start


def _run(jobs):
    notes, end_training = {}, Accelerator.end_training
    _watch(notes)
    _allow_sharding_on_a_cpu()
    for own in jobs:
        notes.update(train=[], val=[], computed=0, fault=own["fault"])
        os.environ.update(own["environment"])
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

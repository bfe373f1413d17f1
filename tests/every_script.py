"""Tiny runs of all five scripts. As a program, it runs several of them, and notes what they do.

Starting Python costs more than such a run, so one launch serves them all.
"""

import gc
import hashlib
import importlib
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
if __name__ == "__main__":
    gc.disable()  # during the imports, as in conftest.py

import acoustic_models
import speech_lms
import torch
import vocoders
from accelerate import Accelerator, DistributedType, PartialState
from accelerate.data_loader import DataLoaderShard
from accelerate.state import AcceleratorState
from support import IN_EVERY_RUN, call, recipe_arguments, reset_accelerate, training_arguments

from data.cache import FeatureCache
from utils.run.logs import TrainingLog
from utils.run.steps import Steps


def _aligner_arguments(corpus, folder, *overrides):
    return recipe_arguments("aligner", corpus, folder, *IN_EVERY_RUN, "batch_size=2", *overrides)


ARGUMENTS = {
    "train_vits": training_arguments,
    "train_aligner": _aligner_arguments,
    "train_vocoder": partial(vocoders.arguments, "vocoder_vocos_small"),
    "train_acoustic": acoustic_models.arguments,
    "train_speechlm": speech_lms.arguments,
}


def train(script, corpus, folder, *overrides):
    arguments = ARGUMENTS[script](corpus, folder, *overrides)
    return call(importlib.import_module(script).main, *arguments)


def job(script, corpus, folder, *overrides, fault=None, **environment):
    """One run for `program`. `fault` befalls rank 1 in the third step: `nan` or `death`."""
    arguments = ARGUMENTS[script](corpus, folder, *overrides)
    return job_with_arguments(script, folder, arguments, fault, **environment)


def job_with_arguments(script, folder, arguments, fault=None, **environment):
    """A job for another recipe than the script's usual one. `folder` is its `log_dir`."""
    command = {"script": script, "arguments": arguments, "environment": environment}
    return command | {"folder": str(folder), "fault": fault}


def program(jobs):
    """The arguments with which Python runs these jobs, one after another."""
    return __file__, json.dumps(jobs)


def notes_of(folder, ranks=2):
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(ranks)]


def _shard_of(weight):
    """This process's part of a parameter, under DeepSpeed or FSDP."""
    return getattr(weight, "ds_tensor", getattr(weight, "_local_tensor", weight))


def _watch(notes):
    """Wrap what every script uses, so that it writes into `notes`."""
    count = Steps.count
    open_log = TrainingLog.__init__
    compute = FeatureCache._compute
    backward = Accelerator.backward
    iterate = DataLoaderShard.__iter__

    def note_training_clips(steps, update):
        notes["train"].append([clip for batch in steps.batches for clip in batch.ids])
        count(steps, update)

    def note_networks(log, run, steps, optimizers):
        notes["networks"] = optimizers.networks.values()
        if sharded := getattr(optimizers, "model", None):
            notes["held"] = sum(_shard_of(weight).numel() for weight in sharded.parameters())
        open_log(log, run, steps, optimizers)

    def note_computing(*args, **kwargs):
        notes["computed"] += 1
        return compute(*args, **kwargs)

    def backward_with_fault(accelerator, loss, **kwargs):
        if notes["fault"] and accelerator.process_index == 1 and len(notes["train"]) == 2:
            if notes["fault"] == "death":
                os.kill(os.getpid(), signal.SIGKILL)
            loss = loss * torch.nan
        backward(accelerator, loss, **kwargs)

    def note_validation_clips(loader):
        for batch in iterate(loader):
            if not torch.is_grad_enabled():
                notes["val"] += batch.ids
            yield batch

    Steps.count = note_training_clips
    TrainingLog.__init__ = note_networks
    FeatureCache._compute = note_computing
    Accelerator.backward = backward_with_fault
    DataLoaderShard.__iter__ = note_validation_clips


def _allow_sharding_on_a_cpu():
    """Accelerate takes FSDP and DeepSpeed up only beside a GPU, though both run anywhere."""
    original = AcceleratorState.__init__
    if os.environ.get("ACCELERATE_USE_DEEPSPEED"):
        # Its shared-memory shortcut would compile for two minutes.
        importlib.import_module("deepspeed.comm.torch").build_shm_op = lambda: None
        PartialState._prepare_backend = lambda *_: ("gloo", DistributedType.MULTI_CPU)

    def start(state, *args, fsdp_plugin=None, **kwargs):
        original(state, *args, fsdp_plugin=fsdp_plugin, **kwargs)
        if fsdp_plugin:
            state.fsdp_plugin = fsdp_plugin
            state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
            if state.mixed_precision != "no":
                fsdp_plugin.set_mixed_precision(state.mixed_precision)

    AcceleratorState.__init__ = start


def _run(jobs):
    notes = {}
    end_training = Accelerator.end_training
    _watch(notes)
    _allow_sharding_on_a_cpu()
    gc.freeze()
    gc.enable()
    os.fsync = os.fstat  # do not wait for the disk
    for job in jobs:
        notes.update(train=[], val=[], computed=0, fault=job["fault"])
        os.environ.update(job["environment"])
        # The processes cannot form a group a second time.
        Accelerator.end_training = end_training if job is jobs[-1] else lambda _: None
        try:
            importlib.import_module(job["script"]).main(job["arguments"])
        except SystemExit as ending:
            if ending.code:
                raise
        digest = hashlib.sha1()
        for network in notes.pop("networks"):
            for weight in network.state_dict().values():
                digest.update(weight.numpy().tobytes())
        notes["weights"] = digest.hexdigest()
        Path(job["folder"], f"rank{os.environ['RANK']}.json").write_text(json.dumps(notes))
        reset_accelerate()


if __name__ == "__main__":
    _run(json.loads(sys.argv[1]))

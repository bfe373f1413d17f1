"""Reads and compares what runs have written."""

from safetensors.numpy import load_file
from support import read_lines

from utils.model_folder import WEIGHTS, read_tensors


def metrics(run):
    return read_lines(run / "metrics.jsonl")


def model_weights(run):
    return read_tensors(run / "model" / WEIGHTS)


def same_tensors(first_file, second_file):
    first, second = load_file(first_file), load_file(second_file)
    return first.keys() == second.keys() and all(
        first[name].tobytes() == second[name].tobytes() for name in first
    )


def same_checkpoint(first, second):
    names = ("model.safetensors", "training.safetensors")
    return all(same_tensors(first / name, second / name) for name in names)


def same_at_step(step, first_run, second_run):
    checkpoint = f"checkpoints/step_{step}"
    return same_checkpoint(first_run / checkpoint, second_run / checkpoint)

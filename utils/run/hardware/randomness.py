"""The state of the global random generators: torch's, on the host and a device, and the others."""

import math
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor


def random_state(device: torch.device) -> dict[str, Tensor]:
    """Only edited scripts draw from Python's and NumPy's generators, but they too must resume."""
    _, python_words, python_gaussian = random.getstate()
    _, numpy_words, *numpy_rest = np.random.get_state()
    spare = math.inf if python_gaussian is None else python_gaussian
    state = {
        "cpu": torch.get_rng_state(),
        "python": torch.tensor([*python_words, spare], dtype=torch.float64),
        "numpy": torch.from_numpy(np.append(numpy_words, numpy_rest)),
    }
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def set_random_state(state: Mapping[str, Tensor], device: torch.device) -> None:
    torch.set_rng_state(state["cpu"].clone())
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type].clone(), device)
    if "python" in state:  # a checkpoint may hold torch's alone
        *words, spare = state["python"].tolist()
        random.setstate((3, tuple(map(int, words)), None if spare == math.inf else spare))
        *words, position, has_spare, spare = state["numpy"].tolist()
        keys = np.array(words, np.uint32)
        np.random.set_state(("MT19937", keys, int(position), int(has_spare), spare))


@contextmanager
def separate_random_stream(device: torch.device, seed: int) -> Iterator[None]:
    """The block draws from `seed`, and what follows it draws as if the block had not run."""
    before = random_state(device)
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        set_random_state(before, device)

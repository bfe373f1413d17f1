"""Replays a training pass as a CUDA graph, so that the GPU does not wait for Python.

A VITS pass is thousands of small kernels, each of which Python would otherwise have to launch.
"""

import os
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from utils.console import logger
from utils.run.hardware.compiling import compiles
from utils.run.hardware.randomness import random_state
from utils.run.optimizers import Optimizers

Batch = TypeVar("Batch")
Stage = TypeVar("Stage", bound=Hashable)
Losses = dict[str, Tensor]

SWITCH = "VOXLOOP_CUDA_GRAPHS"  # 1 in the environment switches them on
RECORDED = "Recorded CUDA graph"  # begins a line of the run's log
# The graphs keep their memory, and a pass that is not replayed needs as much again beside it.
_MOST_MEMORY_SHARE = 0.4
_MOST_GRAPHS = 64


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]  # the batch's tensors, where the graph reads them
    losses: Losses
    reached: list[nn.Parameter]  # the parameters that get a gradient


class ReplayedPass(Generic[Batch, Stage]):
    """Call it as you would `backpropagate(batch, stage)`, which returns the batch's losses.

    With `SWITCH` set and one GPU, the second pass with the same shapes and stage is recorded, and
    later ones replay its kernels without running its Python. So all that changes during a run must
    reach the pass as a tensor of the batch or a field of the stage.
    """

    def __init__(
        self, backpropagate: Callable[[Batch, Stage], Losses], optimizers: Optimizers
    ) -> None:
        self._backpropagate = backpropagate
        self._device = optimizers.accelerator.device
        networks = optimizers.networks.values()
        self._parameters = [parameter for network in networks for parameter in network.parameters()]
        self._is_on = os.environ.get(SWITCH) == "1"
        self._seen: set[Hashable] = set()
        self._recordings: dict[Hashable, Recording] = {}
        # All graphs write here, or each would keep a copy of every gradient.
        self._gradients: dict[nn.Parameter, Tensor] = {}
        if self._is_on and not _can_replay(optimizers):
            self._switch_off("they need one CUDA GPU, no accumulation and no compiling")
        elif SWITCH not in os.environ and _can_replay(optimizers):
            logger.info(
                f"With {SWITCH}=1 before the command, vits.yml trains several times as fast on an "
                "H200. For an edited script, first read about CUDA graphs in docs/training.md."
            )

    def __call__(self, batch: Batch, stage: Stage) -> Losses:
        if not self._is_on:
            return self._backpropagate(batch, stage)
        tensors = _tensors_of(batch)
        shapes = tuple(tensor.shape for tensor in tensors)
        trained = tuple(parameter.requires_grad for parameter in self._parameters)
        key = stage, shapes, trained
        if key in self._recordings:
            return self._replay(self._recordings[key], tensors)
        if key not in self._seen or len(self._recordings) >= _MOST_GRAPHS:
            self._seen.add(key)
            return self._rehearse(batch, stage)
        try:
            self._recordings[key] = self._record(batch, stage)
        except RuntimeError as error:
            self._switch_off(f"recording failed ({str(error).splitlines()[0][:200]})")
        else:
            return self._replay(self._recordings[key], tensors)
        return self._backpropagate(batch, stage)

    def _rehearse(self, batch: Batch, stage: Stage) -> Losses:
        """An ordinary pass, in which cuDNN and cuFFT make the plans that a recording needs."""
        state_before = _host_random_state()
        losses = self._backpropagate(batch, stage)
        total_memory = torch.cuda.get_device_properties(self._device).total_memory
        if _host_random_state() != state_before:
            self._switch_off("the pass draws random numbers on the CPU, which a graph would repeat")
        elif torch.cuda.max_memory_allocated(self._device) > _MOST_MEMORY_SHARE * total_memory:
            self._switch_off("they would need twice this batch's memory")
        return losses

    def _record(self, batch: Batch, stage: Stage) -> Recording:
        for parameter in self._parameters:
            if parameter.requires_grad and parameter not in self._gradients:
                self._gradients[parameter] = torch.empty_like(parameter)
        kept_batch = pytree.tree_map_only(Tensor, Tensor.clone, batch)
        # One graph runs at a time, so all can work in the same memory.
        pool = next((recording.graph.pool() for recording in self._recordings.values()), None)
        graph = torch.cuda.CUDAGraph()
        try:
            # "thread_local" lets the loader's thread go on pinning batches.
            with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"), _no_waiting():
                losses = self._backpropagate(kept_batch, stage)
                reached = [weight for weight in self._parameters if weight.grad is not None]
                gradients: list[Any] = [weight.grad for weight in reached]
                kept_gradients = [self._gradients[weight] for weight in reached]
                torch._foreach_copy_(kept_gradients, gradients)
        finally:
            for parameter in self._parameters:
                parameter.grad = None
        logger.debug(f"{RECORDED} {len(self._recordings) + 1}, for {stage}.")
        return Recording(graph, _tensors_of(kept_batch), losses, reached)

    def _replay(self, recording: Recording, tensors: list[Tensor]) -> Losses:
        for kept, tensor in zip(recording.inputs, tensors, strict=True):
            kept.copy_(tensor)
        recording.graph.replay()
        for parameter in recording.reached:
            parameter.grad = self._gradients[parameter]
        return {name: loss.clone() for name, loss in recording.losses.items()}

    def _switch_off(self, reason: str) -> None:
        logger.warning(f"Training goes on without CUDA graphs: {reason}.")
        self._is_on = False
        self._recordings.clear()
        self._gradients.clear()


def _can_replay(optimizers: Optimizers) -> bool:
    """A replay overwrites the gradients, and runs none of the hooks that would share them."""
    accelerator = optimizers.accelerator
    return (
        accelerator.device.type == "cuda"
        and accelerator.num_processes == 1
        and accelerator.gradient_accumulation_steps == 1
        and not compiles(accelerator)
    )


def _tensors_of(batch: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(batch) if isinstance(leaf, Tensor)]


def _host_random_state() -> list[bytes]:
    return [state.numpy().tobytes() for state in random_state(torch.device("cpu")).values()]


@contextmanager
def _no_waiting() -> Iterator[None]:
    """Make a read-back raise in Python. Once it reached CUDA, it would leave the stream broken."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)

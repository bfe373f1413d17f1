"""Measures how far an exported graph's audio is from PyTorch's."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from models.source_filter.excitation import Oscillator, offset_from_pulse
from utils.errors import UserError

TOLERANCE = 1e-3  # of full scale; float32 rounding alone can reach 2e-4
_PHASE_TOLERANCE = 0.02  # in pitch periods, after the few seconds that are checked


class Comparison(NamedTuple):
    pytorch_shape: tuple[int, ...]
    exported_shape: tuple[int, ...]
    error: float  # the largest difference between two samples; infinite if the shapes differ


class ExportCheck:
    """Runs a network in PyTorch, and its export in onnxruntime.

    A source-filter decoder places its pulses by summing the pitch. That also sums the pitch's
    rounding errors, until the two runtimes' pulses lie a fraction of a sample apart. So PyTorch
    takes over the export's phase wherever it is near its own, and the samples can be compared.
    """

    def __init__(self, network: nn.Module, path: Path) -> None:
        self._network = network
        model = onnx.load(path, format="protobuf")
        # The exporter names each node after the attribute that holds its module.
        if oscillator_nodes := [node for node in model.graph.node if "/oscillator/" in node.name]:
            model.graph.output.add(name=oscillator_nodes[-1].output[0])
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), providers=["CPUExecutionProvider"]
        )

    @torch.no_grad()
    def __call__(self, inputs: Sequence[Tensor]) -> Comparison:
        """`inputs` are the network's arguments, which the export takes in the same order."""
        names = [argument.name for argument in self._session.get_inputs()]
        arrays = {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)}
        exported_audio, *exported_phases = map(torch.from_numpy, self._session.run(None, arrays))

        oscillators = [part for part in self._network.modules() if isinstance(part, Oscillator)]
        with ExitStack() as hooks:
            for oscillator, phase in zip(oscillators, exported_phases, strict=True):
                hooks.enter_context(oscillator.register_forward_hook(partial(_adopt_phase, phase)))
            audio = self._network(*inputs)

        error = math.inf
        if audio.shape == exported_audio.shape:
            error = float((audio - exported_audio).abs().max())
        return Comparison(tuple(audio.shape), tuple(exported_audio.shape), error)

    def largest_error(self, examples: Iterable[Sequence[Tensor]]) -> float:
        """The largest error over several sets of inputs. Fails if it exceeds `TOLERANCE`."""
        errors = []
        for inputs in examples:
            pytorch_shape, exported_shape, error = self(inputs)
            if not error <= TOLERANCE:
                raise UserError(
                    f"Nothing was exported: for input of shape {tuple(inputs[0].shape)}, the audio "
                    f"has shape {exported_shape} in onnxruntime and {pytorch_shape} in PyTorch, "
                    f"and differs by {error:.2g}. Check the model with synthesize.py."
                )
            errors.append(error)
        return max(errors)


def _adopt_phase(
    exported_phase: Tensor, oscillator: nn.Module, inputs: object, phase: Tensor
) -> Tensor:
    """A forward hook for the oscillator. Both phases are `(batch, samples)`."""
    if exported_phase.shape != phase.shape:
        return phase
    is_near = offset_from_pulse(exported_phase - phase).abs() <= _PHASE_TOLERANCE
    return torch.where(is_near, exported_phase, phase)

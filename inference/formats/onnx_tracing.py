"""Traces one of our networks into an ONNX file."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.overrides import TorchFunctionMode

_OPSET = 17  # the attention's scatter needs 16, and Piper's oldest runtime reads up to 18


class PlainTransposes(TorchFunctionMode):
    """Turns `mT` into `transpose`, since the exporter knows only the latter."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if getattr(func, "__self__", None) is Tensor.mT:
            return args[0].transpose(-2, -1)
        return func(*args, **(kwargs or {}))


def trace(
    graph: nn.Module,
    inputs: Mapping[str, Tensor],
    output: str,
    free_axes: Mapping[str, Mapping[int, str]],
    metadata: Mapping[str, str],
    path: Path,
) -> None:
    """Writes `graph` to `path`. Pass a copy: its weight normalisation is folded away."""
    for module in list(graph.modules()):
        if parametrize.is_parametrized(module):
            parametrize.remove_parametrizations(module, "weight")
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            path,
            dynamo=False,  # the newer exporter cannot follow a length that the model itself decides
            opset_version=_OPSET,
            do_constant_folding=False,  # the tensors keep their names, and so can be read back
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes=free_axes,
        )
    model = onnx.load(path, format="protobuf")
    onnx.helper.set_model_props(model, dict(metadata))
    onnx.save(model, path, format="protobuf")

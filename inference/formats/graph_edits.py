"""Changes to a voice's ONNX file, made after its network has been checked against PyTorch's."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from inference.formats.onnx_tracing import trace
from inference.loudness import Leveller

_OUTPUT = "output"
_RAW_OUTPUT = "unlevelled_output"


class _LevellerGraph(nn.Module):
    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self.leveller = Leveller(sample_rate)

    def forward(self, audio: Tensor) -> Tensor:
        """Both are `(batch, 1, 1, samples)`."""
        return self.leveller(audio[:, 0, 0])[:, None, None]


def level_output(model: onnx.ModelProto, sample_rate: int) -> None:
    """Makes the graph end in a `Leveller`, since most runtimes leave the loudness as it comes."""
    axes = {name: {0: "batch_size", 3: "time"} for name in ("audio", "levelled")}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "leveller.onnx")
        example = {"audio": torch.full((1, 1, 1, sample_rate), 0.1)}
        trace(_LevellerGraph(sample_rate), example, "levelled", axes, {}, path)
        leveller = onnx.compose.add_prefix(onnx.load(path), "leveller/").graph
    _rename(model.graph, _OUTPUT, _RAW_OUTPUT)
    _rename(leveller, "leveller/audio", _RAW_OUTPUT)
    _rename(leveller, "leveller/levelled", _OUTPUT)
    model.graph.node.extend(leveller.node)
    model.graph.initializer.extend(leveller.initializer)


def multiply_scales(model: onnx.ModelProto, factors: Sequence[float]) -> None:
    """Multiplies the input `scales` (noise, length, duration noise) before the network sees it."""
    _rename(model.graph, "scales", "own_scales")
    tensor = onnx.numpy_helper.from_array(np.array(factors, np.float32), "scale_factors")
    model.graph.initializer.append(tensor)
    model.graph.node.insert(
        0, onnx.helper.make_node("Mul", ["scales", tensor.name], ["own_scales"])
    )


def replace_metadata(model: onnx.ModelProto, metadata: Mapping[str, object]) -> None:
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    """Renames a tensor for the nodes. The graph's own inputs and outputs keep their names."""
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]

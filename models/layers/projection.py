"""A linear layer with room for a low-rank update."""

from torch import Tensor, nn


class Projection(nn.Linear):
    """An optional `adapter` adds to the output, and leaves the layer's weights unchanged."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias)
        self.adapter: nn.Module | None = None

    def forward(self, input: Tensor) -> Tensor:
        output = super().forward(input)
        return output if self.adapter is None else output + self.adapter(input)

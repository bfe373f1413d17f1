"""Stores a moving average of a network's weights as the model."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Generic

import torch
from torch import Tensor

from utils.checkpoint_format import prefixed, section
from utils.model_folder import WEIGHTS, ModelCard, load_weights, read_tensors
from utils.pretrained import Network, Pretrained
from utils.run.packaging import Packaging

_TRAINED = "trained/"


class AveragedPackaging(Packaging, Generic[Network]):
    """The average is free of the last steps' noise, so a run gives a good model wherever it stops.

    It reaches back about `steps` updates; with `None`, `averaged` is the network itself. A
    checkpoint also holds the weights that train, and the tensors in `kept`. Build this before
    Accelerate prepares the network.
    """

    def __init__(
        self,
        card: ModelCard,
        model: Network,
        steps: int | None,
        device: torch.device,
        kept: Mapping[str, Tensor] = {},
    ) -> None:
        super().__init__(card, model)
        self.averaged: Network = model if steps is None else copy.deepcopy(model).to(device)
        self._steps, self._kept = steps, kept

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Take in the update that followed `step` earlier ones."""
        if self._steps is None:
            return
        # A young run looks back over a tenth of its steps, or it would remember its random start.
        share = 1 / min(self._steps, 1 + step / 10)
        pairs = zip(self.averaged.parameters(), self.model.parameters(), strict=True)
        averages, trained = zip(*(pair for pair in pairs if pair[1].requires_grad), strict=True)
        torch._foreach_lerp_(averages, trained, share)

    def weights(self) -> Mapping[str, Tensor]:
        return self.averaged.state_dict()

    def rest(self) -> Mapping[str, Tensor]:
        if self._steps is None:
            return self._kept
        return prefixed(_TRAINED, self.model.state_dict()) | dict(self._kept)

    def resume(self, folder: Path, rest: Mapping[str, Tensor]) -> None:
        weights = read_tensors(folder / WEIGHTS)
        load_weights(self.averaged, weights, folder)
        load_weights(self.model, section(_TRAINED, rest) or weights, folder)

    def start_from(self, stored: Pretrained) -> dict[str, list[str]]:
        account = super().start_from(stored)
        self.averaged.load_state_dict(self.model.state_dict())
        return account

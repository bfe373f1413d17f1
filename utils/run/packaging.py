"""How the network that trains becomes a model folder, and how it comes back from one."""

import copy
from collections.abc import Mapping
from pathlib import Path

import torch
from accelerate.utils import extract_model_from_parallel
from torch import Tensor, nn

from utils.checkpoint_format import prefixed, section
from utils.files import written_aside
from utils.model_folder import WEIGHTS, ModelCard, load_weights, read_tensors, write_model_files
from utils.pretrained import Pretrained
from utils.run.warm_start import Account, load_and_grow

_TRAINED = "trained/"


class Packaging:
    """Stores a network's weights unchanged, or their moving average over `average_steps` updates.

    The average is free of the last steps' noise, so a run gives a good model wherever it stops.
    `training_only` begins the names of the tensors that `keep_models` leaves out, and checkpoints
    also hold the `extra_tensors`. A model that is stored in another form has a subclass.
    """

    def __init__(
        self,
        card: ModelCard,
        model: nn.Module,
        average_steps: int | None = None,
        training_only: tuple[str, ...] = (),
        extra_tensors: Mapping[str, Tensor] = {},
    ) -> None:
        self.card = card
        self.model = model
        self.training_only = training_only
        self.stored_model = model  # the network whose weights a model folder holds
        if average_steps:  # the average validates in float32, as it will speak
            average = copy.deepcopy(model)
            self.stored_model = extract_model_from_parallel(average, keep_fp32_wrapper=False)
        self._average_steps = average_steps
        self._extra_tensors = extra_tensors

    @torch.no_grad()
    def update_average(self, step: int) -> None:
        """Take in the update that followed `step` earlier ones."""
        if not self._average_steps:
            return
        # A young run looks back over a tenth of its steps, or it would remember its random start.
        share = 1 / min(self._average_steps, 1 + step / 10)
        pairs = zip(self.stored_model.parameters(), self.model.parameters(), strict=True)
        trained = {average: weight for average, weight in pairs if weight.requires_grad}
        torch._foreach_lerp_(list(trained), list(trained.values()), share)
        for copied, buffer in zip(self.stored_model.buffers(), self.model.buffers(), strict=True):
            copied.copy_(buffer)  # such as a batch norm's statistics, which are averages already

    def weights(self) -> Mapping[str, Tensor]:
        return self.stored_model.state_dict()

    def unpackaged(self) -> Mapping[str, Tensor]:
        """What a checkpoint must hold beside `weights`, to put the network back exactly."""
        trained = self.model.state_dict() if self._average_steps else {}
        return prefixed(_TRAINED, trained) | dict(self._extra_tensors)

    def write(self, folder: Path, weights: Mapping[str, Tensor], **notes: float) -> None:
        """Write a model folder, whole or not at all."""
        with written_aside(folder) as aside:
            self.write_files(aside, weights, **notes)

    def write_files(self, folder: Path, weights: Mapping[str, Tensor], **notes: float) -> None:
        write_model_files(folder, self.card, weights, **notes)

    def resume(self, folder: Path, unpackaged: Mapping[str, Tensor]) -> None:
        weights = read_tensors(folder / WEIGHTS)
        if self._average_steps:
            load_weights(self.stored_model, weights, folder)
        load_weights(self.model, section(_TRAINED, unpackaged) or weights, folder)

    def start_from(self, pretrained: Pretrained) -> Account:
        account = load_and_grow(self.model, self.card, pretrained)
        if self._average_steps:
            self.stored_model.load_state_dict(self.model.state_dict())
        return account

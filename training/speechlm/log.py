"""What a language model's run reports beside any other's: its tokens, source by source."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from data.speechlm.token_batches import Tally
from utils.errors import UserError
from utils.run.folder import Run
from utils.run.hardware.processes import from_all
from utils.run.hardware.sharding.launch import is_sharded
from utils.run.logs import TrainingLog
from utils.run.optimizers import Optimizers, Update, trained_parameters
from utils.run.settings import RunSettings
from utils.run.steps import Steps


def _summed(tallies: Iterable[Tally]) -> Tally:
    return Tally._make(map(sum, zip(Tally(), *tallies, strict=True)))


class TokenLog(TrainingLog):
    """For batches with `tallies` and `slots`, and their losses `loss` and `loss/<source>`."""

    def __init__(
        self, run: Run[RunSettings], steps: Steps[Any], optimizers: Optimizers, sources: list[str]
    ) -> None:
        super().__init__(run, steps, optimizers)
        self._gradients: dict[str, Tensor] = {}
        self._counted = ["tokens", "audio_seconds", *(f"rows/{name}" for name in sources)]

    def add_step(self, losses: Sequence[Mapping[str, Tensor]], update: Update) -> None:
        """Call on every process."""
        steps = self._steps
        totals = steps.totals
        super().add_step(losses, update)
        local_tallies = [pair for batch in steps.batches for pair in batch.tallies.items()]
        tallies = list(chain.from_iterable(from_all(local_tallies)))
        whole = _summed(tally for _, tally in tallies)
        gains = [(f"rows/{source}", float(tally.rows)) for source, tally in tallies]
        for name, gain in [("tokens", whole.tokens), ("audio_seconds", whole.seconds), *gains]:
            totals[name] = totals.get(name, 0) + gain
        seconds = steps.step_seconds
        self.add_figures({"perf/tokens_per_second": whole.tokens / seconds}, seconds)
        if whole.clips:
            self.add_figures({"train/clip_seconds": whole.seconds / whole.clips}, whole.clips)

    def add_validation_batch(self, losses: Mapping[str, Tensor], batch: Any) -> None:
        for name, loss, targets in self._with_targets(losses, batch):
            self.add_validation({name: loss}, targets)

    def note_gradients(self, model: nn.Module) -> None:
        """Keep the gradients' figures for `add_health`."""
        if is_sharded(self._run.accelerator):
            raise UserError("Under FSDP and DeepSpeed, set health_figures to false.")
        scaler = self._run.accelerator.scaler
        scale = scaler.get_scale() if scaler else 1
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        if not gradients:
            raise UserError("Call log.note_gradients before optimizers.step, which clears them.")
        figures = _health("gradients", gradients)
        self._gradients = {name: figure / scale for name, figure in figures.items()}

    def add_health(self, model: nn.Module) -> None:
        self.add_figures(_health("parameters", trained_parameters(model)) | self._gradients)

    def write(self) -> None:
        if self._run.accelerator.is_main_process:
            totals = self._steps.totals
            self.add_figures({f"train/{name}": totals.get(name, 0) for name in self._counted})
        super().write()

    def _add_losses(self, losses: Sequence[Mapping[str, Tensor]]) -> None:
        self._loss_names = ["loss"]
        for batch_losses, batch in zip(losses, self._steps.batches, strict=True):
            for name, loss, targets in self._with_targets(batch_losses, batch):
                self.add_figures({f"train/{name}": loss}, targets)

    def _batch_sizes(self) -> tuple[float, float]:
        batches = self._steps.batches
        used = _summed(tally for batch in batches for tally in batch.tallies.values()).tokens
        return used, sum(batch.slots for batch in batches)

    @staticmethod
    def _with_targets(losses: Mapping[str, Tensor], batch: Any) -> list[tuple[str, Tensor, int]]:
        targets = {f"loss/{name}": tally.targets for name, tally in batch.tallies.items()}
        return [(name, loss, targets.get(name, batch.targets)) for name, loss in losses.items()]


@torch.no_grad()
def _health(title: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    count = sum(map(torch.numel, tensors))
    return {
        f"val/{title}_max_abs": torch.stack([tensor.abs().max() for tensor in tensors]).max(),
        f"val/{title}_mean_abs": torch.stack([tensor.norm(1) for tensor in tensors]).sum() / count,
        f"val/{title}_mean": torch.stack([tensor.sum() for tensor in tensors]).sum() / count,
    }

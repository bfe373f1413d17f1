"""What a language model's run reports beside any other's: its tokens, source by source."""

from collections.abc import Iterable, Mapping, Sequence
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
        steps, totals = self._steps, self._steps.totals
        super().add_step(losses, update)
        mine = [pair for batch in steps.batches for pair in batch.tallies.items()]
        everyones = [pair for theirs in from_all(mine) for pair in theirs]
        whole = _summed(tally for _, tally in everyones)
        gains = [(f"rows/{name}", float(tally.rows)) for name, tally in everyones]
        for name, gain in [("tokens", whole.tokens), ("audio_seconds", whole.seconds), *gains]:
            totals[name] = totals.get(name, 0) + gain
        seconds = steps.step_seconds
        self.add_figures({"perf/tokens_per_second": whole.tokens / seconds}, seconds)
        if whole.clips:
            self.add_figures({"train/clip_seconds": whole.seconds / whole.clips}, whole.clips)

    def add_validation_batch(self, losses: Mapping[str, Tensor], batch: Any) -> None:
        for name, loss, targets in self._each(losses, batch):
            self.add_validation({name: loss}, targets)

    def note_gradients(self, model: nn.Module) -> None:
        """For `add_health`. Call before the update, which clears them."""
        if is_sharded(self._run.accelerator):
            raise UserError("Under FSDP and DeepSpeed, set health_figures to false.")
        scaler = self._run.accelerator.scaler
        figures = _health("gradients", [p.grad for p in model.parameters() if p.grad is not None])
        self._gradients = {k: v / scaler.get_scale() if scaler else v for k, v in figures.items()}

    def add_health(self, model: nn.Module) -> None:
        self.add_figures(_health("parameters", trained_parameters(model)) | self._gradients)

    def write(self) -> None:
        if self._run.accelerator.is_main_process:
            self.add_figures({f"train/{n}": self._steps.totals.get(n, 0) for n in self._counted})
        super().write()

    def _add_losses(self, losses: Sequence[Mapping[str, Tensor]]) -> None:
        self._loss_names = ["loss"]
        for own, batch in zip(losses, self._steps.batches, strict=True):
            for name, loss, targets in self._each(own, batch):
                self.add_figures({f"train/{name}": loss}, targets)

    def _filling(self) -> tuple[float, float]:
        batches = self._steps.batches
        used = _summed(tally for batch in batches for tally in batch.tallies.values()).tokens
        return used, sum(batch.slots for batch in batches)

    @staticmethod
    def _each(losses: Mapping[str, Tensor], batch: Any) -> list[tuple[str, Tensor, int]]:
        targets = {f"loss/{name}": tally.targets for name, tally in batch.tallies.items()}
        return [(name, loss, targets.get(name, batch.targets)) for name, loss in losses.items()]


@torch.no_grad()
def _health(title: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    each = torch.stack([torch.stack([t.abs().max(), t.abs().sum(), t.sum()]) for t in tensors])
    count = sum(map(torch.numel, tensors))
    figures = each[:, 0].max(), each[:, 1].sum() / count, each[:, 2].sum() / count
    names = (f"val/{title}_{name}" for name in ("max_abs", "mean_abs", "mean"))
    return dict(zip(names, figures, strict=True))

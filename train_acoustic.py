"""Train a text-to-mel model: accelerate launch train_acoustic.py -p Configs/acoustic.yml"""

import sys
from functools import partial
from pathlib import Path
from typing import Self

import click
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn

from data.batches.acoustic import AcousticBatch
from models.acoustic.losses import duration_losses, mel_losses
from models.acoustic.model import Output
from models.aligners.attention import binarisation_losses, forward_sum_loss
from training import acoustic
from training.bookkeeping import bookkeeping
from training.hints import speaking_command
from training.losses import Weights
from utils.config import config_options
from utils.run.folder import Run, open_run
from utils.run.optimizers import Optimizers


class LossWeights(Weights):
    mel: NonNegativeFloat = 1.0
    postnet: NonNegativeFloat = 1.0
    pitch: NonNegativeFloat = 1.0
    energy: NonNegativeFloat = 1.0
    duration: NonNegativeFloat = 1.0
    ctc: NonNegativeFloat = 1.0
    binarisation: NonNegativeFloat = 1.0
    prosody: NonNegativeFloat = 1.0


class DurationWeights(Weights):
    phones: NonNegativeFloat = 1.0
    words: NonNegativeFloat = 0.0
    sentence: NonNegativeFloat = 1.0


class Recipe(acoustic.AcousticRunSettings):
    loss_weights: LossWeights = LossWeights()
    alignment_steps: NonNegativeInt = 0  # for which the predictors wait, if they have to
    loss_starts: dict[str, NonNegativeInt] = {}  # the first step of each loss that waits
    duration_weights: DurationWeights = DurationWeights()
    binarisation_ramp: PositiveInt = 1

    @model_validator(mode="after")
    def _check_starts(self) -> Self:
        if unknown := self.loss_starts.keys() - dict(self.loss_weights).keys():
            raise ValueError(f"loss_starts.{min(unknown)} is not one of the loss_weights")
        return self

    @property
    def predictors_start(self) -> int:
        """Only a model that learns its alignment from nothing has any to wait for."""
        return self.alignment_steps if self.learns_durations and not self.pretrained_model else 0

    def factors_at(self, step: int) -> dict[str, float]:
        """What multiplies each loss's weight: 0 before its start, and binarisation's ramp."""
        starts = dict(self.loss_starts)
        for name in ("pitch", "energy", "duration", "prosody"):
            starts[name] = max(starts.get(name, 0), self.predictors_start)
        factors = {name: float(step >= start) for name, start in starts.items()}
        ramp = (step + 1 - starts.get("binarisation", 0)) / self.binarisation_ramp
        return factors | {"binarisation": min(1.0, max(0.0, ramp))}


def compute_losses(
    model: nn.Module, batch: AcousticBatch, config: Recipe, step: int = sys.maxsize
) -> dict[str, Tensor]:
    """One forward pass, and means over its clips: the weighted `total`, and the rest unweighted.

    The loss of a part that the model lacks is 0.
    """
    uses_hard_alignment = step >= max(config.hard_alignment_start, config.predictors_start)
    output: Output = model(batch.text, batch.speech, uses_hard_alignment)
    real_mel = batch.speech.mel
    timing = output.prediction.timing
    attention = output.attention
    durations = duration_losses(output.log_durations, batch.text.gaps, timing)
    zeros = torch.zeros_like(output.pitch_losses)
    has_postnet = config.model.postnet.layers > 0
    clip_losses = {  # each is (batch,)
        "mel": mel_losses(output.decoded, real_mel, timing),
        "postnet": mel_losses(output.prediction.mel, real_mel, timing) if has_postnet else zeros,
        "pitch": output.pitch_losses,
        "energy": output.energy_losses,
        "duration": config.duration_weights.total(durations),
        "ctc": forward_sum_loss(attention) if attention else zeros,
        "binarisation": binarisation_losses(attention) if attention else zeros,
        "prosody": zeros if output.prosody_losses is None else output.prosody_losses,
    }
    total = config.loss_weights.total(clip_losses, config.factors_at(step))
    return {name: loss.mean() for name, loss in {"total": total, **clip_losses}.items()}


def train(run: Run[Recipe]) -> None:
    config = run.config
    accelerator = run.accelerator
    setup = acoustic.set_up(run)
    model = accelerator.prepare(setup.model)
    optimizers = Optimizers(accelerator)
    optimizers.add("acoustic", model, config.optimizer_params)
    bare_losses = partial(compute_losses, setup.model, config=config)

    def validate() -> None:
        # On the bare network, since processes may hold unequal numbers of batches.
        with run.evaluating(setup.model):
            for batch in setup.loaders.val:
                log.add_validation(bare_losses(batch), clips=len(batch.ids))
            if accelerator.is_main_process:
                acoustic.log_samples_and_scores(setup, log)
        results = log.end_validation()
        checkpoints.keep_if_best(results["postnet" if setup.model.postnet else "mel"], results)

    with bookkeeping(run, setup, optimizers, bare_losses) as (steps, log, checkpoints):
        if run.validates_before_training:
            validate()
            log.write()
        for batches in steps:
            losses = []
            for batch, weight in zip(batches, steps.batch_loss_weights(), strict=True):
                with accelerator.accumulate(model):
                    batch_losses = compute_losses(model, batch, config, steps.number)
                    accelerator.backward(weight * batch_losses["total"])
                losses.append({name: weight * loss.detach() for name, loss in batch_losses.items()})
            update = optimizers.step(losses, steps.number, steps.epoch)
            steps.count(update)
            log.add_step(losses, update)
            if steps.validation_due:
                validate()
            if steps.logging_due:
                log.write()
            if steps.saving_due:
                checkpoints.save()
    if config.write_teacher_mels and accelerator.is_main_process and not steps.interrupted:
        clips = setup.loaders.val_set.with_training_clips()
        acoustic.write_teacher_mels(setup.voice(), clips, config.write_teacher_mels)
    log.say_what_next(speaking_command(run.folder, config.vocoder))


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train or adapt an acoustic model, or continue the run that the same command began."""
    with open_run(Recipe, config_path, overrides, acoustic.load_pretrained) as run:
        train(run)


if __name__ == "__main__":
    main()

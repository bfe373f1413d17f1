"""Train an aligner: accelerate launch train_aligner.py -p Configs/aligner.yml"""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

import click
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from data.batches.phones import PhoneBatch
from models.aligners.attention import BLANK, Attention, binarisation_loss, forward_sum_loss
from training.aligner import AlignerRunSettings, load_pretrained, log_alignments, set_up
from training.bookkeeping import bookkeeping
from training.losses import Weights
from utils.config import config_options
from utils.run.folder import Run, open_run
from utils.run.optimizers import Optimizers


class LossWeights(Weights):
    likelihood: NonNegativeFloat = 1.0
    forward_sum: NonNegativeFloat = 1.0
    binarisation: NonNegativeFloat = 1.0


class Recipe(AlignerRunSettings):
    loss_weights: LossWeights = LossWeights()
    guidance_steps: PositiveInt = 240
    binarisation_start: NonNegativeInt = 0
    final_blank_cost: Annotated[float, Field(ge=0, le=100)] = -BLANK

    def guidance_at(self, step: int) -> float:
        return max(0.0, 1 - step / self.guidance_steps)

    def blank_at(self, step: int) -> float:
        """Once the guidance is gone, the blank's log-weight falls for as many steps.

        It spares a new aligner the frames that fit no phone yet. If it stayed, it would keep the
        frames between two phones, and those decide the boundary.
        """
        progress = min(1.0, max(0.0, step / self.guidance_steps - 1))
        return (1 - progress) * BLANK - progress * self.final_blank_cost


def compute_losses(
    aligner: nn.Module, batch: PhoneBatch, guidance: float, blank: float = BLANK
) -> dict[str, Tensor]:
    """One forward pass, and the losses of the aligner's method, unweighted."""
    output = aligner(*batch.tensors, guidance)
    if isinstance(output, Attention):
        return {
            "forward_sum": forward_sum_loss(output, blank),
            "binarisation": binarisation_loss(output),
        }
    return {"likelihood": -output.sum() / batch.frame_lengths.sum()}


def train(run: Run[Recipe]) -> None:
    config = run.config
    accelerator = run.accelerator
    setup = set_up(run)
    aligner = accelerator.prepare(setup.model)
    optimizers = Optimizers(accelerator)
    optimizers.add("aligner", aligner, config.optimizer_params)
    trial_losses = partial(compute_losses, setup.model, guidance=1.0)

    def validate() -> None:
        # On the bare network, since processes may hold unequal numbers of batches.
        with run.evaluating(setup.model):
            for batch in setup.loaders.val:
                log.add_validation(compute_losses(setup.model, batch, 0.0), clips=len(batch.ids))
            if accelerator.is_main_process and steps.validation_due:
                log_alignments(setup.model, setup.loaders.val_set, config.validation_samples, log)
        results = log.end_validation()
        loss = results["likelihood"] if "likelihood" in results else results["forward_sum"]
        checkpoints.keep_if_best(loss)

    with bookkeeping(run, setup, optimizers, trial_losses) as (steps, log, checkpoints):
        if run.validates_before_training:
            validate()
            log.write()
        for batches in steps:
            guidance = config.guidance_at(steps.number)
            blank = config.blank_at(steps.number)
            # Any earlier, binarisation would harden a guess.
            factors = {"binarisation": float(steps.number >= config.binarisation_start)}
            losses = []
            for batch in batches:
                with accelerator.accumulate(aligner):
                    batch_losses = compute_losses(aligner, batch, guidance, blank)
                    accelerator.backward(config.loss_weights.total(batch_losses, factors))
                losses.append({name: loss.detach() for name, loss in batch_losses.items()})
            update = optimizers.step(losses, steps.number, steps.epoch)
            steps.count(update)
            log.add_step(losses, update)
            if steps.epoch_ended:
                log.end_epoch()
            if steps.validation_due or (steps.epoch_ended and run.validates):
                validate()
            if steps.logging_due or steps.epoch_ended:
                log.write()
            if steps.saving_due:
                checkpoints.save()
    arguments = run.folder, *config.train_data, "-p", run.folder / "config.yml"
    log.say_what_next(f"python align.py {shlex.join(map(str, arguments))} --out runs/textgrids")


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train an aligner on a corpus's own clips, or continue the run that the same command began."""
    with open_run(Recipe, config_path, overrides, load_pretrained) as run:
        train(run)


if __name__ == "__main__":
    main()

"""Train a speech language model: accelerate launch train_speechlm.py -p Configs/speechlm.yml"""

from functools import partial
from pathlib import Path

import click
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from data.speechlm.token_batches import NO_LOSS, TokenBatch
from training.bookkeeping import bookkeeping
from training.hints import speaking_command
from training.losses import Weights
from training.speechlm import SpeechLmRunSettings, TokenLog, load_pretrained, log_samples, set_up
from utils.config import config_options
from utils.run.folder import Run, open_run
from utils.run.hardware.sharding.prepare import prepare_with_optimizer
from utils.run.steps import relative_sizes


class LossWeights(Weights):
    loss: NonNegativeFloat = 1.0


class Recipe(SpeechLmRunSettings):
    loss_weights: LossWeights = LossWeights()
    health_figures: bool = False


def compute_losses(model: nn.Module, batch: TokenBatch) -> dict[str, Tensor]:
    """One forward pass, and the mean cross-entropy of all targets, and of each source's.

    The sources' figures, `loss/<source>`, are only for the log.
    """
    token_losses: Tensor = model(batch.tokens, batch.positions, batch.row_lengths)
    losses = {"loss": (token_losses * (batch.counts_for != NO_LOSS)).sum() / batch.targets}
    for index, (source, tally) in enumerate(batch.tallies.items()):
        is_target = batch.counts_for == index
        losses[f"loss/{source}"] = (token_losses * is_target).sum() / tally.targets
    return losses


def train(run: Run[Recipe]) -> None:
    config = run.config
    accelerator = run.accelerator
    setup = set_up(run)
    model, optimizers = prepare_with_optimizer(
        accelerator, "speechlm", setup.model, config.optimizer_params
    )
    bare_losses = partial(compute_losses, setup.model)

    def validate(log: TokenLog) -> None:
        # On the bare network, since processes may hold unequal numbers of batches.
        with optimizers.whole(), run.evaluating(setup.model):
            for batch in setup.loaders.val:
                log.add_validation_batch(bare_losses(batch), batch)
            if accelerator.is_main_process:
                log.add_validation(setup.scores.of_voice(setup.voice), clips=1)
        if config.health_figures:
            log.add_health(setup.model)
        results = log.end_validation()
        checkpoints.keep_if_best(results["loss"], results)

    def speak() -> None:
        with optimizers.whole(), run.evaluating(setup.model):
            if accelerator.is_main_process:
                log_samples(setup, config.phrases, log)

    with bookkeeping(run, setup, optimizers, bare_losses) as (steps, log, checkpoints):
        assert isinstance(log, TokenLog)
        if run.validates_before_training:
            validate(log)
            log.write()
        for batches in steps:
            # With these weights, every target counts the same, in any batch and process.
            weights = relative_sizes([batch.targets for batch in batches])
            losses = []
            for batch, weight in zip(batches, weights, strict=True):
                with accelerator.accumulate(model):
                    batch_losses = compute_losses(model, batch)
                    trained = {name: loss for name, loss in batch_losses.items() if "/" not in name}
                    accelerator.backward(weight * config.loss_weights.total(trained))
                losses.append({name: loss.detach() for name, loss in batch_losses.items()})
            if config.health_figures:
                log.note_gradients(setup.model)
            update = optimizers.step(losses, steps.number, steps.epoch)
            steps.count(update)
            log.add_step(losses, update)
            if steps.validation_due:
                validate(log)
            if steps.saving_due:
                checkpoints.save()  # first, since speaking is slow
            if steps.saving_due and not steps.interrupted:
                speak()
            if steps.logging_due or steps.saving_due:
                log.write()
    log.say_what_next(speaking_command(run.folder, config.vocoder))


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train a language model to speak, or continue the run that the same command began."""
    with open_run(Recipe, config_path, overrides, load_pretrained) as run:
        train(run)


if __name__ == "__main__":
    main()

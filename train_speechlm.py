"""Train a speech language model: accelerate launch train_speechlm.py -p Configs/speechlm.yml"""

from pathlib import Path

import click
from torch import Tensor, nn

from data.speechlm.token_batches import NO_LOSS, TokenBatch
from training.speechlm.log import TokenLog
from training.speechlm.packaging import SpeechLmPackaging
from training.speechlm.pretrained import starting_model
from training.speechlm.samples import log_samples
from training.speechlm.settings import SpeechLmRunSettings
from training.speechlm.setup import prepare_run
from training.validation import ValidationScores
from utils.config import config_options, load_config
from utils.run.checkpoints import Checkpoints
from utils.run.folder import Run, open_run
from utils.run.hardware.accelerator import evaluating, start_accelerator
from utils.run.hardware.sharding.prepare import prepare_with_optimizer
from utils.run.steps import Steps, relative_sizes


class Recipe(SpeechLmRunSettings):
    health_figures: bool = False


def compute_losses(model: nn.Module, batch: TokenBatch) -> dict[str, Tensor]:
    """One forward pass, and the mean cross-entropy: of all its targets, and of each source's."""
    of_tokens: Tensor = model(batch.tokens, batch.positions, batch.row_lengths)
    losses = {"loss": (of_tokens * (batch.counts_for != NO_LOSS)).sum() / batch.targets}
    for place, (source, tally) in enumerate(batch.tallies.items()):
        losses[f"loss/{source}"] = (of_tokens * (batch.counts_for == place)).sum() / tally.targets
    return losses


def train(run: Run[Recipe], config: Recipe) -> None:
    accelerator = run.accelerator
    voice, loaders, transcribed, prompts, identity = prepare_run(run)
    score, sources = ValidationScores(transcribed), [own.name for own in loaders.train_set.sources]

    bare, settings = voice.model, config.optimizer_params
    model, optimizers = prepare_with_optimizer(accelerator, "speechlm", bare, settings)
    loaders.fit_memory(optimizers, lambda batch: compute_losses(bare, batch))
    steps = Steps(config, loaders.train, loaders.plan, accelerator.gradient_accumulation_steps)
    packaging = SpeechLmPackaging(voice)
    checkpoints = Checkpoints(run, voice.card, optimizers, steps, identity, packaging=packaging)
    checkpoints.restore()

    def validate() -> None:
        # On the bare network, since processes may hold unequal numbers of batches.
        with optimizers.whole(), evaluating(bare, seed=config.seed):
            for batch in loaders.val:
                log.add_validation_batch(compute_losses(bare, batch), batch)
            if accelerator.is_main_process:
                log.add_validation(score.of_voice(voice), clips=1)
        if config.health_figures:
            log.add_health(bare)
        results = log.end_validation()
        checkpoints.keep_if_best(results["loss"], results)

    def speak() -> None:
        with optimizers.whole(), evaluating(bare, seed=config.seed):
            if accelerator.is_main_process:
                log_samples(voice, config.phrases, prompts, score, log)

    with TokenLog(run, steps, optimizers, sources) as log, checkpoints.rescuing():
        if run.checkpoint is None and config.validate_every:
            validate()
            log.write()
        for batches in steps:
            # Weighted so, every target counts the same, whichever batch and process it is in.
            losses, weights = [], relative_sizes([batch.targets for batch in batches])
            for batch, weight in zip(batches, weights, strict=True):
                with accelerator.accumulate(model):
                    own = compute_losses(model, batch)
                    accelerator.backward(weight * own["loss"])
                losses.append({name: loss.detach() for name, loss in own.items()})
            if config.health_figures:
                log.note_gradients(bare)
            update = optimizers.step(losses, steps.number, steps.epoch)
            steps.count(update)
            log.add_step(losses, update)
            if steps.validation_due:
                validate()
            if steps.saving_due:
                checkpoints.save()  # first, since speaking is slow
            if steps.saving_due and not steps.interrupted:
                speak()
            if steps.logging_due or steps.saving_due:
                log.write()
    log.say_what_next(f'python synthesize.py {run.folder} --text "Hello there." -o hello.wav')


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train a language model to speak, or continue the run that the same command began."""
    config = load_config(Recipe, config_path, overrides)
    accelerator = start_accelerator(config, can_shard=True)
    with open_run(config, config_path, accelerator, "speechlm", starting_model) as run:
        train(run, run.config)


if __name__ == "__main__":
    main()

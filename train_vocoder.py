"""Train a vocoder: accelerate launch train_vocoder.py -p Configs/vocoder.yml"""

from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import click
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from pydantic import NonNegativeFloat, model_validator
from torch import Tensor, nn

from data.batches.segments import SegmentBatch
from inference.vocoder import Vocoder
from models.source_filter.losses import energy_distances, pulse_shape_loss
from models.vocoders.building import build_vocoder, vocoder_card
from models.vocoders.losses import (
    adversarial_loss,
    discriminator_loss,
    feature_loss,
    phase_loss,
    stft_loss,
    subband_loss,
)
from training.validation import ValidationScores
from training.vocoder.samples import log_copies
from training.vocoder.setup import (
    VocoderRunSettings,
    build_discriminator,
    load_segments,
    starting_vocoder,
)
from utils.config import config_options, load_config
from utils.run.checkpoints import Checkpoints
from utils.run.folder import Run, open_run
from utils.run.hardware.accelerator import evaluating, start_accelerator
from utils.run.hardware.cuda_graphs import ReplayedPass
from utils.run.logs import TrainingLog
from utils.run.optimizers import Optimizers, trained_parameters
from utils.run.steps import Steps
from utils.settings import Settings
from utils.spectrograms import Spectrograms


class LossWeights(Settings):
    mel: NonNegativeFloat = 45.0
    stft: NonNegativeFloat = 0.0
    subband_stft: NonNegativeFloat = 0.0
    phase: NonNegativeFloat = 0.0
    adversarial: NonNegativeFloat = 1.0
    features: NonNegativeFloat = 2.0
    # Only the source-filter vocoder has these.
    pitch: NonNegativeFloat = 1.0
    waveform: NonNegativeFloat = 1.0
    pulse_shape: NonNegativeFloat = 1.0


class Recipe(VocoderRunSettings):
    loss_weights: LossWeights = LossWeights()

    @model_validator(mode="after")
    def _check_losses(self) -> Self:
        if not self.weights_at(0, self.loss_weights):
            raise ValueError("loss_weights leave the generator nothing to learn from at step 0")
        return self


class Stage(NamedTuple):
    """All that the step's number decides about a pass. A CUDA graph is recorded for each stage."""

    has_discriminator: bool
    weights: tuple[tuple[str, float], ...]  # of the generator's losses that count, by name


def stage_at(step: int, config: Recipe) -> Stage:
    is_gan = config.model.is_adversarial
    weights = config.weights_at(step, config.loss_weights) if is_gan else {"loss": 1.0}
    return Stage(step >= config.discriminator_optimizer_params.start_step, tuple(weights.items()))


def compute_losses(
    generator: nn.Module,
    discriminator: nn.Module | None,
    spectrograms: Spectrograms,
    batch: SegmentBatch,
    config: Recipe,
) -> dict[str, Tensor]:
    """One forward pass, and every loss, unweighted."""
    audio, mel = batch.segments
    if not config.model.is_adversarial:  # WaveGrad and WaveRNN compute their one loss themselves
        return {"loss": generator(mel, audio)}

    losses, criterion = {}, config.adversarial_criterion
    if discriminator is not None and batch.others:
        with torch.no_grad():
            generated = generator(batch.others.mel)
        real, fake = discriminator(batch.others.audio, generated, batch.others.mel)
        losses["discriminator"] = discriminator_loss(real, fake, criterion)

    if batch.track:  # the source-filter vocoder's
        takes, losses["pitch"] = generator(mel, *batch.track)
        losses |= energy_distances(audio, takes, spectrograms)._asdict()
        generated = takes[0]
        losses["pulse_shape"] = pulse_shape_loss(audio, generated)
    else:
        generated = generator(mel)
        losses["mel"] = F.l1_loss(spectrograms.mel(generated), spectrograms.mel(audio))
        if config.loss_weights.stft:
            losses["stft"] = stft_loss(audio, generated, config.stft_sizes)
    if config.loss_weights.subband_stft:
        losses["subband_stft"] = subband_loss(audio, generated, config.stft_sizes)
    if config.loss_weights.phase:
        losses["phase"] = phase_loss(audio, generated, config.audio.n_fft)
    if discriminator is not None:
        real, fake = discriminator(audio, generated, mel)
        losses["adversarial"] = adversarial_loss(fake, criterion)
        if config.loss_weights.features:
            losses["features"] = feature_loss(real, fake)
        if not batch.others:
            losses["discriminator"] = discriminator_loss(real, fake, criterion)
    return losses


def backpropagate(
    accelerator: Accelerator,
    generator: nn.Module,
    discriminator: nn.Module | None,
    spectrograms: Spectrograms,
    config: Recipe,
    batch: SegmentBatch,
    stage: Stage,
) -> dict[str, Tensor]:
    """Add one batch's gradients to all networks that have started."""
    if not stage.has_discriminator:
        discriminator = None
    with accelerator.accumulate(generator, discriminator):
        losses = compute_losses(generator, discriminator, spectrograms, batch, config)
        generator_loss = sum(weight * losses[name] for name, weight in stage.weights)
        # One discriminator pass serves both losses: `inputs` sends each to its own network alone.
        if discriminator is not None:
            own = trained_parameters(discriminator)
            accelerator.backward(losses["discriminator"], inputs=own, retain_graph=True)
        accelerator.backward(generator_loss, inputs=trained_parameters(generator))
    return {name: loss.detach() for name, loss in losses.items()}


def train(run: Run[Recipe], config: Recipe) -> None:
    accelerator, (recordings, loaders) = run.accelerator, load_segments(run)
    spectrograms = Spectrograms(config.audio.full_band()).to(accelerator.device)
    card, score = vocoder_card(config.audio, config.model), ValidationScores(recordings)

    bare, bare_discriminator = build_vocoder(card), build_discriminator(config)
    generator, discriminator = accelerator.prepare(bare, bare_discriminator)
    networks = {"generator": (generator, config.optimizer_params)}
    if discriminator is not None:
        networks["discriminator"] = discriminator, config.discriminator_optimizer_params
    optimizers = Optimizers(accelerator, **networks)

    def bare_losses(batch: SegmentBatch, judged: bool = True) -> dict[str, Tensor]:
        judge = bare_discriminator if judged else None
        return compute_losses(bare, judge, spectrograms, batch, config)

    loaders.fit_memory(optimizers, bare_losses)
    steps = Steps(config, loaders.train, loaders.plan, accelerator.gradient_accumulation_steps)
    checkpoints = Checkpoints(run, card, optimizers, steps, recordings.identity())
    checkpoints.restore()
    training_pass = ReplayedPass(
        partial(backpropagate, accelerator, generator, discriminator, spectrograms, config),
        optimizers,
    )

    def validate() -> None:
        # On the bare networks, since processes may hold unequal numbers of batches.
        has_started = steps.number > config.discriminator_optimizer_params.start_step
        with evaluating(*optimizers.networks.values(), seed=config.seed):
            for batch in loaders.val:
                log.add_validation(bare_losses(batch, has_started), clips=len(batch.ids))
            if accelerator.is_main_process:
                vocoder = Vocoder(bare, config.audio)
                log_copies(vocoder, loaders.val_set, config, log)
                log.add_validation(score.of_copies(vocoder), clips=1)
                if config.log_parameters:
                    log.add_parameters()
        results = log.end_validation()
        checkpoints.keep_if_best(results["mel" if config.model.is_adversarial else "loss"], results)

    with TrainingLog(run, steps, optimizers) as log, checkpoints.rescuing():
        if run.checkpoint is None and config.validate_every:
            validate()
            log.write()
        for batches in steps:
            stage = stage_at(steps.number, config)
            losses = [training_pass(batch, stage) for batch in batches]
            update = optimizers.step(losses, steps.number, steps.epoch)
            steps.count(update)
            log.add_step(losses, update)
            if steps.epoch_ended:
                log.end_epoch()
            if steps.validation_due:
                validate()
            if steps.logging_due or steps.epoch_ended:
                log.write()
            if steps.saving_due:
                checkpoints.save()
    log.say_what_next(f"python synthesize.py {run.folder} --audio in.wav -o copy.wav")


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train a vocoder on any recordings, or continue the run that the same command began."""
    config = load_config(Recipe, config_path, overrides)
    accelerator = start_accelerator(config)
    with open_run(config, config_path, accelerator, "vocoder", starting_vocoder) as run:
        train(run, run.config)


if __name__ == "__main__":
    main()

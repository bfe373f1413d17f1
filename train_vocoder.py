"""Train a vocoder: accelerate launch train_vocoder.py -p Configs/vocoder.yml"""

import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import click
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, model_validator
from torch import Tensor, nn

from data.batches.segments import SegmentBatch
from models.source_filter.losses import energy_distances, pulse_shape_loss
from models.vocoders.losses import (
    adversarial_loss,
    discriminator_loss,
    feature_loss,
    phase_loss,
    stft_loss,
    subband_loss,
)
from training import vocoder
from training.bookkeeping import bookkeeping
from training.losses import GanLosses, Weights
from utils.config import config_options
from utils.run.folder import Run, open_run
from utils.run.hardware.cuda_graphs import ReplayedPass
from utils.run.optimizers import Optimizers, trained_parameters
from utils.spectrograms import Spectrograms


class LossWeights(Weights):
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
    loss: NonNegativeFloat = 1.0  # the only loss of WaveGrad and WaveRNN


class Recipe(vocoder.VocoderRunSettings):
    loss_weights: LossWeights = LossWeights()

    @model_validator(mode="after")
    def _check_losses(self) -> Self:
        weights = dict(self.loss_weights)
        used = weights.keys() - self.absent_losses if self.model.is_adversarial else ["loss"]
        if not any(weights[name] for name in used):
            raise ValueError("loss_weights leave the generator nothing to learn from at step 0")
        return self


class Stage(NamedTuple):
    """All that the step's number decides about a pass. CUDA graphs, if on, are one per stage."""

    networks: tuple[str, ...]  # those that have started
    with_adversarial: bool  # a new discriminator has to learn before it can teach


def compute_losses(
    networks: Mapping[str, nn.Module],
    spectrograms: Spectrograms,
    config: Recipe,
    batch: SegmentBatch,
) -> GanLosses:
    """One forward pass, and every loss, unweighted."""
    generator = networks["generator"]
    discriminator = networks.get("discriminator")
    weights = config.loss_weights
    criterion = config.adversarial_criterion
    audio, mel = batch.segments
    if not config.model.is_adversarial:  # WaveGrad and WaveRNN compute their loss themselves
        return GanLosses(weights, {"loss": generator(mel, audio)})

    if (
        discriminator is not None and batch.discriminator_segments
    ):  # it learns from segments of its own
        with torch.no_grad():
            generated = generator(batch.discriminator_segments.mel)
        real, fake = discriminator(
            batch.discriminator_segments.audio, generated, batch.discriminator_segments.mel
        )
        separate_loss = discriminator_loss(real, fake, criterion)

    if batch.track:  # only the source-filter vocoder's batches have a pitch track
        takes, pitch_loss = generator(mel, *batch.track)
        losses = {"pitch": pitch_loss, **energy_distances(audio, takes, spectrograms)._asdict()}
        generated = takes[0]
        losses["pulse_shape"] = pulse_shape_loss(audio, generated)
    else:
        generated = generator(mel)
        losses = {"mel": F.l1_loss(spectrograms.mel(generated), spectrograms.mel(audio))}
        if weights.stft:
            losses["stft"] = stft_loss(audio, generated, config.stft_sizes)
    if weights.subband_stft:
        losses["subband_stft"] = subband_loss(audio, generated, config.stft_sizes)
    if weights.phase:
        losses["phase"] = phase_loss(audio, generated, config.audio.n_fft)

    gan_losses = GanLosses(weights, losses)
    if discriminator is not None:
        real, fake = discriminator(audio, generated, mel)
        teaching = {"adversarial": adversarial_loss(fake, criterion)}
        if weights.features:
            teaching["features"] = feature_loss(real, fake)
        loss = (
            separate_loss
            if batch.discriminator_segments
            else discriminator_loss(real, fake, criterion)
        )
        gan_losses.add_discriminator("discriminator", loss, teaching)
    return gan_losses


def backpropagate(
    optimizers: Optimizers,
    spectrograms: Spectrograms,
    config: Recipe,
    batch: SegmentBatch,
    stage: Stage,
) -> dict[str, Tensor]:
    """Add one batch's gradients to all networks that have started."""
    accelerator = optimizers.accelerator
    networks = {name: optimizers.prepared[name] for name in ("generator", *stage.networks)}
    with accelerator.accumulate(*networks.values()):
        losses = compute_losses(networks, spectrograms, config, batch)
        generator_loss = losses.generator_loss(stage.with_adversarial, skip_zero_weights=True)
        # One discriminator pass serves both losses: `inputs` sends each to its own networks alone.
        for name, loss in losses.discriminators.items():
            accelerator.backward(loss, inputs=trained_parameters(networks[name]), retain_graph=True)
        accelerator.backward(generator_loss, inputs=losses.generator_parameters(networks))
    return {name: loss.detach() for name, loss in losses.named().items()}


def train(run: Run[Recipe]) -> None:
    config = run.config
    accelerator = run.accelerator
    setup = vocoder.set_up(run)
    spectrograms = Spectrograms(config.audio.full_band()).to(accelerator.device)
    networks = {"generator": setup.model, **vocoder.build_discriminators(config)}
    optimizers = Optimizers(accelerator)
    for name, network in networks.items():
        optimizers.add(name, accelerator.prepare(network), config.optimizer_of(name))
    training_pass = ReplayedPass(
        partial(backpropagate, optimizers, spectrograms, config), optimizers
    )

    def trial_losses(batch: SegmentBatch) -> dict[str, Tensor]:
        return compute_losses(networks, spectrograms, config, batch).named()

    def validate() -> None:
        # On the bare networks, since processes may hold unequal numbers of batches.
        validated = dict(networks)
        if steps.number <= config.discriminator_optimizer_params.start_step:
            validated.pop("discriminator", None)  # it has not learnt anything yet
        with run.evaluating(*validated.values()):
            for batch in setup.loaders.val:
                losses = compute_losses(validated, spectrograms, config, batch)
                log.add_validation(losses.named(), clips=len(batch.ids))
            if accelerator.is_main_process:
                vocoder.log_samples_and_scores(setup, config, log)
                if config.log_parameters:
                    log.add_parameters()
        results = log.end_validation()
        checkpoints.keep_if_best(results["mel" if config.model.is_adversarial else "loss"], results)

    with bookkeeping(run, setup, optimizers, trial_losses) as (steps, log, checkpoints):
        if run.validates_before_training:
            validate()
            log.write()
        for batches in steps:
            with_adversarial = steps.number >= config.adversarial_start
            stage = Stage(optimizers.started_at(steps.number), with_adversarial)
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
    model = shlex.quote(str(run.folder))
    log.say_what_next(f"python synthesize.py {model} --audio in.wav -o copy.wav")


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train a vocoder on any recordings, or continue the run that the same command began."""
    with open_run(Recipe, config_path, overrides, vocoder.load_pretrained) as run:
        train(run)


if __name__ == "__main__":
    main()

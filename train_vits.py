"""Train a VITS voice or a quick voice: accelerate launch train_vits.py -p Configs/vits.yml"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from data.batches.speech import SpeechBatch
from models.layers.sequences import take_segments
from models.source_filter.losses import energy_distances, pulse_shape_loss
from models.vits.losses import kl_loss
from models.vocoders.losses import adversarial_loss, discriminator_loss, feature_loss, stft_loss
from training import vits
from training.bookkeeping import bookkeeping
from training.hints import speaking_command
from training.losses import GanLosses, Weights
from utils.config import config_options
from utils.run.folder import Run, open_run
from utils.run.hardware.cuda_graphs import ReplayedPass
from utils.run.optimizers import Optimizers, trained_parameters
from utils.settings import Factor
from utils.spectrograms import Spectrograms


class LossWeights(Weights):
    mel: NonNegativeFloat = 45.0
    stft: NonNegativeFloat = 0.0
    kl: NonNegativeFloat = 1.0
    duration: NonNegativeFloat = 1.0
    adversarial: NonNegativeFloat = 1.0
    features: NonNegativeFloat = 2.0
    duration_adversarial: NonNegativeFloat = 1.0
    wavlm_adversarial: NonNegativeFloat = 1.0
    wavlm_features: NonNegativeFloat = 1.0
    # Only a model with a source-filter decoder has these.
    waveform: NonNegativeFloat = 1.0
    pulse_shape: NonNegativeFloat = 1.0
    pitch: NonNegativeFloat = 1.0
    # Only the quick voice has these.
    flow: NonNegativeFloat = 1.0
    alignment: NonNegativeFloat = 1.0
    lesson_flow: NonNegativeFloat = 1.0
    lesson_duration: NonNegativeFloat = 0.2
    lesson_alignment: NonNegativeFloat = 1.0


class Recipe(vits.VitsRunSettings):
    loss_weights: LossWeights = LossWeights()
    pace_weight: Factor = 0.0
    adversarial_start: NonNegativeInt = 0
    alignment_noise: Factor = 0.0
    alignment_noise_steps: PositiveInt = 5000
    even_pace_weight: Factor = 0.0


class Stage(NamedTuple):
    """All that the step's number decides about a pass. CUDA graphs, if on, are one per stage."""

    networks: tuple[str, ...]  # those that have started
    with_adversarial: bool  # a new discriminator has to learn before it can teach
    alignment_noise: float


class Generated(NamedTuple):
    """The generator's own losses, unweighted, and what the discriminators read."""

    losses: dict[str, Tensor]
    real_audio: Tensor  # (batch, 1, samples)
    fake_audio: Tensor  # (batch, 1, samples)
    durations: object = None  # for the duration discriminator


def stage_at(step: int, config: Recipe, optimizers: Optimizers) -> Stage:
    noise = config.alignment_noise * max(0.0, 1 - step / config.alignment_noise_steps)
    return Stage(optimizers.started_at(step), step >= config.adversarial_start, noise)


def source_filter_losses(
    real_audio: Tensor, takes: Tensor, spectrograms: Spectrograms
) -> dict[str, Tensor]:
    """Generalised energy distances over two random decodings, and the shape of the pulses."""
    distances = energy_distances(real_audio, takes, spectrograms)
    return {
        "mel": distances.mel,
        "stft": distances.stft,
        "waveform": distances.waveform,
        "pulse_shape": pulse_shape_loss(real_audio, takes[0]),
    }


def vits_pass(
    networks: Mapping[str, nn.Module],
    spectrograms: Spectrograms,
    config: Recipe,
    batch: SpeechBatch,
    alignment_noise: float,
) -> Generated:
    frames = config.segment_frames
    hop = config.audio.hop_length
    output = networks["generator"](
        batch.tokens,
        batch.token_lengths,
        batch.spectrogram,
        batch.frame_lengths,
        batch.speaker_ids,
        frames,
        pace_weight=config.pace_weight,
        pace_noise=config.synthesis.duration_noise,
        extras=batch.extras,
        alignment_noise=alignment_noise,
        even_pace=config.even_pace_weight * alignment_noise,
        return_duration_pass="duration_discriminator" in networks,
        track=batch.track,
    )
    real_audio = take_segments(batch.audio, output.segment_starts * hop, frames * hop)
    real_mel = spectrograms.to_mel(take_segments(batch.spectrogram, output.segment_starts, frames))
    losses = {
        "mel": F.l1_loss(spectrograms.mel(output.audio), real_mel),
        "kl": kl_loss(output.flowed, output.posterior, output.prior, output.frame_mask),
        "duration": output.duration_loss,
    }
    if config.loss_weights.stft:
        losses["stft"] = stft_loss(real_audio, output.audio)
    if output.takes is not None:  # a source-filter decoder's own mel and stft replace those above
        losses |= source_filter_losses(real_audio, output.takes, spectrograms)
        losses["pitch"] = output.pitch_loss
    return Generated(losses, real_audio, output.audio, output.durations)


def quick_pass(
    generator: nn.Module, spectrograms: Spectrograms, batch: vits.QuickBatch, alignment_noise: float
) -> Generated:
    takes, corpus, lesson = generator(batch.corpus, batch.segments, batch.lesson, alignment_noise)
    losses = source_filter_losses(batch.segments.audio, takes, spectrograms)
    losses["flow"] = corpus.flow_loss
    losses["duration"] = corpus.duration_loss
    losses["alignment"] = corpus.alignment_loss
    if lesson is not None:  # sentences that the base voice has spoken
        losses["lesson_flow"] = lesson.flow_loss
        losses["lesson_duration"] = lesson.duration_loss
        losses["lesson_alignment"] = lesson.alignment_loss
    return Generated(losses, batch.segments.audio, takes[0])


def compute_losses(
    networks: Mapping[str, nn.Module],
    spectrograms: Spectrograms,
    config: Recipe,
    batch: SpeechBatch | vits.QuickBatch,
    alignment_noise: float = 0.0,
) -> GanLosses:
    """One forward pass, and every loss, unweighted."""
    if isinstance(batch, SpeechBatch):
        generated = vits_pass(networks, spectrograms, config, batch, alignment_noise)
    else:
        generated = quick_pass(networks["generator"], spectrograms, batch, alignment_noise)
    losses = GanLosses(config.loss_weights, generated.losses)
    if "discriminator" in networks:
        real, fake = networks["discriminator"](generated.real_audio, generated.fake_audio)
        teaching = {"adversarial": adversarial_loss(fake), "features": feature_loss(real, fake)}
        losses.add_discriminator("discriminator", discriminator_loss(real, fake), teaching)
    if "duration_discriminator" in networks:
        real, fake = networks["duration_discriminator"](generated.durations)
        teaching = {"duration_adversarial": adversarial_loss(fake)}
        losses.add_discriminator("duration_discriminator", discriminator_loss(real, fake), teaching)
    if "wavlm_discriminator" in networks:
        real, fake = networks["wavlm_discriminator"](generated.real_audio, generated.fake_audio)
        teaching = {"wavlm_adversarial": adversarial_loss(fake)}
        teaching["wavlm_features"] = feature_loss(real, fake)
        losses.add_discriminator("wavlm_discriminator", discriminator_loss(real, fake), teaching)
    return losses


def backpropagate(
    optimizers: Optimizers,
    spectrograms: Spectrograms,
    config: Recipe,
    batch: SpeechBatch | vits.QuickBatch,
    stage: Stage,
) -> dict[str, Tensor]:
    """Add one batch's gradients to all networks that have started."""
    accelerator = optimizers.accelerator
    networks = {name: optimizers.prepared[name] for name in ("generator", *stage.networks)}
    with accelerator.accumulate(*networks.values()):
        losses = compute_losses(networks, spectrograms, config, batch, stage.alignment_noise)
        generator_loss = losses.generator_loss(stage.with_adversarial)
        # One discriminator pass serves both losses: `inputs` sends each to its own networks alone.
        for name, loss in losses.discriminators.items():
            accelerator.backward(loss, inputs=trained_parameters(networks[name]), retain_graph=True)
        accelerator.backward(generator_loss, inputs=losses.generator_parameters(networks))
    return {name: loss.detach() for name, loss in losses.named().items()}


def train(run: Run[Recipe]) -> None:
    config = run.config
    accelerator = run.accelerator
    setup = vits.set_up(run)
    spectrograms = Spectrograms(config.audio).to(accelerator.device)
    networks = {"generator": setup.model, **vits.build_discriminators(config)}
    optimizers = Optimizers(accelerator)
    for name, network in networks.items():
        optimizers.add(name, accelerator.prepare(network), setup.optimizer_of(name))
    training_pass = ReplayedPass(
        partial(backpropagate, optimizers, spectrograms, config), optimizers
    )

    def trial_losses(batch: SpeechBatch | vits.QuickBatch) -> dict[str, Tensor]:
        return compute_losses(networks, spectrograms, config, batch).named()

    def validate() -> None:
        # On the bare networks, since processes may hold unequal numbers of batches.
        validated = networks | {"generator": checkpoints.stored_model}
        with run.evaluating(*validated.values()):
            for batch in setup.loaders.val:
                losses = compute_losses(validated, spectrograms, config, batch)
                log.add_validation(losses.named(), clips=len(batch.ids))
            if accelerator.is_main_process:
                vits.log_samples_and_scores(checkpoints.stored_model, setup, log)
        results = log.end_validation()
        checkpoints.keep_if_best(results["mel"], results)

    with bookkeeping(run, setup, optimizers, trial_losses) as (steps, log, checkpoints):
        if run.validates_before_training:
            validate()
            log.write()
        for batches in steps:
            stage = stage_at(steps.number, config, optimizers)
            losses = [training_pass(batch, stage) for batch in batches]
            update = optimizers.step(losses, steps.number, steps.epoch)
            steps.count(update)
            log.add_step(losses, update)
            if steps.validation_due:
                validate()
            if steps.logging_due:
                log.write()
            if steps.saving_due:
                checkpoints.save()
    log.say_what_next(speaking_command(run.folder))


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train a VITS voice, or continue the run that the same command began."""
    with open_run(Recipe, config_path, overrides, vits.load_pretrained) as run:
        train(run)


if __name__ == "__main__":
    main()

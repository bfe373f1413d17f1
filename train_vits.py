"""Train a VITS voice or a quick voice: accelerate launch train_vits.py -p Configs/vits.yml"""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import torch.nn.functional as F
from accelerate import Accelerator
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from data.batches.speech import SpeechBatch
from data.corpus import load_corpus
from models.layers.sequences import take_segments
from models.source_filter.losses import energy_distances, pulse_shape_loss
from models.vits.durations import DurationPass
from models.vits.losses import kl_loss
from models.vocoders.losses import adversarial_loss, discriminator_loss, feature_loss, stft_loss
from training.validation import ValidationScores
from training.vits.pretrained import starting_voice
from training.vits.quick_batches import QuickBatch
from training.vits.samples import log_samples
from training.vits.settings import VitsRunSettings, build_judges
from training.vits.setup import set_up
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
    kl: NonNegativeFloat = 1.0
    duration: NonNegativeFloat = 1.0
    adversarial: NonNegativeFloat = 1.0
    features: NonNegativeFloat = 2.0
    duration_adversarial: NonNegativeFloat = 1.0
    wavlm_adversarial: NonNegativeFloat = 1.0
    wavlm_features: NonNegativeFloat = 1.0
    # Only the quick voice has these.
    waveform: NonNegativeFloat = 1.0
    pulse_shape: NonNegativeFloat = 1.0
    flow: NonNegativeFloat = 1.0
    alignment: NonNegativeFloat = 1.0
    lesson_flow: NonNegativeFloat = 1.0
    lesson_duration: NonNegativeFloat = 0.2
    lesson_alignment: NonNegativeFloat = 1.0


class Recipe(VitsRunSettings):
    loss_weights: LossWeights = LossWeights()
    pace_weight: NonNegativeFloat = 0.0
    adversarial_start: NonNegativeInt = 0
    alignment_noise: NonNegativeFloat = 0.0
    alignment_noise_steps: PositiveInt = 5000


class Stage(NamedTuple):
    """All that the step's number decides about a pass. A CUDA graph is recorded for each stage."""

    judges: tuple[str, ...]  # the discriminators that have started
    judges_count: bool  # a new discriminator has to learn before it can teach
    alignment_noise: float


def stage_at(step: int, config: Recipe, judges: Iterable[str]) -> Stage:
    return Stage(
        tuple(name for name in judges if step >= config.optimizer_of(name).start_step),
        step >= config.adversarial_start,
        config.alignment_noise * max(0.0, 1 - step / config.alignment_noise_steps),
    )


class Generated(NamedTuple):
    """The generator's own losses, unweighted, and what the discriminators read."""

    losses: dict[str, Tensor]
    real_audio: Tensor  # (batch, 1, samples)
    fake_audio: Tensor  # (batch, 1, samples)
    durations: DurationPass | None = None


def vits_pass(
    generator: nn.Module,
    spectrograms: Spectrograms,
    batch: SpeechBatch,
    config: Recipe,
    alignment_noise: float,
    judge_durations: bool,
) -> Generated:
    frames, hop = config.segment_frames, config.audio.hop_length
    output = generator(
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
        judge_durations=judge_durations,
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
    return Generated(losses, real_audio, output.audio, output.durations)


def quick_pass(
    generator: nn.Module, spectrograms: Spectrograms, batch: QuickBatch, alignment_noise: float
) -> Generated:
    takes, corpus, lesson = generator(batch.corpus, batch.segments, batch.lesson, alignment_noise)
    distances = energy_distances(batch.segments.audio, takes, spectrograms)
    losses = {
        "mel": distances.mel,
        "stft": distances.stft,
        "waveform": distances.waveform,
        "pulse_shape": pulse_shape_loss(batch.segments.audio, takes[0]),
        "flow": corpus.flow_loss,
        "duration": corpus.duration_loss,
        "alignment": corpus.alignment_loss,
    }
    if lesson is not None:
        losses["lesson_flow"] = lesson.flow_loss
        losses["lesson_duration"] = lesson.duration_loss
        losses["lesson_alignment"] = lesson.alignment_loss
    return Generated(losses, batch.segments.audio, takes[0])


def compute_losses(
    generator: nn.Module,
    judges: Mapping[str, nn.Module],
    spectrograms: Spectrograms,
    batch: SpeechBatch | QuickBatch,
    config: Recipe,
    alignment_noise: float = 0.0,
) -> dict[str, Tensor]:
    """One forward pass, and every loss, unweighted. A discriminator's own loss has its name."""
    if isinstance(batch, QuickBatch):
        generated = quick_pass(generator, spectrograms, batch, alignment_noise)
    else:
        has_judge = "duration_discriminator" in judges
        generated = vits_pass(generator, spectrograms, batch, config, alignment_noise, has_judge)
    losses, real_audio, fake_audio, durations = generated
    for name, judge in judges.items():
        kind = name.removesuffix("discriminator")  # "", "duration_" or "wavlm_"
        real, fake = judge(durations) if kind == "duration_" else judge(real_audio, fake_audio)
        losses[f"{kind}adversarial"] = adversarial_loss(fake)
        if fake.features:
            losses[f"{kind}features"] = feature_loss(real, fake)
        losses[name] = discriminator_loss(real, fake)
    return losses


def backpropagate(
    accelerator: Accelerator,
    generator: nn.Module,
    judges: Mapping[str, nn.Module],
    spectrograms: Spectrograms,
    config: Recipe,
    batch: SpeechBatch | QuickBatch,
    stage: Stage,
) -> dict[str, Tensor]:
    """Add one batch's gradients to all networks that have started."""
    judges = {name: judges[name] for name in stage.judges}
    weights = dict(config.loss_weights)
    if not stage.judges_count:
        weights = {n: w for n, w in weights.items() if not n.endswith(("adversarial", "features"))}
    noise = stage.alignment_noise
    with accelerator.accumulate(generator, *judges.values()):
        losses = compute_losses(generator, judges, spectrograms, batch, config, noise)
        generator_loss = sum(weights[name] * losses[name] for name in weights if name in losses)
        # One discriminator pass serves both losses: `inputs` sends each to its own network alone.
        for name, judge in judges.items():
            accelerator.backward(losses[name], inputs=trained_parameters(judge), retain_graph=True)
        accelerator.backward(generator_loss, inputs=trained_parameters(generator))
    return {name: loss.detach() for name, loss in losses.items()}


def train(run: Run[Recipe], config: Recipe) -> None:
    accelerator = run.accelerator
    corpus = load_corpus(run, min_frames=config.segment_frames)
    card, loaders, voice, packaging, training_only = set_up(run, corpus)
    spectrograms = Spectrograms(config.audio).to(accelerator.device)
    score = ValidationScores(corpus)

    bare_judges = build_judges(config)
    generator = accelerator.prepare(voice)
    judges = {name: accelerator.prepare(judge) for name, judge in bare_judges.items()}
    optimizers = Optimizers(
        accelerator,
        generator=(generator, config.optimizer_params),
        **{name: (judge, config.optimizer_of(name)) for name, judge in judges.items()},
    )

    def bare_losses(network: nn.Module, batch: SpeechBatch | QuickBatch) -> dict[str, Tensor]:
        return compute_losses(network, bare_judges, spectrograms, batch, config)

    loaders.fit_memory(optimizers, partial(bare_losses, voice))
    steps = Steps(config, loaders.train, loaders.plan, accelerator.gradient_accumulation_steps)
    clips = corpus.identity()
    checkpoints = Checkpoints(run, card, optimizers, steps, clips, training_only, packaging)
    checkpoints.restore()
    training_pass = ReplayedPass(
        partial(backpropagate, accelerator, generator, judges, spectrograms, config), optimizers
    )

    def validate() -> None:
        # On the bare networks, since processes may hold unequal numbers of batches.
        model = packaging.averaged
        with evaluating(model, *bare_judges.values(), seed=config.seed):
            for batch in loaders.val:
                log.add_validation(bare_losses(model, batch), clips=len(batch.ids))
            if accelerator.is_main_process:
                log_samples(model, loaders.val_set, log)
                log.add_validation(score(model, card), clips=1)
        results = log.end_validation()
        checkpoints.keep_if_best(results["mel"], results)

    with TrainingLog(run, steps, optimizers) as log, checkpoints.rescuing():
        if run.checkpoint is None and config.validate_every:
            validate()
            log.write()
        for batches in steps:
            stage = stage_at(steps.number, config, judges)
            losses = [training_pass(batch, stage) for batch in batches]
            update = optimizers.step(losses, steps.number, steps.epoch)
            if update.applied:
                packaging.update(steps.number)
            steps.count(update)
            log.add_step(losses, update)
            if steps.validation_due:
                validate()
            if steps.logging_due:
                log.write()
            if steps.saving_due:
                checkpoints.save()
    log.say_what_next(f'python synthesize.py {run.folder} --text "Hello there." -o hello.wav')


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train a VITS voice, or continue the run that the same command began."""
    config = load_config(Recipe, config_path, overrides)
    with open_run(config, config_path, start_accelerator(config), "vits", starting_voice) as run:
        train(run, run.config)


if __name__ == "__main__":
    main()

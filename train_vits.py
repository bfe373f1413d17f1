"""Train a VITS voice: accelerate launch train_vits.py -p Configs/vits.yml"""

import math
from pathlib import Path
from typing import Self

import click
import torch.nn.functional as F
from accelerate import Accelerator
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn

from data.corpus import load_corpus
from data.loaders import Loaders, SpeechBatch
from inference.rebuilding import FineTuningSettings, starting_voice
from inference.samples import log_samples
from inference.scoring.readings import ValidationScores
from models.layers.sequences import take_segments
from models.vits.losses import kl_loss
from models.vits.model import build_vits
from models.vits.settings import DiscriminatorSettings, VitsSettings
from models.vocoders.discriminators import Discriminators
from models.vocoders.losses import adversarial_loss, discriminator_loss, feature_loss, stft_loss
from utils.checkpoints import Checkpoints
from utils.config import config_options, load_config
from utils.hardware import evaluating, start_accelerator
from utils.logs import TrainingLog
from utils.optimizers import Optimizers, trained_parameters
from utils.run_folder import Run, open_run
from utils.settings import OptimizerSettings, Settings
from utils.spectrograms import Spectrograms
from utils.steps import Steps


class LossWeights(Settings):
    mel: NonNegativeFloat = 45.0
    stft: NonNegativeFloat = 0.0
    kl: NonNegativeFloat = 1.0
    duration: NonNegativeFloat = 1.0
    adversarial: NonNegativeFloat = 1.0
    features: NonNegativeFloat = 2.0


class Recipe(FineTuningSettings):
    segment_frames: PositiveInt = 32
    pace_weight: NonNegativeFloat = 0.0
    adversarial_start: NonNegativeInt = 0
    model: VitsSettings = VitsSettings()
    discriminator: DiscriminatorSettings = DiscriminatorSettings()
    loss_weights: LossWeights = LossWeights()
    optimizer_params: OptimizerSettings = OptimizerSettings()
    discriminator_optimizer_params: OptimizerSettings = OptimizerSettings()

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        hop, upsampling = self.audio.hop_length, math.prod(self.model.decoder.upsample_rates)
        if upsampling != hop:
            raise ValueError(
                f"model.decoder.upsample_rates multiply to {upsampling}, "
                f"but must give audio.hop_length, {hop}"
            )
        if self.segment_frames * hop < self.audio.n_fft:
            raise ValueError("segment_frames times audio.hop_length must reach audio.n_fft")
        return self


def compute_losses(
    generator: nn.Module,
    discriminator: nn.Module | None,
    spectrograms: Spectrograms,
    batch: SpeechBatch,
    segment_frames: int,
    config: Recipe | None = None,
) -> dict[str, Tensor]:
    """One forward pass, and every loss of both networks, unweighted."""
    pace = (config.pace_weight, config.synthesis.duration_noise) if config else ()
    output = generator(
        batch.tokens,
        batch.token_lengths,
        batch.spectrogram,
        batch.frame_lengths,
        batch.speaker_ids,
        segment_frames,
        *pace,
    )
    starts, hop = output.segment_starts, spectrograms.audio.hop_length
    real_audio = take_segments(batch.audio, starts * hop, segment_frames * hop)
    real_mel = spectrograms.to_mel(take_segments(batch.spectrogram, starts, segment_frames))
    losses = {
        "mel": F.l1_loss(spectrograms.mel(output.audio), real_mel),
        "kl": kl_loss(output.flowed, output.posterior, output.prior, output.frame_mask),
        "duration": output.duration_loss,
    }
    if config and config.loss_weights.stft:
        losses["stft"] = stft_loss(real_audio, output.audio)
    if discriminator is not None:
        real, fake = discriminator(real_audio, output.audio)
        losses["adversarial"] = adversarial_loss(fake)
        losses["features"] = feature_loss(real, fake)
        losses["discriminator"] = discriminator_loss(real, fake)
    return losses


def backpropagate(
    accelerator: Accelerator,
    generator: nn.Module,
    discriminator: nn.Module,
    spectrograms: Spectrograms,
    batch: SpeechBatch,
    config: Recipe,
    step: int = 0,
) -> dict[str, Tensor]:
    """Add one batch's gradients to both networks, as far as they have started at `step`."""
    judge = discriminator if step >= config.discriminator_optimizer_params.start_step else None
    weights, frames = dict(config.loss_weights), config.segment_frames
    if step < config.adversarial_start:  # a new discriminator has to learn before it can teach
        del weights["adversarial"], weights["features"]
    with accelerator.accumulate(generator, discriminator):
        losses = compute_losses(generator, judge, spectrograms, batch, frames, config)
        generator_loss = sum(weights[name] * losses[name] for name in weights if name in losses)
        # One discriminator pass serves both losses: `inputs` sends each to its own network alone.
        if judge is not None:
            inputs = trained_parameters(judge)
            accelerator.backward(losses["discriminator"], inputs=inputs, retain_graph=True)
        accelerator.backward(generator_loss, inputs=trained_parameters(generator))
    return {name: loss.detach() for name, loss in losses.items()}


def train(run: Run[Recipe], config: Recipe) -> None:
    accelerator, frames = run.accelerator, config.segment_frames
    corpus = load_corpus(run, min_frames=frames)
    loaders = Loaders(corpus, accelerator, min_frames=frames)
    spectrograms = Spectrograms(config.audio).to(accelerator.device)
    score = ValidationScores(corpus)

    card = corpus.card("vits", config.model)
    vits, judges = build_vits(card), Discriminators(**config.discriminator.model_dump())
    generator, discriminator = accelerator.prepare(vits, judges)
    optimizers = Optimizers(
        accelerator,
        generator=(generator, config.optimizer_params),
        discriminator=(discriminator, config.discriminator_optimizer_params),
    )

    steps = Steps(config, loaders.train, loaders.plan, accelerator.gradient_accumulation_steps)
    checkpoints = Checkpoints(run, card, optimizers, steps, corpus.identity())
    checkpoints.restore()

    def validate() -> None:
        # On the bare networks, since processes may hold unequal numbers of batches.
        with evaluating(vits, judges, seed=config.seed):
            for batch in loaders.val:
                losses = compute_losses(vits, judges, spectrograms, batch, frames, config)
                log.add_validation(losses, clips=len(batch.ids))
            if accelerator.is_main_process:
                log_samples(vits, loaders.val_set, log)
                log.add_validation(score(vits, card), clips=1)
        results = log.end_validation()
        checkpoints.keep_if_best(results["mel"], results)

    with TrainingLog(run, steps, optimizers) as log:
        if run.checkpoint is None:
            validate()
            log.write()
        for batches in steps:
            losses = [
                backpropagate(
                    accelerator, generator, discriminator, spectrograms, batch, config, steps.number
                )
                for batch in batches
            ]
            update = optimizers.step(losses, steps.number, steps.epoch)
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
    with open_run(config, config_path, start_accelerator(config), starting_voice) as run:
        train(run, run.config)


if __name__ == "__main__":
    main()

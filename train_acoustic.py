"""Train a text-to-mel model: accelerate launch train_acoustic.py -p Configs/acoustic.yml"""

import sys
from pathlib import Path

import click
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from data.batches.acoustic import AcousticBatch
from inference.acoustic.voice import AcousticVoice
from inference.vocoder import GRIFFIN_LIM, Vocoder
from models.acoustic.losses import duration_losses, mel_losses
from models.acoustic.model import Output, build_acoustic
from models.aligners.attention import binarisation_losses, forward_sum_loss
from training.acoustic.pretrained import freeze, starting_model
from training.acoustic.samples import log_readings
from training.acoustic.setup import AcousticRunSettings, load_utterances
from training.acoustic.teacher_mels import write_teacher_mels
from training.validation import ValidationScores
from utils.config import config_options, load_config
from utils.console import logger
from utils.run.checkpoints import Checkpoints
from utils.run.folder import Run, open_run
from utils.run.hardware.accelerator import evaluating, start_accelerator
from utils.run.logs import TrainingLog
from utils.run.optimizers import Optimizers
from utils.run.steps import Steps
from utils.settings import Settings


class LossWeights(Settings):
    mel: NonNegativeFloat = 1.0
    postnet: NonNegativeFloat = 1.0
    pitch: NonNegativeFloat = 1.0
    energy: NonNegativeFloat = 1.0
    duration: NonNegativeFloat = 1.0
    ctc: NonNegativeFloat = 1.0
    binarisation: NonNegativeFloat = 1.0
    prosody: NonNegativeFloat = 1.0


class LossStarts(Settings):
    mel: NonNegativeInt = 0
    postnet: NonNegativeInt = 0
    pitch: NonNegativeInt = 0
    energy: NonNegativeInt = 0
    duration: NonNegativeInt = 0
    ctc: NonNegativeInt = 0
    binarisation: NonNegativeInt = 0
    prosody: NonNegativeInt = 0


class DurationWeights(Settings):
    phones: NonNegativeFloat = 1.0
    words: NonNegativeFloat = 0.0
    sentence: NonNegativeFloat = 1.0


class Recipe(AcousticRunSettings):
    loss_weights: LossWeights = LossWeights()
    loss_starts: LossStarts = LossStarts()
    duration_weights: DurationWeights = DurationWeights()
    binarisation_ramp: PositiveInt = 1

    def weights_at(self, step: int) -> dict[str, float]:
        since = {name: step - start for name, start in self.loss_starts}
        weights = {name: weight * (since[name] >= 0) for name, weight in self.loss_weights}
        weights["binarisation"] *= min(1.0, (since["binarisation"] + 1) / self.binarisation_ramp)
        return weights

    def warn_of_late_starts(self) -> None:
        """The predictors wait for an alignment, which some runs have from their first step."""
        starts = self.loss_starts
        wait = max(starts.pitch, starts.energy, starts.duration)
        if wait and (self.pretrained_model or not self.learns_durations):
            logger.warning(
                f"This run has durations from the start, but its predictors wait {wait:,} steps. "
                "Set hard_alignment_start, and loss_starts of pitch, energy and duration, to 0."
            )


def compute_losses(
    model: nn.Module, batch: AcousticBatch, config: Recipe, step: int = sys.maxsize
) -> dict[str, Tensor]:
    """One forward pass, and means over its clips: the weighted `total`, and the rest unweighted.

    The loss of a part that the model lacks is 0.
    """
    output: Output = model(batch.text, batch.speech, step >= config.hard_alignment_start)
    real, timing, attention = batch.speech.mel, output.prediction.timing, output.attention
    durations = duration_losses(output.log_durations, batch.text.gaps, timing)
    none, has_postnet = torch.zeros_like(output.pitch_losses), config.model.postnet.layers > 0
    of_clips = {
        "mel": mel_losses(output.decoded, real, timing),
        "postnet": mel_losses(output.prediction.mel, real, timing) if has_postnet else none,
        "pitch": output.pitch_losses,
        "energy": output.energy_losses,
        "duration": sum((w * durations[name] for name, w in config.duration_weights), none),
        "ctc": forward_sum_loss(attention) if attention else none,
        "binarisation": binarisation_losses(attention) if attention else none,
        "prosody": none if output.prosody_losses is None else output.prosody_losses,
    }
    total = sum((w * of_clips[name] for name, w in config.weights_at(step).items()), none)
    return {name: loss.mean() for name, loss in {"total": total, **of_clips}.items()}


def train(run: Run[Recipe], config: Recipe) -> None:
    accelerator = run.accelerator
    config.warn_of_late_starts()
    vocoder_source = config.vocoder or GRIFFIN_LIM
    vocoder = Vocoder.paired(vocoder_source, config.audio, "this run", accelerator.device)
    corpus, card, loaders = load_utterances(run)
    score = ValidationScores(corpus)

    torch.manual_seed(config.seed + accelerator.process_index)  # whatever the caches held
    bare = build_acoustic(card)
    freeze(bare, card.adapter, config)
    model, voice = accelerator.prepare(bare), AcousticVoice(bare, card, vocoder)
    optimizers = Optimizers(accelerator, acoustic=(model, config.optimizer_params))
    loaders.fit_memory(optimizers, lambda batch: compute_losses(bare, batch, config))
    steps = Steps(config, loaders.train, loaders.plan, accelerator.gradient_accumulation_steps)
    checkpoints = Checkpoints(run, card, optimizers, steps, corpus.identity())
    checkpoints.restore()

    def validate() -> None:
        # On the bare network, since processes may hold unequal numbers of batches.
        with evaluating(bare, seed=config.seed):
            for batch in loaders.val:
                log.add_validation(compute_losses(bare, batch, config), clips=len(batch.ids))
            if accelerator.is_main_process:
                log_readings(voice, loaders.val_set, log)
                log.add_validation(score.of_voice(voice), clips=1)
        results = log.end_validation()
        checkpoints.keep_if_best(results["postnet" if bare.postnet else "mel"], results)

    with TrainingLog(run, steps, optimizers) as log, checkpoints.rescuing():
        if run.checkpoint is None and config.validate_every:
            validate()
            log.write()
        for batches in steps:
            losses = []
            for batch, weight in zip(batches, steps.clip_weights(), strict=True):
                with accelerator.accumulate(model):
                    own = compute_losses(model, batch, config, steps.number)
                    accelerator.backward(weight * own["total"])
                losses.append({name: weight * loss.detach() for name, loss in own.items()})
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
        write_teacher_mels(voice, loaders.val_set.of_all_clips(), config.write_teacher_mels)
    log.say_what_next(f'python synthesize.py {run.folder} --text "Hello there." -o hello.wav')


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train or adapt an acoustic model, or continue the run that the same command began."""
    config = load_config(Recipe, config_path, overrides)
    accelerator = start_accelerator(config)
    with open_run(config, config_path, accelerator, "acoustic", starting_model) as run:
        train(run, run.config)


if __name__ == "__main__":
    main()

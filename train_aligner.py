"""Train an aligner: accelerate launch train_aligner.py -p Configs/aligner.yml"""

import shlex
from functools import partial
from pathlib import Path
from typing import Self

import click
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn

from data.batches.loaders import Loaders
from data.batches.phones import PhoneBatch, PhoneDataset, collate_phones, load_phone_corpus
from models.aligners.attention import Attention, binarisation_loss, forward_sum_loss
from models.aligners.building import build_aligner
from models.aligners.settings import AlignerSettings
from training.aligner.samples import log_alignments
from utils.config import config_options, load_config
from utils.run.checkpoints import Checkpoints
from utils.run.folder import Run, open_run
from utils.run.hardware.accelerator import evaluating, start_accelerator
from utils.run.logs import TrainingLog
from utils.run.optimizers import Optimizers
from utils.run.settings import OneCycleSettings, RunSettings
from utils.run.steps import Steps
from utils.settings import AudioSettings, Settings


class LossWeights(Settings):
    likelihood: NonNegativeFloat = 1.0
    forward_sum: NonNegativeFloat = 1.0
    binarisation: NonNegativeFloat = 1.0


class Recipe(RunSettings):
    audio: AudioSettings = AudioSettings(
        sample_rate=16000, n_fft=512, win_length=400, hop_length=160, n_mels=40, f_min=20
    )
    model: AlignerSettings = AlignerSettings()
    optimizer_params: OneCycleSettings = OneCycleSettings()
    loss_weights: LossWeights = LossWeights()
    guidance_steps: PositiveInt = 240
    binarisation_start: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scores:
            raise ValueError("best_by and scoring are for models that speak")
        if self.model.cepstra > self.audio.n_mels:
            raise ValueError("model.cepstra cannot be more than audio.n_mels")
        return self


def compute_losses(aligner: nn.Module, batch: PhoneBatch, guidance: float) -> dict[str, Tensor]:
    """One forward pass, and the method's losses, unweighted. The first chooses `best/`."""
    output = aligner(*batch.tensors, guidance)
    if isinstance(output, Attention):
        return {"forward_sum": forward_sum_loss(output), "binarisation": binarisation_loss(output)}
    return {"likelihood": -output.sum() / batch.frame_lengths.sum()}


def train(run: Run[Recipe], config: Recipe) -> None:
    accelerator, corpus = run.accelerator, load_phone_corpus(run)
    card = corpus.card("aligner", config.model)
    dataset = partial(PhoneDataset, corpus.symbols, config.audio)
    loaders = Loaders(corpus, accelerator, dataset, collate_phones)

    bare = build_aligner(card)
    aligner = accelerator.prepare(bare)
    optimizers = Optimizers(accelerator, aligner=(aligner, config.optimizer_params))
    loaders.fit_memory(optimizers, lambda batch: compute_losses(bare, batch, 1.0))
    steps = Steps(config, loaders.train, loaders.plan, accelerator.gradient_accumulation_steps)
    checkpoints = Checkpoints(run, card, optimizers, steps, corpus.identity())
    checkpoints.restore()

    def validate() -> None:
        # On the bare network, since processes may hold unequal numbers of batches.
        with evaluating(bare, seed=config.seed):
            for batch in loaders.val:
                log.add_validation(compute_losses(bare, batch, 0.0), clips=len(batch.ids))
            if accelerator.is_main_process and steps.validation_due:
                log_alignments(bare, loaders.val_set, config.validation_samples, log)
        checkpoints.keep_if_best(next(iter(log.end_validation().values())))

    with TrainingLog(run, steps, optimizers) as log, checkpoints.rescuing():
        if run.checkpoint is None and config.validate_every:
            validate()
            log.write()
        for batches in steps:
            guidance = max(0.0, 1 - steps.number / config.guidance_steps)
            weights = dict(config.loss_weights)
            if steps.number < config.binarisation_start:  # it would harden a guess
                weights["binarisation"] = 0.0
            losses = []
            for batch in batches:
                with accelerator.accumulate(aligner):
                    own = compute_losses(aligner, batch, guidance)
                    accelerator.backward(sum(weights[name] * own[name] for name in own))
                losses.append({name: loss.detach() for name, loss in own.items()})
            update = optimizers.step(losses, steps.number, steps.epoch)
            steps.count(update)
            log.add_step(losses, update)
            if steps.epoch_ended:
                log.end_epoch()
            if steps.validation_due or (steps.epoch_ended and config.validate_every):
                validate()
            if steps.logging_due or steps.epoch_ended:
                log.write()
            if steps.saving_due:
                checkpoints.save()
    given = run.folder, *config.train_data, "-p", run.folder / "config.yml"
    log.say_what_next(f"python align.py {shlex.join(map(str, given))} --out runs/textgrids")


@click.command()
@config_options()
def main(config_path: Path, overrides: tuple[str, ...]) -> None:
    """Train an aligner on a corpus's own clips, or continue the run that the same command began."""
    config = load_config(Recipe, config_path, overrides)
    accelerator = start_accelerator(config, can_compile=False)  # its search runs on the host
    with open_run(config, config_path, accelerator, "aligner") as run:
        train(run, run.config)


if __name__ == "__main__":
    main()

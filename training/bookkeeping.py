"""Starts a run's bookkeeping, in the one order that is right."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from torch import Tensor

from data.text import espeak
from training.setup import Setup
from training.validation import NOTHING_HELD_OUT
from utils.console import logger
from utils.errors import UserError
from utils.run.checkpoints import Checkpoints
from utils.run.folder import Run
from utils.run.logs import TrainingLog
from utils.run.optimizers import Optimizers
from utils.run.record.code_folders import keep_code
from utils.run.script_checks import ScriptVariables
from utils.run.settings import RunSettings
from utils.run.steps import Steps
from utils.run.warm_start import refuse_frozen_growth
from utils.versions import versions_with


@contextmanager
def bookkeeping(
    run: Run[RunSettings],
    setup: Setup[Any],
    optimizers: Optimizers,
    trial_losses: Callable[[Any], Mapping[str, Tensor]],
) -> Iterator[tuple[Steps[Any], TrainingLog, Checkpoints]]:
    """Fit the batches into memory, restore the run, and open its log.

    `trial_losses` gives all the losses of a batch on the bare networks, to measure a step's memory.
    If the block fails, the last whole step is saved.
    """
    script_frame = sys._getframe(2)  # past this function and its `__enter__`
    variables = ScriptVariables(script_frame, optimizers)
    _check_model(run, setup, optimizers)
    variables.refuse_early_copies()
    if run.pretrained:
        name = next(name for name, network in optimizers.networks.items() if network is setup.model)
        settings = optimizers.settings[name]
        refuse_frozen_growth(setup.model, setup.card, run.pretrained.card, settings)
        run = replace(run, pretrained=setup.fitted_to_edit(run.pretrained))

    loaders = setup.loaders
    loaders.fit_memory(optimizers, trial_losses)
    run.validation.has_clips = len(loaders.val_set) > 0
    accumulation = run.accelerator.gradient_accumulation_steps
    steps = Steps(_config_for_steps(run), loaders.train, loaders.plan, accumulation)
    base_models = run.inherited.base_models if run.inherited else []
    setup.card = setup.card.model_copy(update={"base_models": base_models})
    packaging = setup.packaging_class(setup.card, setup.model)
    checkpoints = Checkpoints(run, packaging, optimizers, steps, setup.clip_digests)

    if run.accelerator.is_main_process:
        code = run.code._replace(versions=versions_with(espeak.version()))
        keep_code(run.folder, code, steps.number)

    def check_script() -> None:
        checkpoints.trusts_script = False
        _check_model(run, setup, optimizers)
        variables.refuse_unsaved_state(checkpoints)
        checkpoints.trusts_script = True

    steps.check_script = check_script
    with setup.log_class(run, steps, optimizers) as log, checkpoints.rescuing():
        log.edits_script, _ = setup.card.editor
        yield steps, log, checkpoints


def _config_for_steps(run: Run[RunSettings]) -> RunSettings:
    """A run that has nothing to validate on is never due to."""
    if run.validates or run.config.validate_every is None:
        return run.config
    if run.config.patience and not run.checkpoint:
        raise UserError(f"patience needs validation. {NOTHING_HELD_OUT} Or set patience to null.")
    logger.warning(f"This run does not validate, and chooses no best/. {NOTHING_HELD_OUT}")
    return run.config.model_copy(update={"validate_every": None})


def _check_model(run: Run[RunSettings], setup: Setup[Any], optimizers: Optimizers) -> None:
    setup.check_model()
    optimizers.check_coverage()
    if setup.model not in optimizers.networks.values():
        raise UserError(
            "setup.model is what the run stores, but it was not given to optimizers.add. To train "
            "another network in its place, return that from a function given to setup.edit."
        )
    if run.inherited and run.inherited.edited_by and not setup.card.edited_by:
        raise UserError(
            f"This run starts from a network that {run.inherited.edited_by} edited. Train it with "
            "that script, or give the same function to setup.edit."
        )

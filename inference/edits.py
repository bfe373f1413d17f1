"""The --edits option, through which a user supplies the code that changed a model's network.

A card only names that code. Models come from strangers, so nothing runs unless the user gives it.
"""

import runpy
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from inference.formats.sources import read_model
from inference.vocoder import GRIFFIN_LIM, VocoderSource
from utils.errors import UserError
from utils.pretrained import Pretrained

edits_option = click.option(
    "--edits",
    metavar="SCRIPT",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="The training script that changed a model's network, which is needed to rebuild it. The "
    "script is run, so give only one that you trust. Repeat it for models from different scripts.",
)


def with_edits(models: Sequence[Pretrained], scripts: Sequence[Path]) -> list[Pretrained]:
    """Gives each edited model the function that its card names, from one of the user's scripts."""
    if not scripts:
        return list(models)
    named_scripts = {model.card.editor[0] for model in models if model.card.edited_by}
    if not named_scripts:
        raise UserError("No model here has an edited network, so leave --edits out.")
    scripts_by_name = {script.name: script for script in scripts}
    if len(scripts) == len(named_scripts) == 1:  # it may have been renamed since training
        scripts_by_name = dict.fromkeys(named_scripts, scripts[0])
    if missing := sorted(named_scripts - scripts_by_name.keys()):
        raise UserError(f"A model here was edited by {missing[0]}. Give that to --edits too.")
    namespaces = {name: run_script(scripts_by_name[name]) for name in sorted(named_scripts)}

    def with_edit(model: Pretrained) -> Pretrained:
        script_name, function_name = model.card.editor
        edit = namespaces[script_name].get(function_name)
        if not callable(edit):
            raise UserError(
                f"--edits {scripts_by_name[script_name]} has no function {function_name}. Give the "
                f"script that trained {model.source}, which was called {script_name}."
            )
        return replace(model, edit=edit)

    return [with_edit(model) if model.card.edited_by else model for model in models]


def with_vocoder_and_edits(
    models: Sequence[Pretrained],
    vocoder: str | None,
    scripts: Sequence[Path],
    are_all_models: bool = True,
) -> tuple[list[Pretrained], VocoderSource]:
    """Like `with_edits`, but also reads --vocoder, which may be edited too.

    Unless these `are_all_models` of the command, the scripts may be meant for others.
    """
    vocoders = [] if vocoder is None or vocoder == GRIFFIN_LIM else [read_model(vocoder)]
    stored = [*models, *vocoders]
    if are_all_models or any(model.card.edited_by for model in stored):
        stored = with_edits(stored, scripts)
    return stored[: len(models)], stored[-1] if vocoders else vocoder


def run_script(script: Path) -> dict[str, Any]:
    """Runs a script as an import would, so that it does not train, and returns its globals."""
    if script.suffix != ".py":
        raise UserError(f"--edits {script}: give the training script, a .py file.")
    sys.path.append(str(script.resolve().parent))  # it may import modules that lie beside it
    return runpy.run_path(str(script))

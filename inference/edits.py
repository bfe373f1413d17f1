"""The --edits option, through which a user supplies the code that changed a model's network.

A card only names that code. Models come from strangers, so nothing runs unless the user gives it.
"""

import runpy
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import click

from inference.formats.sources import read_model
from inference.vocoder import GRIFFIN_LIM, VocoderSource
from utils.console import logger
from utils.errors import UserError
from utils.pretrained import Pretrained
from utils.run.record.code import source_of
from utils.run.record.history import launches_of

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
    edited = [model for model in models if model.card.edited_by]
    if not edited:
        raise UserError("No model here has an edited network, so leave --edits out.")
    may_be_renamed = len(scripts) == len({model.card.editor[0] for model in edited}) == 1
    namespace_of = cache(run_script)

    def with_edit(model: Pretrained) -> Pretrained:
        script_name, function_name = model.card.editor
        has_rivals = [other.card.editor[0] for other in edited].count(script_name) > 1
        script = _script_for(model, scripts, may_be_renamed, has_rivals)
        edit = namespace_of(script).get(function_name)
        if not callable(edit):
            raise UserError(
                f"--edits {script} has no function {function_name}. Give the script that trained "
                f"{model.source}, which was called {script_name}."
            )
        return replace(model, edit=edit, edit_script=script)

    return [with_edit(model) if model.card.edited_by else model for model in models]


def _script_for(
    model: Pretrained, scripts: Sequence[Path], may_be_renamed: bool, has_rivals: bool
) -> Path:
    """The script that the model's run has a record of, or else the only one of its name.

    People edit one script again and again, so two runs may need two texts of one name.
    """
    name = model.card.editor[0]
    kept = _kept_script(model)
    for script in scripts:
        if kept and script.suffix == ".py" and source_of(script) == source_of(kept):
            return script
    namesakes = [
        script for script in dict.fromkeys(scripts) if may_be_renamed or script.name == name
    ]
    if not namesakes:
        raise UserError(f"A model here was edited by {name}. Give that to --edits too.")
    if kept and has_rivals:
        raise UserError(
            f"{name} has changed since it trained {model.source}, and may build another network. "
            f"If you trust that run, add --edits {kept}"
        )
    if len(namesakes) > 1:
        raise UserError(
            f"Several --edits are called {name}, and {model.source} does not say which."
        )
    if kept:
        logger.warning(f"{namesakes[0]} has changed since it trained. The run keeps it as {kept}.")
    return namesakes[0]


def _kept_script(model: Pretrained) -> Path | None:
    launches = launches_of(Path(model.source), model.step) if model.step is not None else []
    kept = launches[-1] / model.card.editor[0] if launches else None
    return kept if kept and kept.is_file() else None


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

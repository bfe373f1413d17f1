"""Which script a recipe belongs to, and the command that trains it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

_SUGGESTED_MINUTES = 30


def recipe_kind(name: str, otherwise: str = "vits") -> str:
    """The `X` of the `train_X.py` that a recipe of this name is for."""
    kinds = ("vocoder", "aligner", "acoustic", "speechlm")
    return next((kind for kind in kinds if name.startswith(kind)), otherwise)


def training_command(
    train_data: Path, config_path: Path | None, overrides: Sequence[str], audio_only: bool = False
) -> str:
    """Without a recipe of the user's, it trains the quick voice, or for `audio_only` a vocoder."""
    recipe = config_path or Path("Configs", "vocoder.yml" if audio_only else "vits_quick.yml")
    kind = recipe_kind(recipe.name, "vocoder" if audio_only else "vits")
    settings = [f"train_data={train_data}", *overrides]
    if config_path is None:
        settings.append(f"max_minutes={_SUGGESTED_MINUTES}")
    arguments = ["-p", str(recipe), *(word for setting in settings for word in ("--set", setting))]
    return f"accelerate launch train_{kind}.py {shlex.join(arguments)}"

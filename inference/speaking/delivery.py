"""How a whole text is to be spoken, checked against what the voice can do."""

from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import click

from inference.acoustic.voice import AcousticVoice
from inference.base_voice import USUAL_PAUSE, BaseVoice
from inference.loadable import KIND_NAMES
from inference.loudness import USUAL_LOUDNESS
from inference.speechlm.voice import SpeechLmVoice
from inference.voice import Voice
from utils.errors import UserError, suggestion

# The lowest and the highest value of each option that is a number.
RANGES = {
    "pause": (0, 60),
    "loudness": (-60, -10),
    "speed": (0.1, 10),
    "noise": (0, 10),
    "duration_noise": (0, 10),
    "sdp_ratio": (0, 1),
    "style_weight": (-50, 50),
    "assist_weight": (0, 1),
    "pitch": (0.25, 4),
    "energy": (0.1, 10),
    "temperature": (0, 10),
    "top_k": (1, 10**9),
    "top_p": (1e-6, 1),
    "repetition_penalty": (1, 10),
    "max_characters": (10, 10**9),
    "max_seconds": (1e-3, 600),
}
_FAMILIES = {
    "VITS": Voice.controls,
    "acoustic models": AcousticVoice.controls,
    "speech language models": SpeechLmVoice.controls,
}


class Delivery(NamedTuple):
    speaker: str | None = None
    controls: Mapping[str, Any] = {}  # for the voice's `raw_audio`
    pause: float = USUAL_PAUSE  # seconds between sentences
    loudness: float | None = USUAL_LOUDNESS  # in LUFS; None leaves the network's own


class OptionError(UserError):
    """Keeps the option's `name` apart, since a command spells it as a flag."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"{name} {reason}")
        self.name = name
        self.reason = reason


def number_option(flag: str, **settings: Any) -> Callable[[Any], Any]:
    """An option whose range is the one that Python and the server keep to as well."""
    lowest, highest = RANGES[flag.removeprefix("--").replace("-", "_")]
    return click.option(flag, type=click.FloatRange(lowest, highest), **settings)


def delivery_for(voice: BaseVoice, speaker: str | None, options: Mapping[str, Any]) -> Delivery:
    """`options` are the pause, the loudness and the voice's controls, as far as they were given."""
    controls = {name: value for name, value in options.items() if value is not None}
    for name in controls.keys() & RANGES.keys():
        lowest, highest = RANGES[name]
        if not (isinstance(controls[name], Real) and lowest <= controls[name] <= highest):
            raise OptionError(name, f"must be a number between {lowest:g} and {highest:g}.")
    pause = controls.pop("pause", USUAL_PAUSE)
    controls.pop("loudness", None)
    if "reference" in controls:
        controls["reference"] = Path(controls["reference"])
    if isinstance(voice, Voice):  # so that a reference clip is encoded once for all sentences
        if {"style", "reference"} <= controls.keys():
            raise OptionError("style", "cannot be given beside a reference, which sets the style.")
        style = controls.pop("reference", None) or controls.get("style")
        controls["style"] = voice.style_vector(style, controls.pop("style_weight", 1.0))
    if foreign := sorted(controls.keys() - voice.controls):
        raise OptionError(foreign[0], _why_foreign(foreign[0], voice))
    voice.speaker_id(speaker)  # these two refuse a name that the model lacks
    voice.language(controls.get("language"))
    return Delivery(speaker, controls, pause, options.get("loudness", USUAL_LOUDNESS))


def _why_foreign(name: str, voice: BaseVoice) -> str:
    if families := [family for family, controls in _FAMILIES.items() if name in controls]:
        return f"is for {' and '.join(families)}, and the model is {KIND_NAMES[voice.kind]}."
    return f"is no option.{suggestion(name, voice.controls)}"

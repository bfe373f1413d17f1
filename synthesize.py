"""Speak text with a trained model."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import soundfile
import torch
from torch import Tensor

from inference.voice import Voice
from utils.console import logger
from utils.dictionaries import read_dictionary
from utils.errors import UserError, some_of
from utils.files import read_text, written_aside

FORMATS = ("wav", "flac", "ogg", "mp3")
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--text", help="The text to speak, of any length.")
@click.option("--text-file", type=click.Path(path_type=Path), help="A file with a text per line.")
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    help="An audio file for --text; a folder for --text-file (0001.wav, 0002.wav, ...).",
)
@click.option("--speaker", help="A speaker's name; by default the first that it was trained on.")
@click.option("--language", help="In a model with several; by default its corpus's commonest.")
@click.option("--style", help="A style's name; by default Neutral.")
@click.option("--reference", type=FILE, help="A recording whose style to take instead.")
@click.option("--style-weight", type=click.FloatRange(-50, 50), default=1.0, help="0 is Neutral.")
@click.option("--assist-text", help="A text whose mood to lend, through BERT.")
@click.option("--assist-weight", type=click.FloatRange(0, 1), default=1.0)
@click.option("--dictionary", type=FILE, help="Pronunciations, in addition to the model's own.")
@click.option("--sdp-ratio", type=click.FloatRange(0, 1), help="The stochastic durations' share.")
@click.option("--speed", type=click.FloatRange(0.1, 10), help="2 is twice as fast.")
@click.option("--noise", type=click.FloatRange(0, 10), help="Variety in the sound.")
@click.option("--duration-noise", type=click.FloatRange(0, 10), help="And in rhythm.")
@click.option(
    "--pause", type=click.FloatRange(0, 60), default=0.2, help="Seconds between sentences."
)
@click.option("--seed", type=click.IntRange(0, 2**63), help="Makes the result repeatable.")
def main(
    model: str,
    text: str | None,
    text_file: Path | None,
    out: Path,
    speaker: str | None,
    style: str | None,
    reference: Path | None,
    style_weight: float,
    dictionary: Path | None,
    seed: int | None,
    **controls: Any,
) -> None:
    """Speak with MODEL: one of ours, another tool's file, or hf://owner/repo/path.

    Speed and noise default to the model's own settings.
    """
    if text is not None and text_file is None:
        if out.suffix[1:].lower() not in FORMATS:
            raise UserError(f"-o {out}: end the name in one of .{', .'.join(FORMATS)}.")
        jobs = [("--text", text, out)]
    elif text_file is not None and text is None:
        lines = [
            (n, line) for n, line in enumerate(read_text(text_file).split("\n"), 1) if line.strip()
        ]
        jobs = [
            (f"{text_file}, line {number}", line, out / f"{count:04}.wav")
            for count, (number, line) in enumerate(lines, start=1)
        ]
        if not jobs:
            raise UserError(f"{text_file} holds no text.")
    else:
        raise click.UsageError("Give either --text or --text-file.")
    if style is not None and reference is not None:
        raise click.UsageError("Give either --style or --reference.")

    for name, value in (controls | {"style_weight": style_weight}).items():
        if isinstance(value, float) and math.isnan(value):
            raise click.UsageError(f"--{name.replace('_', '-')} must be a number.")

    entries = read_dictionary(dictionary) if dictionary else {}
    voice = Voice.load(model, "cuda" if torch.cuda.is_available() else "cpu")
    voice = voice.with_dictionary(entries) if entries else voice
    controls["style"] = voice.style_vector(reference or style, style_weight)
    speakers = voice.card.speakers
    name = speakers[voice.speaker_id(speaker)]
    if speaker is None and len(speakers) > 1:
        logger.info(f"Speaking as {name}; --speaker chooses from {some_of(speakers)}.")
    failures = []
    for place, words, path in jobs:
        if seed is not None:  # for each text, so that it sounds the same wherever it stands
            torch.manual_seed(seed)
        try:
            seconds = write_audio(path, voice.stream(words, speaker, **controls), voice.sample_rate)
            logger.info(f"Wrote {path} ({seconds:.1f} s)")
        except UserError as error:
            failures.append(f"{place}: {error.message}")
    if failures:
        raise UserError("\n".join(failures[:10]))


def write_audio(path: Path, pieces: Iterable[Tensor], sample_rate: int) -> float:
    """Write pieces as they come, so that memory stays flat. Returns the seconds."""
    with (
        written_aside(path, durable=False) as aside,
        soundfile.SoundFile(aside, "w", sample_rate, 1, format=path.suffix[1:]) as file,
    ):
        for piece in pieces:
            file.write(piece.numpy())
        return float(file.frames / sample_rate)


if __name__ == "__main__":
    main()

"""Speak text with a trained model, or send a recording or a mel through a vocoder."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import torch
from click.core import ParameterSource

from inference.base_voice import BaseVoice
from inference.formats.sources import read_adapted, read_model
from inference.vocoder import GRIFFIN_LIM, USUAL_MELS, Vocoder
from inference.voice import Voice
from inference.voices import streams_of, voice_of
from inference.writing import texts, vocode, write_audio
from utils.console import logger
from utils.dictionaries import read_dictionary
from utils.errors import UserError, some_of
from utils.pretrained import Pretrained
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu
from utils.settings import SamplingSettings

FORMATS = ("wav", "flac", "ogg", "mp3")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OF_VITS = ("style", "style_weight", "assist_text", "assist_weight", "sdp_ratio", "duration_noise")
OF_SPEECHLM = (*SamplingSettings.model_fields, "reference_text")
ONLY_FOR = {
    **dict.fromkeys(OF_VITS, ("vits",)),
    **dict.fromkeys(("speed", "noise"), ("vits", "acoustic")),
    **dict.fromkeys(("pitch", "energy"), ("acoustic",)),
    **dict.fromkeys(OF_SPEECHLM, ("speechlm",)),
}
KINDS = {
    "vits": ("VITS", "a VITS voice"),
    "acoustic": ("acoustic models", "an acoustic model"),
    "speechlm": ("speech language models", "a speech language model"),
}


def variances(text: str) -> list[float]:
    betas = [float(number) for number in text.strip("[] ").split(",")]
    if not all(0 < beta < 1 for beta in betas):
        raise ValueError("give numbers between 0 and 1")
    return betas


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--text", help="The text to speak, of any length.")
@click.option("--text-file", type=click.Path(path_type=Path), help="A file with a text per line.")
@click.option("--audio", type=FILE, help="A recording for a vocoder to copy, through its mel.")
@click.option("--mel", type=FILE, help="A (mels, frames) .npy file for a vocoder to voice.")
@click.option("--vocoder", help="For MODEL's mels, if MODEL is none; by default Griffin-Lim.")
@click.option("--schedule", type=variances, help="WaveGrad's betas, such as 1e-5,1e-3,0.1.")
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    help="An audio file; a folder for --text-file (0001.wav, 0002.wav, ...).",
)
@click.option("--speaker", help="A speaker's name; by default the first that it was trained on.")
@click.option("--adapter", help="One that was trained on MODEL: its file, or its run folder.")
@click.option("--language", help="In a model with several; by default its corpus's commonest.")
@click.option("--style", help="A style's name; by default Neutral.")
@click.option("--reference", type=FILE, help="A recording whose style or speaker to take instead.")
@click.option("--reference-text", help="What is said in it, for a speech language model.")
@click.option("--style-weight", type=click.FloatRange(-50, 50), default=1.0, help="0 is Neutral.")
@click.option("--assist-text", help="A text whose mood to lend, through BERT.")
@click.option("--assist-weight", type=click.FloatRange(0, 1), default=1.0)
@click.option("--dictionary", type=FILE, help="Pronunciations, in addition to the model's own.")
@click.option("--sdp-ratio", type=click.FloatRange(0, 1), help="The stochastic durations' share.")
@click.option("--speed", type=click.FloatRange(0.1, 10), help="2 is twice as fast.")
@click.option("--pitch", type=click.FloatRange(0.25, 4), default=1.0, help="2 is an octave higher.")
@click.option("--energy", type=click.FloatRange(0.1, 10), default=1.0, help="2 is 5 to 6 dB more.")
@click.option("--noise", type=click.FloatRange(0, 10), help="Variety in the sound.")
@click.option("--duration-noise", type=click.FloatRange(0, 10), help="And in rhythm.")
@click.option("--temperature", type=click.FloatRange(0, 10), help="0 takes the likeliest tokens.")
@click.option("--top-k", type=click.IntRange(1), help="Draw from so many of the likeliest.")
@click.option("--top-p", type=click.FloatRange(0, 1, min_open=True), help="And from this share.")
@click.option("--repetition-penalty", type=click.FloatRange(1, 10), help="1 is none.")
@click.option("--max-characters", type=click.IntRange(10), help="Of text that is spoken at once.")
@click.option("--max-seconds", type=click.FloatRange(0, 600, min_open=True), help="And of speech.")
@click.option(
    "--pause", type=click.FloatRange(0, 60), default=0.2, help="Seconds between sentences."
)
@click.option("--seed", type=click.IntRange(0, 2**63), help="Makes the result repeatable.")
def main(
    model: str,
    out: Path,
    audio: Path | None,
    mel: Path | None,
    vocoder: str | None,
    schedule: list[float] | None,
    seed: int | None,
    **speech: Any,
) -> None:
    """Speak with MODEL: one of ours, another tool's file, or hf://owner/repo/path.

    Speed, noise and sampling default to the model's own settings.
    """
    sources = [audio, mel, speech["text"], speech["text_file"]]
    if sum(source is not None for source in sources) != 1:
        raise click.UsageError("Give either --text or --text-file; to a vocoder, --audio or --mel.")
    if speech["text_file"] is None and out.suffix[1:].lower() not in FORMATS:
        raise UserError(f"-o {out}: end the name in one of .{', .'.join(FORMATS)}.")
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER)
    if source := audio or mel:
        refuse_options(speech, "is for speaking a text")
        if out.resolve() == source.resolve():
            raise UserError(f"-o {out} is the input itself. Choose another name.")
        vocode(chosen_vocoder(model, vocoder, schedule), source, audio is None, out, seed)
    else:
        speak(model, out=out, seed=seed, vocoder=vocoder, schedule=schedule, **speech)


def refuse_options(names: Iterable[str], reason: str) -> None:
    context = click.get_current_context()
    for name in names:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} {reason}.")


def chosen_vocoder(model: str, given: str | None, schedule: list[float] | None) -> Vocoder:
    """MODEL itself, or else one that is paired with it."""
    stored = None if model == GRIFFIN_LIM else read_model(model)
    if stored and stored.card.kind != "vocoder":
        vocoder = Vocoder.paired(given, stored.card.audio, model, DEVICE)
    elif given:
        raise click.UsageError(f"{model} is a vocoder itself, so leave --vocoder out.")
    elif stored:
        vocoder = Vocoder.from_stored(stored, DEVICE)
    else:
        vocoder = Vocoder.griffin_lim(USUAL_MELS, DEVICE)
    if schedule:
        vocoder.wavegrad.schedule = schedule
    return vocoder


def chosen_voice(
    stored: Pretrained, vocoder: str | None, schedule: list[float] | None, controls: dict[str, Any]
) -> tuple[BaseVoice, dict[str, Any]]:
    """The voice, with those of the controls that it has."""
    if (kind := stored.card.kind) not in ("acoustic", "speechlm"):
        refuse_options(["vocoder", "schedule"], "has no use with VITS, which makes its own audio")
    voice = voice_of(stored, vocoder, DEVICE)
    for name in controls:
        if name in ONLY_FOR and kind not in ONLY_FOR[name]:
            owners = " and ".join(KINDS[own][0] for own in ONLY_FOR[name])
            refuse_options([name], f"is for {owners}, and MODEL is {KINDS[kind][1]}")
    own = {name: value for name, value in controls.items() if kind in ONLY_FOR.get(name, [kind])}
    if voice.vocoder is None:
        refuse_options(["schedule"], "has no use with a pretrained codec")
    elif schedule:
        voice.vocoder.wavegrad.schedule = schedule
    if isinstance(voice, Voice):
        style = own.pop("reference") or own["style"]
        own["style"] = voice.style_vector(style, own.pop("style_weight"))
    return voice, own


def speak(
    model: str,
    text: str | None,
    text_file: Path | None,
    out: Path,
    speaker: str | None,
    adapter: str | None,
    dictionary: Path | None,
    seed: int | None,
    vocoder: str | None = None,
    schedule: list[float] | None = None,
    **controls: Any,
) -> None:
    jobs = texts(text, text_file, out)
    if controls["style"] is not None and controls["reference"] is not None:
        raise click.UsageError("Give either --style or --reference.")
    for name, value in controls.items():
        if isinstance(value, float) and math.isnan(value):
            raise click.UsageError(f"--{name.replace('_', '-')} must be a number.")

    entries = read_dictionary(dictionary) if dictionary else {}
    stored = read_adapted(model, adapter) if adapter else read_model(model)
    voice, controls = chosen_voice(stored, vocoder, schedule, controls)
    voice = voice.with_dictionary(entries) if entries else voice
    speakers = voice.card.speakers
    name = speakers[voice.speaker_id(speaker)]
    if speaker is None and len(speakers) > 1 and not controls.get("reference"):
        logger.info(f"Speaking as {name}; --speaker chooses from {some_of(speakers)}.")
    failures = []
    streams = streams_of(voice, stored, [words for _, words, _ in jobs], speaker, controls, seed)
    for (place, _, path), stream in zip(jobs, streams, strict=True):
        try:
            seconds = write_audio(path, stream, voice.sample_rate)
            logger.info(f"Wrote {path} ({seconds:.1f} s)")
        except UserError as error:
            failures.append(f"{place}: {error.message}")
    if failures:
        raise UserError("\n".join(failures[:10]))


if __name__ == "__main__":
    main()

"""Speak text with a trained model, or send a recording or a mel through a vocoder."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import torch
from click.core import ParameterSource

from inference.any_voice import KINDS_WITH_VOCODER, build_voice
from inference.audio_output import vocode_file
from inference.base_voice import BaseVoice
from inference.edits import edits_option, with_edits, with_vocoder_and_edits
from inference.formats.sources import read_adapted, read_model
from inference.loadable import KIND_NAMES
from inference.long_texts import stream_texts
from inference.speaking_jobs import FilePerLine, OneFile
from inference.vocoder import GRIFFIN_LIM, Vocoder
from inference.voice import Voice
from utils.console import logger
from utils.dictionaries import read_dictionary
from utils.errors import UserError, naming_disk_faults, some_of
from utils.outputs import refuse_replacing_inputs
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu
from utils.settings import USUAL_MELS, SamplingSettings

FORMATS = ("wav", "flac", "ogg", "mp3")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# The controls that only some kinds of model have.
CONTROLS = {
    "vits": {"speed", "noise", "duration_noise", "sdp_ratio"}
    | {"style", "style_weight", "assist_text", "assist_weight"},
    "acoustic": {"speed", "noise", "pitch", "energy"},
    "speechlm": {*SamplingSettings.model_fields, "reference_text"},
}
FAMILY_NAMES = {"vits": "VITS", "acoustic": "acoustic models", "speechlm": "speech language models"}


def variances(text: str) -> list[float]:
    betas = [float(number) for number in text.strip("[] ").split(",")]
    if not all(0 < beta < 1 for beta in betas):
        raise ValueError("give numbers between 0 and 1")
    return betas


# fmt: off
@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--text", help="The text to speak. It may be of any length.")
@click.option("--text-file", type=click.Path(path_type=Path),
              help="Speak each line of this file into an audio file of its own.")
@click.option("--audio", type=FILE,
              help="Rebuild this recording from its mel spectrogram, to hear how a vocoder sounds.")
@click.option("--mel", type=FILE,
              help="Turn this mel spectrogram, a .npy file of shape (mels, frames), into audio.")
@click.option("-o", "--out", type=click.Path(path_type=Path), required=True,
              help="The .wav, .flac, .ogg or .mp3 file to write. With --text-file, it is a folder "
              "that receives 0001.wav, 0002.wav and so on.")
@click.option("--speaker", help="Speak as this speaker. The default is the one with the most "
              "speech in the corpus that the model was last trained on.")
@click.option("--language", help="Read the text in this language, in a model that has several. "
              "The default is the commonest language of its corpus.")
@click.option("--dictionary", type=FILE,
              help="Add the pronunciations in this file to the model's own.")
@click.option("--pause", type=click.FloatRange(0, 60), default=0.2,
              help="Leave this many seconds of silence between sentences.")
@click.option("--seed", type=click.IntRange(0, 2**63),
              help="Fix the random numbers, so that the same command gives the same audio.")
@click.option("--speed", type=click.FloatRange(0.1, 10),
              help="Multiply the speaking rate: 2 is twice as fast (VITS, acoustic models).")
@click.option("--noise", type=click.FloatRange(0, 10),
              help="Set how much the sound varies at random: 0 is none (VITS, acoustic models).")
@click.option("--reference", type=FILE,
              help="Imitate this recording: its style with VITS, its speaker with other models.")
@click.option("--vocoder", help="The vocoder that turns the mel spectrograms of an acoustic or "
              "speech language model into audio. The default, griffin-lim, sounds metallic.")
@click.option("--schedule", type=variances, metavar="BETAS",
              help="Give a WaveGrad vocoder the noise variance of each of its steps, such as "
              "1e-5,1e-3,0.1. score.py --search-schedule finds good ones.")
@edits_option
@click.option("--duration-noise", type=click.FloatRange(0, 10),
              help="Set how much the rhythm varies at random: 0 is none (VITS).")
@click.option("--sdp-ratio", type=click.FloatRange(0, 1),
              help="Mix the two duration predictors of a model that has both: 0 takes the steady "
              "one, and 1 the stochastic one, whose rhythm varies more (VITS).")
@click.option("--style", help="Speak in the style of this name. The default is Neutral (VITS).")
@click.option("--style-weight", type=click.FloatRange(-50, 50), default=1.0,
              help="Set the strength of the style: 0 is Neutral, and 2 exaggerates it (VITS).")
@click.option("--assist-text",
              help="Borrow the mood of this text, which is not spoken (VITS with BERT features).")
@click.option("--assist-weight", type=click.FloatRange(0, 1), default=1.0,
              help="Set how strongly --assist-text colours the speech: 0 is not at all (VITS).")
@click.option("--adapter", help="Speak with this adapter, which was trained on top of MODEL. Give "
              "its file or its run folder (acoustic models).")
@click.option("--pitch", type=click.FloatRange(0.25, 4), default=1.0,
              help="Multiply the pitch: 2 is an octave higher (acoustic models).")
@click.option("--energy", type=click.FloatRange(0.1, 10), default=1.0,
              help="Multiply the energy: 2 is 5 to 6 dB louder (acoustic models).")
@click.option("--reference-text",
              help="The words that are spoken in --reference (speech language models).")
@click.option("--temperature", type=click.FloatRange(0, 10),
              help="Set how freely tokens are drawn: 0 always takes the likeliest (speech "
              "language models).")
@click.option("--top-k", type=click.IntRange(1),
              help="Draw each token from only this many of the likeliest (speech language models).")
@click.option("--top-p", type=click.FloatRange(0, 1, min_open=True),
              help="Draw each token from only the likeliest ones, whose probabilities add up to "
              "this (speech language models).")
@click.option("--repetition-penalty", type=click.FloatRange(1, 10),
              help="Make repeated tokens less likely: 1 is no penalty (speech language models).")
@click.option("--max-characters", type=click.IntRange(10),
              help="Speak the text in pieces of at most this length (speech language models).")
@click.option("--max-seconds", type=click.FloatRange(0, 600, min_open=True),
              help="Give up on a piece whose speech passes this many seconds (speech language "
              "models).")
@naming_disk_faults()
def main(
    model: str,
    out: Path,
    audio: Path | None,
    mel: Path | None,
    vocoder: str | None,
    schedule: list[float] | None,
    edits: tuple[Path, ...],
    seed: int | None,
    **speech_options: Any,
) -> None:
    """Speak a text with MODEL, or send --audio or --mel through a vocoder.

    MODEL is a run folder, a model folder, another tool's file, or hf://owner/repo/path. An option
    that only some kinds of model have names them in parentheses, where VITS includes quick voices.
    Speed, noise and sampling default to the model's own settings.
    """
    inputs = [audio, mel, speech_options["text"], speech_options["text_file"]]
    if sum(value is not None for value in inputs) != 1:
        raise click.UsageError("Give either --text or --text-file; to a vocoder, --audio or --mel.")
    if speech_options["text_file"] is None and out.suffix[1:].lower() not in FORMATS:
        raise UserError(f"-o {out}: end the name in one of .{', .'.join(FORMATS)}.")
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER)
    source = audio or mel
    if source is None:
        speak(model, out, vocoder, schedule, edits, seed, **speech_options)
        return
    refuse_options(speech_options, "is for speaking a text")
    refuse_replacing_inputs("-o", out, [source])
    chosen_vocoder = choose_vocoder(model, vocoder, edits)
    if schedule:
        chosen_vocoder.wavegrad.schedule = schedule
    vocode_file(chosen_vocoder, source, out, seed, is_mel=mel is not None)
# fmt: on


def speak(
    model: str,
    out: Path,
    vocoder: str | None,
    schedule: list[float] | None,
    edits: Sequence[Path],
    seed: int | None,
    text: str | None,
    text_file: Path | None,
    speaker: str | None,
    adapter: str | None,
    dictionary: Path | None,
    **controls: Any,
) -> None:
    inputs = [text_file, dictionary, controls["reference"]]
    refuse_replacing_inputs("-o", out, inputs)
    job = FilePerLine(text_file, out, inputs) if text_file else OneFile(text or "", out)
    if controls["style"] is not None and controls["reference"] is not None:
        raise click.UsageError("Give either --style or --reference.")
    for name, value in controls.items():
        if isinstance(value, float) and math.isnan(value):
            raise click.UsageError(f"--{name.replace('_', '-')} must be a number.")
    pronunciations = read_dictionary(dictionary) if dictionary else {}

    stored = read_adapted(model, adapter) if adapter else read_model(model)
    if stored.card.kind not in KINDS_WITH_VOCODER:
        refuse_options(["vocoder", "schedule"], "has no use with VITS, which makes its own audio")
    [stored], vocoder_source = with_vocoder_and_edits([stored], vocoder, edits)
    voice = build_voice(stored, vocoder_source, DEVICE)
    controls = controls_for(voice, controls)
    if voice.vocoder is None:
        refuse_options(["schedule"], "has no use with a pretrained codec")
    elif schedule:
        voice.vocoder.wavegrad.schedule = schedule
    if pronunciations:
        voice = voice.with_dictionary(pronunciations)
    speakers = voice.card.speakers
    speaker_name = speakers[voice.speaker_id(speaker)]
    if speaker is None and len(speakers) > 1 and not controls.get("reference"):
        logger.info(f"Speaking as {speaker_name}; --speaker chooses from {some_of(speakers)}.")

    streams = stream_texts(voice, job.texts, speaker, controls, seed)
    job.write(streams, voice.sample_rate)


def choose_vocoder(model: str, vocoder: str | None, edits: Sequence[Path]) -> Vocoder:
    """MODEL if it is a vocoder, and otherwise --vocoder, which must suit MODEL's mels."""
    stored = None if model == GRIFFIN_LIM else read_model(model)
    if stored and stored.card.kind != "vocoder":
        _, vocoder_source = with_vocoder_and_edits([stored], vocoder, edits)
        return Vocoder.paired(vocoder_source, stored.card.audio, model, DEVICE)
    if vocoder:
        raise click.UsageError(f"{model} is a vocoder itself, so leave --vocoder out.")
    if stored:
        return Vocoder.from_stored(with_edits([stored], edits)[0], DEVICE)
    refuse_options(["edits"], "has no use with Griffin-Lim, which has no network")
    return Vocoder.griffin_lim(USUAL_MELS, DEVICE)


def controls_for(voice: BaseVoice, options: dict[str, Any]) -> dict[str, Any]:
    """The arguments for `voice.stream`. Refuses options that are for other kinds of model."""
    controls = {}
    for name, value in options.items():
        kinds = [kind for kind in CONTROLS if name in CONTROLS[kind]]
        if not kinds or voice.kind in kinds:
            controls[name] = value
        else:
            families = " and ".join(FAMILY_NAMES[kind] for kind in kinds)
            refuse_options([name], f"is for {families}, and MODEL is {KIND_NAMES[voice.kind]}")
    if isinstance(voice, Voice):  # so that a reference clip is encoded once for all texts
        style = controls.pop("reference") or controls["style"]
        controls["style"] = voice.style_vector(style, controls.pop("style_weight"))
    return controls


def refuse_options(names: Iterable[str], reason: str) -> None:
    """Stops if the user gave any of these options."""
    context = click.get_current_context()
    for name in names:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} {reason}.")


if __name__ == "__main__":
    main()

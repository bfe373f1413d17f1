"""Speak text with a trained model, or send a recording or a mel through a vocoder."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

import click
import torch
from click.core import ParameterSource

from data.text.documents.document import TextFormat
from inference.any_voice import KINDS_WITH_VOCODER, build_voice, read_voice, with_text_options
from inference.base_voice import USUAL_PAUSE, BaseVoice
from inference.edits import edits_option, with_edits, with_vocoder_and_edits
from inference.formats.sources import read_model
from inference.loudness import USUAL_LOUDNESS
from inference.speaking import subtitles
from inference.speaking.audio_output import FILE_FORMATS, file_format, vocode_file
from inference.speaking.delivery import OptionError, delivery_for, number_option
from inference.speaking.encoding import FORMATS
from inference.speaking.jobs import STANDARD_STREAM, FilePerLine, OneFile, Printout, Source
from inference.vocoder import GRIFFIN_LIM, Vocoder
from utils.console import each_message_once, logger, messages_to
from utils.errors import UserError, naming_disk_faults, some_of
from utils.outputs import refuse_replacing_inputs
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu
from utils.settings import NEWEST_READING, USUAL_MELS

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# A name with such a suffix is meant as a file, and must not become a folder.
OTHER_MEDIA = (".mp4", ".m4b", ".wma", ".aiff", ".aif", ".webm", ".oga", ".pcm", ".raw")
JOB_OPTIONS = ("text", "text_file", "text_format", "audio_format", "subtitles_path", "printed")


def variances(text: str) -> list[float]:
    betas = [float(number) for number in text.strip("[] ").split(",")]
    if not all(0 < beta < 1 for beta in betas):
        raise ValueError("give numbers between 0 and 1")
    return betas


def loudness_or_off(text: str) -> float | None:
    return None if text == "off" else float(text)


# fmt: off
@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--text", help="The text to speak, which may be SSML. Without this or --text-file, "
              "the text comes from standard input.")
@click.option("--text-file", type=click.Path(path_type=Path),
              help="Speak this plain text, Markdown, HTML, EPUB or SSML file. - is standard input.")
@click.option("--text-format", type=click.Choice(get_args(TextFormat)),
              help="The format of the text, where its file's suffix or its start does not say.")
@click.option("--audio", type=FILE,
              help="Rebuild this recording from its mel spectrogram, to hear how a vocoder sounds.")
@click.option("--mel", type=FILE,
              help="Turn this mel spectrogram, a .npy file of shape (mels, frames), into audio.")
@click.option("-o", "--out", type=click.Path(path_type=Path),
              help="The .wav, .flac, .mp3, .opus, .m4a, .aac or .ogg file to write, or - for "
              "standard output. Any other name is a folder, in which each line of --text-file "
              "becomes a file: 0001.wav, 0002.wav and so on.")
@click.option("--format", "audio_format", type=click.Choice(list(FORMATS)), default="wav",
              help="The format for standard output. pcm is 16 bits at the model's rate.")
@click.option("--subtitles", "subtitles_path", type=click.Path(dir_okay=False, path_type=Path),
              help="Also write each sentence with its times to this .srt or .vtt file.")
@click.option("--print", "printed", type=click.Choice(["words", "phonemes"]),
              help="Print each sentence as it would be said, and make no audio.")
@click.option("--speaker", help="Speak as this speaker. The default is the one with the most "
              "speech in the corpus that the model was last trained on.")
@click.option("--language", help="Read the text in this language, in a model that has several. "
              "The default is the commonest language of its corpus.")
@click.option("--dictionary", type=FILE,
              help="Add the pronunciations in this file to the model's own.")
@click.option("--reading", type=click.IntRange(0, NEWEST_READING),
              help="Read numbers and abbreviations by this version of voxloop's rules; 0 leaves "
              "them to the phonemiser. The default is the one that the model was trained with.")
@number_option("--pause", default=USUAL_PAUSE,
               help="Leave this many seconds between sentences. Paragraphs and headings get more.")
@click.option("--loudness", type=loudness_or_off, default=str(USUAL_LOUDNESS), metavar="LUFS",
              help="Bring each sentence to this loudness. off leaves the network's own.")
@click.option("--seed", type=click.IntRange(0, 2**63),
              help="Fix the random numbers, so that the same command gives the same audio.")
@number_option("--speed",
               help="Multiply the speaking rate: 2 is twice as fast (VITS, acoustic models).")
@number_option("--noise",
               help="Set how much the sound varies at random: 0 is none (VITS, acoustic models).")
@click.option("--reference", type=FILE,
              help="Imitate this recording: its style with VITS, its speaker with other models.")
@click.option("--vocoder", help="The vocoder that turns the mel spectrograms of an acoustic or "
              "speech language model into audio. The default, griffin-lim, sounds metallic.")
@click.option("--schedule", type=variances, metavar="BETAS",
              help="Give a WaveGrad vocoder the noise variance of each of its steps, such as "
              "1e-5,1e-3,0.1. score.py --search-schedule finds good ones.")
@edits_option
@number_option("--duration-noise",
               help="Set how much the rhythm varies at random: 0 is none (VITS).")
@number_option("--sdp-ratio",
               help="Mix the two duration predictors of a model that has both: 0 takes the steady "
               "one, and 1 the stochastic one, whose rhythm varies more (VITS).")
@click.option("--style", help="Speak in the style of this name. The default is Neutral (VITS).")
@number_option("--style-weight", default=1.0,
               help="Set the strength of the style: 0 is Neutral, and 2 exaggerates it (VITS).")
@click.option("--assist-text",
              help="Borrow the mood of this text, which is not spoken (VITS with BERT features).")
@number_option("--assist-weight", default=1.0,
               help="Set how strongly --assist-text colours the speech: 0 is not at all (VITS).")
@click.option("--adapter", help="Speak with this adapter, which was trained on top of MODEL. Give "
              "its file or its run folder (acoustic models).")
@number_option("--pitch", default=1.0,
               help="Multiply the pitch: 2 is an octave higher (acoustic models).")
@number_option("--energy", default=1.0,
               help="Multiply the energy: 2 is 5 to 6 dB louder (acoustic models).")
@click.option("--reference-text",
              help="The words that are spoken in --reference (speech language models that are "
              "not interleaved).")
@number_option("--temperature",
               help="Set how freely tokens are drawn: 0 always takes the likeliest (speech "
               "language models).")
@click.option("--top-k", type=click.IntRange(1),
              help="Draw each token from only this many of the likeliest (speech language models).")
@number_option("--top-p",
               help="Draw each token from only the likeliest ones, whose probabilities add up to "
               "this (speech language models).")
@number_option("--repetition-penalty",
               help="Make repeated tokens less likely: 1 is no penalty (speech language models).")
@click.option("--max-characters", type=click.IntRange(10),
              help="Speak the text in pieces of at most this length (speech language models).")
@number_option("--max-seconds",
               help="Give up on a piece whose speech passes this many seconds (speech language "
               "models).")
@naming_disk_faults()
def main(
    model: str,
    out: Path | None,
    audio: Path | None,
    mel: Path | None,
    vocoder: str | None,
    schedule: list[float] | None,
    edits: tuple[Path, ...],
    seed: int | None,
    **speech_options: Any,
) -> None:
    """Speak a text with MODEL, or send --audio or --mel through a vocoder.

    MODEL is a run folder, a model folder, another tool's file, hf://owner/repo/path, or a Piper
    voice's name such as en_US-john-medium. An option that only some kinds of model have names them
    in parentheses, where VITS includes quick voices.
    Speed, noise and sampling default to the model's own settings.
    """
    inputs = [audio, mel, speech_options["text"], speech_options["text_file"]]
    given = sum(value is not None for value in inputs)
    if given > 1 or (given == 0 and sys.stdin.isatty()):
        raise click.UsageError("Give either --text or --text-file; to a vocoder, --audio or --mel.")
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER)
    source = audio or mel
    if source is None:
        needs_stdout = out == STANDARD_STREAM or speech_options["printed"]
        with messages_to("stderr" if needs_stdout else "stdout"), each_message_once():
            other_inputs = [speech_options["dictionary"], speech_options["reference"]]
            job_options = {name: speech_options.pop(name) for name in JOB_OPTIONS}
            job = choose_job(out, other_inputs, **job_options)
            speak(job, model, vocoder, schedule, edits, seed, **speech_options)
        return
    refuse_options(speech_options, "is for speaking a text")
    if out is None or file_format(out) is None:
        raise unfit_name(out)
    refuse_replacing_inputs("-o", out, [source])
    chosen_vocoder = choose_vocoder(model, vocoder, edits)
    if schedule:
        chosen_vocoder.wavegrad.schedule = schedule
    vocode_file(chosen_vocoder, source, out, seed, is_mel=mel is not None)
# fmt: on


def choose_job(
    out: Path | None,
    other_inputs: list[Path | None],
    text: str | None,
    text_file: Path | None,
    text_format: TextFormat | None,
    audio_format: str,
    subtitles_path: Path | None,
    printed: str | None,
) -> OneFile | FilePerLine | Printout:
    """Reads the text, and checks where its audio is to go."""
    if text is None:
        source = Source.read(text_file or STANDARD_STREAM, text_format)
    else:
        source = Source(text, "", text_format)
    if printed:
        refuse_options(["out", "audio_format", "subtitles_path"], "has no use with --print")
        return Printout(source, in_phonemes=printed == "phonemes")
    if out is None:
        raise unfit_name(out)
    inputs = [text_file, *other_inputs]
    refuse_replacing_inputs("-o", out, inputs)
    if out != STANDARD_STREAM:
        refuse_options(["audio_format"], "is for -o -, since a file's suffix names its format")
    elif sys.stdout.isatty():
        raise click.UsageError("-o - would write audio to the terminal. Pipe it into a player.")
    if out != STANDARD_STREAM and (file_format(out) is None or out.is_dir()):
        if text is not None or (out.suffix.lower() in OTHER_MEDIA and not out.is_dir()):
            raise unfit_name(out)
        refuse_options(["subtitles_path"], "needs one audio file, such as -o book.mp3")
        return FilePerLine(source, out, inputs)
    if subtitles_path:
        if subtitles_path.suffix.lower() not in subtitles.SUFFIXES:
            raise UserError(f"--subtitles {subtitles_path}: end the name in .srt or .vtt.")
        refuse_replacing_inputs("--subtitles", subtitles_path, inputs)
    return OneFile(source, out, audio_format, subtitles_path)


def unfit_name(out: Path | None) -> click.ClickException:
    if out is None:
        return click.UsageError("Name the audio file to write with -o.")
    return UserError(f"-o {out}: end the name in one of .{', .'.join(FILE_FORMATS)}.")


def speak(
    job: OneFile | FilePerLine | Printout,
    model: str,
    vocoder: str | None,
    schedule: list[float] | None,
    edits: Sequence[Path],
    seed: int | None,
    speaker: str | None,
    adapter: str | None,
    dictionary: Path | None,
    reading: int | None,
    **options: Any,
) -> None:
    stored = read_voice(model, adapter)
    if stored.card.kind not in KINDS_WITH_VOCODER:
        refuse_options(["vocoder", "schedule"], "has no use with VITS, which makes its own audio")
    [stored], vocoder_source = with_vocoder_and_edits([stored], vocoder, edits)
    voice = build_voice(stored, vocoder_source, DEVICE)
    if voice.vocoder is None:
        refuse_options(["schedule"], "has no use with a codec that makes its own audio")
    elif schedule:
        voice.vocoder.wavegrad.schedule = schedule
    voice = with_text_options(voice, dictionary, reading)
    try:
        delivery = delivery_for(
            voice, speaker, {name: options[name] for name in filter(is_given, options)}
        )
    except OptionError as error:
        raise click.UsageError(f"{flag_of(error.name)} {error.reason}") from None
    if reading is None:
        mention_newer_reading(voice, job.source)
    speakers = voice.card.speakers
    speaker_name = speakers[voice.speaker_id(speaker)]
    if speaker is None and len(speakers) > 1 and not options["reference"]:
        logger.info(f"Speaking as {speaker_name}; --speaker chooses from {some_of(speakers)}.")
    job.speak(voice, delivery, seed)


def mention_newer_reading(voice: BaseVoice, source: Source) -> None:
    content = (
        source.content
        if isinstance(source.content, bytes)
        else source.content.encode(errors="replace")
    )
    is_older = voice.card.text.reading < NEWEST_READING and voice.card.text.phonemizer != "none"
    if is_older and re.search(rb"[0-9]", content):
        logger.info(
            "This model reads numbers as it did in training. To have prices, years and dates said "
            f"as a reader would, add --reading={NEWEST_READING}."
        )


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


def refuse_options(names: Iterable[str], reason: str) -> None:
    """Stops if the user gave any of these options."""
    if given := [name for name in names if is_given(name)]:
        raise click.UsageError(f"{flag_of(given[0])} {reason}.")


def is_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def flag_of(name: str) -> str:
    return next(option.opts[-1] for option in main.params if option.name == name)


if __name__ == "__main__":
    main()

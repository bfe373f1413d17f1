"""The mel codec's round trip, and what speechlm.yml learns from a few clips and from many."""

import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import numpy as np
import torch
from common import HELD_OUT, OVERRIDES, ROOT, Strings, listed, logged, real_rows, train
from listening import EVERYDAY, misheard, word_error

from data.clips import Clip
from data.quality.checks import prepare_clips
from data.text.front_ends import FrontEnd
from inference.speechlm.codecs import MelCodec
from inference.speechlm.voice import SpeechLmVoice
from inference.vocoder import GRIFFIN_LIM, Vocoder
from train_speechlm import Recipe
from training.speechlm.settings import SpeechLmRunSettings
from utils.config import load_config

CORPUS = click.argument("corpus", type=click.Path(path_type=Path))
OUT = click.argument("out", type=click.Path(path_type=Path))


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Each command works in the folder OUT."""


@main.command()
@CORPUS
@OUT
@click.option("--vocoder", "vocoders", multiple=True, help="A vocoder to score beside Griffin-Lim.")
@OVERRIDES
def codec(corpus: Path, out: Path, vocoders: Strings, overrides: Strings) -> None:
    """Fit the mel codec to CORPUS without its last 60 clips, and send those through it."""
    config = load_config(Recipe, ROOT / "Configs/speechlm.yml", overrides)
    clips = clips_of(corpus, out, config)
    rate = config.audio.sample_rate
    fitted, test = clips[: -3 * HELD_OUT], clips[-3 * HELD_OUT :]
    mel_codec = MelCodec(config.model.codec, Vocoder.griffin_lim(config.audio))
    began = time.perf_counter()
    mel_codec.fit((clip.audio() for clip in fitted), config.seed)
    print(f"Fitted to {len(fitted)} clips in {time.perf_counter() - began:.0f} s")
    print(f"Word error, recordings: {error_rate(test, (clip.audio() for clip in test), rate):.1%}")
    for name in (GRIFFIN_LIM, *vocoders):
        torch.manual_seed(0)
        mel_codec.vocoder = Vocoder.paired(name, config.audio, "the codec")
        copies = (mel_codec.decode(mel_codec.encode(clip.audio())).numpy() for clip in test)
        print(f"Word error, round trip, {name}: {error_rate(test, copies, rate):.1%}")


@main.command()
@CORPUS
@OUT
@click.option("--clips", "count", default=40)
@click.option("--minutes", type=float, default=15, help="The training command's time limit.")
@OVERRIDES
def recite(corpus: Path, out: Path, count: int, minutes: float, overrides: Strings) -> None:
    """Train on CORPUS's first clips, and have the model say those same sentences."""
    out.mkdir(parents=True)
    rows = real_rows(corpus)
    run = out / "run"
    few, others = listed(rows[:count], out / "train.csv"), listed(rows[-4:], out / "val.csv")
    settings = f"train_data={few}", f"val_data={others}", f"max_minutes={minutes}"
    taken = train("train_speechlm.py", "speechlm", run, *settings, *overrides)
    print(f"{logged(run, 'step')[-1]} steps in {taken:.1f} minutes in all")
    print(f"Last training loss: {logged(run, 'train/loss')[-1]:.3f}")

    voice = SpeechLmVoice.load(run, GRIFFIN_LIM)
    clips = clips_of(few, out, load_config(Recipe, run / "config.yml"))
    torch.manual_seed(0)
    spoken = [list(voice.utterances(clip.row.spoken)) for clip in clips]
    recordings = [clip.audio() for clip in clips]
    copies = [voice.codec.decode(voice.codec.encode(audio)).numpy() for audio in recordings]
    readings = [np.concatenate([piece.audio.numpy() for piece in pieces]) for pieces in spoken]
    sounds = {"recordings": recordings, "round trip": copies, "model": readings}
    for name, audios in sounds.items():
        print(f"Word error, {name}: {error_rate(clips, audios, voice.sample_rate):.1%}")
    stops = sum(all(piece.stopped for piece in pieces) for pieces in spoken)
    print(f"Stopped by itself in {stops} of {len(spoken)}")


@main.command()
@CORPUS
@OUT
@click.option("--recipe", default="speechlm")
@OVERRIDES
def learn(corpus: Path, out: Path, recipe: str, overrides: Strings) -> None:
    """Train on CORPUS without its last 20 rows. Compare their loss with the unigram entropy."""
    out.mkdir(parents=True, exist_ok=True)
    rows = real_rows(corpus)
    run = out / "run"
    train_list = listed(rows[:-HELD_OUT], out / "train.csv")
    val_list = listed(rows[-HELD_OUT:], out / "val.csv")
    settings = f"train_data={train_list}", f"val_data={val_list}", "max_minutes=null", *overrides
    taken = train("train_speechlm.py", recipe, run, *settings)
    print(f"{logged(run, 'step')[-1]} steps in {taken:.1f} minutes in all")
    print(f"Validation loss: {', '.join(f'{loss:.2f}' for loss in logged(run, 'val/loss'))}")
    print(f"Padding: {np.mean(logged(run, 'perf/padding_share')):.1%}")

    voice = SpeechLmVoice.load(run, GRIFFIN_LIM)
    print(f"Word error, ten everyday sentences: {word_error(voice, EVERYDAY[:10]):.1%}")
    clips = clips_of(train_list, out, load_config(Recipe, run / "config.yml"))
    codes = np.concatenate([voice.codec.encode(clip.audio()) for clip in clips])
    shares = [np.unique(column, return_counts=True)[1] / len(column) for column in codes.T]
    entropy = np.mean([-(share * np.log(share)).sum() for share in shares])
    print(f"Unigram entropy of the speech tokens: {entropy + np.log(len(shares)):.2f} nats")
    print(f"And given whose turn it is among the codebooks: {entropy:.2f}")


def clips_of(corpus: Path, out: Path, config: SpeechLmRunSettings) -> list[Clip]:
    os.environ["VOXLOOP_CACHE"] = str(out / "cache")
    return prepare_clips([corpus], config, FrontEnd(config.text)).clips


def error_rate(clips: Sequence[Clip], audios: Iterable[np.ndarray], sample_rate: int) -> float:
    return misheard([clip.row.spoken for clip in clips], audios, sample_rate)


if __name__ == "__main__":
    main()

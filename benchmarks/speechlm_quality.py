"""What a speech language model learns: to read, to clone a voice, and a new voice with LoRA."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import soundfile
import torch
from common import (
    HELD_OUT,
    OVERRIDES,
    Strings,
    first_minutes,
    logged,
    real_rows,
    train,
)
from listening import EVERYDAY, TUNING, mean_embedding, misheard
from pitch_measures import measure_pitch

from data.audio.conversion import resample
from data.rows import Row
from inference.scoring.judges.naturalness import Sound, predicted_enjoyment, predicted_mos
from inference.scoring.judges.similarity import cosine
from inference.speechlm.codecs import Codec, PretrainedCodec
from inference.speechlm.voice import SpeechLmVoice
from models.speechlm.settings import CodecSettings

FOLDER = click.Path(path_type=Path)
CORPORA = click.argument("corpora", type=FOLDER, nargs=-1, required=True)
TUNING_FLAG = click.option("--tuning", is_flag=True, help="Speak some of tuning.txt instead.")
PRECISION = click.option("--precision", default="no", help="The launch's mixed_precision.")


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Each corpus is one speaker, whose last 20 rows never train. OUT is a new folder."""


@main.command("train")
@click.argument("out", type=FOLDER)
@CORPORA
@click.option("--recipe", default="speechlm_small")
@click.option("--minutes", type=float, default=45, help="The command's max_minutes.")
@click.option("--audio-minutes", type=float, default=60, help="The most audio of each speaker.")
@PRECISION
@OVERRIDES
def train_model(
    out: Path,
    corpora: Sequence[Path],
    recipe: str,
    minutes: float,
    audio_minutes: float,
    precision: str,
    overrides: Strings,
) -> None:
    """Train on the CORPORA, from an empty cache."""
    out.mkdir(parents=True)
    lines = [
        f"{row.audio.resolve()}|{corpus.name}|{row.spoken}\n"
        for corpus in corpora
        for row in first_minutes(real_rows(corpus)[:-HELD_OUT], audio_minutes)
    ]
    (out / "train.csv").write_text("".join(lines), encoding="utf-8")
    settings = f"train_data={out / 'train.csv'}", f"max_minutes={minutes}", *overrides
    settings += ("dataset_params.columns=[audio, speaker, text]",)
    taken = train("train_speechlm.py", recipe, out / "run", *settings, precision=precision)
    print(f"{logged(out / 'run', 'step')[-1]} steps in {taken:.1f} minutes in all")


@main.command()
@click.argument("out", type=FOLDER)
@click.argument("corpus", type=FOLDER)
@click.option("--temperature", type=float, help="In place of the model's own.")
@TUNING_FLAG
def score(out: Path, corpus: Path, temperature: float | None, tuning: bool) -> None:
    """Score CORPUS's voice in OUT's model, beside its recordings and the codec's copies of them."""
    voice = SpeechLmVoice.load(out / "run")
    rows = real_rows(corpus)
    speaker = mean_embedding(read(rows[: -HELD_OUT : len(rows) // 50]))
    if not tuning:
        texts = [row.spoken for row in rows[-HELD_OUT:]]
        recordings = read(rows[-HELD_OUT:])
        print_scores("recordings", recordings, texts, speaker)
        print_scores("copies", copies(voice.codec, recordings, voice), texts, speaker)
    sentences = TUNING[:40] if tuning else EVERYDAY
    sounds = spoken(voice, sentences, speaker=corpus.name, temperature=temperature)
    print_scores("model", sounds, sentences, speaker, with_enjoyment=not tuning)
    soundfile.write(
        out / "spoken.wav", np.concatenate([audio for audio, _ in sounds]), sounds[0][1]
    )


@main.command()
@click.argument("out", type=FOLDER)
@CORPORA
@TUNING_FLAG
def clone(out: Path, corpora: Sequence[Path], tuning: bool) -> None:
    """Speak with held-out clips of each of the CORPORA as references, and with no name."""
    voice = SpeechLmVoice.load(out / "run")
    sentences = TUNING[:10] if tuning else EVERYDAY[:20]
    held_out = {corpus.name: real_rows(corpus)[-HELD_OUT:] for corpus in corpora}
    # Half of the clips are references, and the other half stand for the speaker.
    speakers = {name: mean_embedding(read(rows[::2])) for name, rows in held_out.items()}
    for name, rows in held_out.items():
        references = rows[1::2]
        sounds = []
        for number, sentence in enumerate(sentences):
            reference = references[number % len(references)]
            controls = {"reference": reference.audio, "reference_text": reference.spoken}
            sounds += spoken(voice, [sentence], quiet=True, **controls)
        alone = [mean_embedding([sound]) for sound in sounds]
        embedding = np.mean(alone, axis=0)
        similarities = (f"{other} {cosine(embedding, speakers[other]):.3f}" for other in speakers)
        nearest = [max(speakers, key=lambda other: cosine(one, speakers[other])) for one in alone]
        word_error = misheard(sentences, [audio for audio, _ in sounds], voice.sample_rate)
        print(f"From {name}: similarity to {', '.join(similarities)}")
        print(f"  nearest to that speaker in {nearest.count(name)} of {len(sounds)} sentences")
        print(f"  word error {word_error:.1%}, Distill-MOS {predicted_mos(sounds).overall:.2f}")


@main.command("codec")
@click.argument("name")
@click.argument("corpus", type=FOLDER)
@click.option("--codebooks", default=8)
def pretrained_codec(name: str, corpus: Path, codebooks: int) -> None:
    """Score the copies that a pretrained codec, such as kyutai/mimi, makes of CORPUS."""
    rows = real_rows(corpus)
    codec = PretrainedCodec(CodecSettings(name=name, codebooks=codebooks))
    speaker = mean_embedding(read(rows[: -HELD_OUT : len(rows) // 50]))
    texts = [row.spoken for row in rows[-HELD_OUT:]]
    print_scores("copies", copies(codec, read(rows[-HELD_OUT:])), texts, speaker)


def read(rows: Sequence[Row]) -> list[Sound]:
    return [soundfile.read(row.audio, dtype="float32") for row in rows]


def copies(
    codec: Codec, recordings: Sequence[Sound], voice: SpeechLmVoice | None = None
) -> list[Sound]:
    """A `voice`'s own codec gets the recordings at the level to which it was fitted."""
    sounds = []
    for recording in recordings:
        audio = resample(*recording, codec.sample_rate)
        if voice and voice.card.loudness:
            audio = voice.levelled(torch.from_numpy(audio), voice.card.loudness).numpy()
        sounds.append((codec.decode(codec.encode(audio)).numpy(), codec.sample_rate))
    return sounds


def spoken(
    voice: SpeechLmVoice, sentences: Sequence[str], quiet: bool = False, **controls: Any
) -> list[Sound]:
    """Each sentence is drawn once, and counts as it came out, even if it did not end well."""
    sounds = []
    ended = 0
    for number, sentence in enumerate(sentences):
        torch.manual_seed(number)
        utterances = list(voice.utterances(sentence, **controls))
        ended += all(utterance.stopped for utterance in utterances)
        audio = torch.cat([utterance.audio for utterance in utterances])
        sounds.append((audio.numpy(), voice.sample_rate))
    if not quiet:
        print(f"Ended by itself, at the first attempt, in {ended} of {len(sentences)}")
    return sounds


def print_scores(
    title: str,
    sounds: Sequence[Sound],
    texts: Sequence[str],
    speaker: np.ndarray,
    with_enjoyment: bool = True,
) -> None:
    word_error = misheard(texts, [audio for audio, _ in sounds], sounds[0][1])
    figures = [f"word error {word_error:.1%}", f"Distill-MOS {predicted_mos(sounds).overall:.2f}"]
    if with_enjoyment:
        figures.append(f"enjoyment {predicted_enjoyment(sounds).overall:.2f}")
    figures.append(f"similarity {cosine(mean_embedding(sounds), speaker):.3f}")
    print(f"{title}: {', '.join(figures)}; {measure_pitch(sounds)}", flush=True)


if __name__ == "__main__":
    main()

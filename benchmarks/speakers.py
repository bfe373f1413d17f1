"""Trains one model on several speakers, and measures whom each of its voices resembles."""

from pathlib import Path

import click
import numpy as np
import soundfile
import torch
from common import HELD_OUT, OVERRIDES, Strings, first_minutes, logged, real_rows, train
from listening import EVERYDAY, TUNING, mean_embedding, misheard
from pitch_measures import measure_pitch

from inference.scoring.judges.naturalness import predicted_enjoyment, predicted_mos
from inference.scoring.judges.similarity import cosine
from inference.voice import Voice

SPEAKERS = {
    "kathleen": "kathleen",
    "slt": "cmu_arctic/cmu_us_slt_arctic",
    "bdl": "cmu_arctic/cmu_us_bdl_arctic",
}


@click.group(context_settings={"show_default": True})
def main() -> None:
    """First `train`, and then `score`. SPEECH is the folder that holds the corpora."""


@main.command("train")
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--minutes", type=float, default=45, help="The command's max_minutes.")
@click.option("--audio-minutes", type=float, default=20, help="The most audio of each speaker.")
@OVERRIDES
def train_model(
    speech: Path, out: Path, minutes: float, audio_minutes: float, overrides: Strings
) -> None:
    """Train without each speaker's last 20 rows, from an empty cache, in the new folder OUT."""
    out.mkdir(parents=True)
    lines = []
    for speaker, folder in SPEAKERS.items():
        rows = first_minutes(real_rows(speech / folder)[:-HELD_OUT], audio_minutes)
        lines += [f"{row.audio.resolve()}|{speaker}|{row.spoken}\n" for row in rows]
    (out / "train.csv").write_text("".join(lines), encoding="utf-8")
    settings = f"train_data={out / 'train.csv'}", f"max_minutes={minutes}", *overrides
    taken = train("train_vits.py", "style_bert_vits2_small", out / "run", *settings)
    print(f"{logged(out / 'run', 'step')[-1]} steps in {taken:.1f} minutes in all")


@main.command()
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(exists=True, path_type=Path))
@click.option("--tuning", is_flag=True, help="Speak some of tuning.txt, and spare the test set.")
def score(speech: Path, out: Path, tuning: bool) -> None:
    """Compare each voice's everyday sentences with every speaker's held-out recordings."""
    sentences = TUNING[:12] if tuning else EVERYDAY
    recordings = {}
    for speaker, folder in SPEAKERS.items():
        rows = real_rows(speech / folder)[-HELD_OUT:]
        recordings[speaker] = [soundfile.read(row.audio, dtype="float32") for row in rows]
    references = {speaker: mean_embedding(recordings[speaker]) for speaker in SPEAKERS}

    voice = Voice.load(out / "run")
    for speaker in SPEAKERS:
        torch.manual_seed(0)
        audios = [voice.speak(sentence, speaker).numpy() for sentence in sentences]
        soundfile.write(out / f"{speaker}.wav", np.concatenate(audios), voice.sample_rate)
        sounds = [(audio, voice.sample_rate) for audio in audios]
        embedding = mean_embedding(sounds)
        similarities = (f"{name} {cosine(embedding, references[name]):.3f}" for name in SPEAKERS)
        print(f"{speaker}: similarity to {', '.join(similarities)}")
        print(f"  word error {misheard(sentences, audios, voice.sample_rate):.1%}")
        print(f"  Distill-MOS {predicted_mos(sounds).overall:.2f}")
        if not tuning:
            print(f"  enjoyment {predicted_enjoyment(sounds).overall:.2f}")
        print(f"  {measure_pitch(sounds)}; recordings: {measure_pitch(recordings[speaker])}")


if __name__ == "__main__":
    main()

"""Trains a model with styles on EmoDB, and compares its styles with the actors'."""

from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import soundfile
import torch
from common import OVERRIDES, Strings, logged, real_rows, train
from listening import mean_embedding
from pitch_measures import measure_pitch

from data.audio.measurements import speech_bounds
from inference.scoring.judges.naturalness import Sound, predicted_mos
from inference.scoring.judges.similarity import cosine
from inference.voice import Voice

BERT = "google-bert/bert-base-multilingual-cased"
IN_GERMAN = {
    "style_bert_vits2_small": [
        "text={phonemizer: espeak, language: de}",
        f"model.inputs.bert={{zh: null, ja: null, en: null, de: {BERT}}}",
    ],
    "vits_styles": ["text.language=de"],
}
HELD_OUT = 2  # of the corpus's ten sentences, in all their takes
OTHER_SENTENCES = (
    "Der Zug kommt heute wieder viel zu spät.",
    "Ich habe den Schlüssel auf dem Tisch liegen lassen.",
    "Morgen müssen wir sehr früh aufstehen.",
    "Sie hat mir davon nie etwas gesagt.",
    "Das Fenster in der Küche steht noch offen.",
    "Wir haben den ganzen Abend auf dich gewartet.",
)

Takes = dict[str, dict[str, list[Sound]]]  # by speaker, and then by style


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--recipe", type=click.Choice(list(IN_GERMAN)), default="style_bert_vits2_small")
@click.option("--steps", type=int, default=1400)
@OVERRIDES
def main(corpus: Path, out: Path, recipe: str, steps: int, overrides: Strings) -> None:
    """Train in the folder OUT, or continue there, and speak sentences that were not trained on."""
    rows = real_rows(corpus)
    unseen = sorted({row.text for row in rows})[:HELD_OUT]
    out.mkdir(parents=True, exist_ok=True)
    training_rows = [row for row in rows if row.text not in unseen]
    lines = (f"{row.audio}|{row.speaker}|{row.style}|{row.text}\n" for row in training_rows)
    (out / "train.csv").write_text("".join(lines), encoding="utf-8")
    settings = [f"train_data={out / 'train.csv'}", "max_minutes=null", f"max_steps={steps}"]
    minutes = train("train_vits.py", recipe, out / "run", *settings, *IN_GERMAN[recipe], *overrides)
    print(f"{logged(out / 'run', 'step')[-1]} steps in {minutes:.1f} minutes in all")

    recorded: Takes = defaultdict(lambda: defaultdict(list))
    for row in rows:
        recorded[row.speaker][str(row.style)].append(soundfile.read(row.audio, dtype="float32"))
    spoken = speak_every_style(Voice.load(out / "run"), recorded, [*unseen, *OTHER_SENTENCES], out)
    print_styles(recorded, spoken)
    print_speakers(recorded, spoken)
    for source, takes in (("Recordings", recorded), ("Model", spoken)):
        sounds = [sound for styles in takes.values() for sound in all_of(styles)]
        buzz = measure_pitch(sounds).buzz
        print(f"{source}: buzz {buzz:.1%}, Distill-MOS {predicted_mos(sounds).overall:.2f}")


def speak_every_style(voice: Voice, recorded: Takes, texts: list[str], out: Path) -> Takes:
    """The audio keeps the model's own level, since that is a part of a style."""
    spoken: Takes = defaultdict(dict)
    for speaker, styles in recorded.items():
        for style in styles:
            torch.manual_seed(0)
            audios = [voice.speak(text, speaker, style=style, loudness=None) for text in texts]
            soundfile.write(out / f"{speaker}_{style}.wav", torch.cat(audios), voice.sample_rate)
            spoken[speaker][style] = [(audio.numpy(), voice.sample_rate) for audio in audios]
    return spoken


def print_styles(recorded: Takes, spoken: Takes) -> None:
    print("Median pitch, buzz and level: the recordings | the model")
    for speaker in sorted(recorded):
        for style in sorted(recorded[speaker]):
            pair = recorded[speaker][style], spoken[speaker][style]
            figures = (f"{measure_pitch(sounds)}, {level(sounds):.1f} dB" for sounds in pair)
            print(f"{speaker} {style:10} {' | '.join(figures)}")


def print_speakers(recorded: Takes, spoken: Takes) -> None:

    def mean_embeddings(takes: Takes) -> dict[str, np.ndarray]:
        return {speaker: mean_embedding(all_of(takes[speaker])) for speaker in sorted(takes)}

    actors = mean_embeddings(recorded)
    for speaker, embedding in mean_embeddings(spoken).items():
        similarities = (f"{actor} {cosine(embedding, actors[actor]):.3f}" for actor in actors)
        print(f"{speaker}: similarity to {', '.join(similarities)}")


def all_of(styles: dict[str, list[Sound]]) -> list[Sound]:
    return [sound for sounds in styles.values() for sound in sounds]


def level(sounds: list[Sound]) -> float:
    """The mean RMS level in dB, without the silence at either end of each sound."""
    spoken = (audio[slice(*speech_bounds(audio, rate))] for audio, rate in sounds)
    return float(np.mean([20 * np.log10(audio.std()) for audio in spoken]))


if __name__ == "__main__":
    main()

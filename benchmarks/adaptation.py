"""Adapts an acoustic model to a new speaker by every method, beside full fine-tuning."""

import os
import re
from pathlib import Path

import click
from common import HELD_OUT, OVERRIDES, Strings, first_minutes, listed, logged, real_rows, train
from listening import EVERYDAY, word_error

from data.quality.checks import prepare_clips
from data.text.front_ends import FrontEnd
from inference.acoustic.voice import AcousticVoice
from inference.scoring.intervals import values_of
from inference.scoring.readings import read_all, voice_reader
from inference.scoring.scorer import Scorer
from inference.scoring.sentences import sentences_of
from inference.vocoder import GRIFFIN_LIM
from utils.settings import USUAL_MELS, CorpusSettings

# Each adapter is as wide as it can be while it stays under 2% of acoustic_small.yml's parameters.
METHODS = {
    "full fine-tuning": ["adapter.method=null", "optimizer_params.lr=1e-3"],
    "bottleneck": ["adapter={method: bottleneck, channels: 10}"],
    "convolution": ["adapter={method: convolution, channels: 8}"],
    "mixture": ["adapter={method: mixture, channels: 2, experts: 3}"],
    "lora": ["adapter={method: lora, channels: 3}"],
    "prefix": ["adapter={method: prefix, channels: 10}"],
    "tiny_attention": ["adapter={method: tiny_attention, channels: 5}"],
    "hypernetwork": ["adapter={method: hypernetwork, channels: 6, experts: 3}"],
    "train_only": ["adapter={method: null, train_only: [norm, bias, scale]}"],
}


@click.command(context_settings={"show_default": True})
@click.argument("base", type=click.Path(path_type=Path))
@click.argument("corpus", type=click.Path(path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--minutes", default=5.0, help="Minutes of the corpus's speech to train on.")
@OVERRIDES
def main(base: Path, corpus: Path, out: Path, minutes: float, overrides: Strings) -> None:
    """Adapt BASE to CORPUS's first minutes. Its last 20 rows test, and the 20 before validate.

    Runs that are finished in OUT are only scored.
    """
    out.mkdir(parents=True, exist_ok=True)
    os.environ["VOXLOOP_CACHE"] = str(out / "cache")
    rows = real_rows(corpus)
    training_rows = first_minutes(rows[: -2 * HELD_OUT], minutes)
    data = [
        f"train_data={listed(training_rows, out / 'train.csv')}",
        f"val_data={listed(rows[-2 * HELD_OUT : -HELD_OUT], out / 'val.csv')}",
    ]
    runs = {name: out / name.replace(" ", "_") for name in METHODS}
    for name, run in runs.items():
        settings = f"pretrained_model={base}", "max_minutes=null", *data, *METHODS[name], *overrides
        train("train_acoustic.py", "acoustic_adapter", run, *settings)

    config = CorpusSettings(audio=USUAL_MELS)
    test = listed(rows[-HELD_OUT:], out / "test.csv")
    clips = prepare_clips([test], config, FrontEnd(config.text)).clips
    scorer = Scorer(["similarity"], sentences_of(clips), USUAL_MELS.sample_rate, "en-us")
    scores = {}
    for name, run in ({"base": base} | runs).items():
        voice = AcousticVoice.load(run, GRIFFIN_LIM)
        # Not on the test sentences, which the base's speaker may have read too.
        errors = {"word_error": word_error(voice, EVERYDAY)}
        scores[name] = scorer(read_all(voice_reader(voice), scorer.sentences, seed=0)) | errors
    real = values_of(scorer.recordings()[1])
    base_similarity = scores["base"]["similarity"]
    full_gain = scores["full fine-tuning"]["similarity"] - base_similarity
    print("| Method | Trained | Validation: total | mel | Similarity | Of the gain | Word error |")
    print("|---" * 7 + "|")
    print(f"| recordings | | | | {real['similarity']:.3f} | | |")
    for name, score in scores.items():
        run = runs.get(name, next(iter(runs.values())))
        moment = -1 if name in runs else 0  # any run's first validation is the base's
        share = re.findall(r"Trainable: .* (\S+%)", (run / "train.log").read_text())[0]
        losses = (f"{logged(run, f'val/{loss}')[moment]:.3f}" for loss in ("total", "mel"))
        gain = (score["similarity"] - base_similarity) / full_gain
        print(
            f"| {name} | {share if name in runs else ''} | {' | '.join(losses)} "
            f"| {score['similarity']:.3f} | {gain:.0%} | {score['word_error']:.1%} |"
        )


if __name__ == "__main__":
    main()

"""How well and how fast `prepare_data.py --script` cuts an imperfect reading of a corpus."""

import json
from collections import Counter
from pathlib import Path

import click
from common import OVERRIDES, Strings, measured, real_rows, set_flags
from read_aloud import clips_in, judged, write_reading

from data.rows import kind_of


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--lines", nargs=2, default=(0, 10_000), help="The first and last row to read.")
@click.option("--seed", default=1)
@click.option("--noise", default=25.0, help="How far the room's noise is below the speech, in dB.")
@OVERRIDES
def main(
    corpus: Path, out: Path, lines: tuple[int, int], seed: int, noise: float, overrides: Strings
) -> None:
    out.mkdir(parents=True)
    audio, script = out / "talk.m4a", out / "talk.txt"
    takes = write_reading(real_rows(corpus)[slice(*lines)], audio, script, seed, noise)
    options = "--script", script, "--out", out / "corpus", *set_flags(overrides)
    usage = measured("prepare_data.py", audio, *options, cache=out)
    outcome = judged(clips_in(out / "corpus"), takes)
    seconds = takes[-1].end
    print(f"{seconds / 60:.1f} minutes at {seconds / usage.seconds:.1f}x real time: {usage}")
    print(f"Takes: {dict(Counter(take.kind for take in takes))}")
    print(f"{outcome.words_kept:.1%} of the rightly read words are kept, in {outcome.clips} clips")
    print(f"With a wrong word: {outcome.wrong_clips} ({outcome.wrong_clips / outcome.clips:.2%})")
    print(f"Cuts in a word: {outcome.cuts_in_words}; earlier takes kept: {outcome.earlier_takes}")
    rejected = map(json.loads, (out / "corpus/rejected.jsonl").read_bytes().splitlines())
    print(f"Left out: {dict(Counter(kind_of(record['reason']) for record in rejected))}")


if __name__ == "__main__":
    main()

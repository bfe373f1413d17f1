"""Counts the sentences whose numbers, abbreviations and addresses are said as their labels allow.

Each line of a list is `kind<TAB>written<TAB>spoken`. In the last, `{a|b}` offers readings that are
equally right, and `<FBI>` is said letter by letter. The sentences and labels were written by a
language model that had not seen the rules.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import click
from common import ROOT

from data.text.front_ends import FrontEnd
from utils.settings import TextSettings

_FRONT_END = FrontEnd(TextSettings())
_AS_WRITTEN = FrontEnd(TextSettings(reading=0))


@click.command()
@click.argument(
    "labels", type=click.Path(path_type=Path), default=ROOT / "benchmarks/written_test.tsv"
)
@click.option("--as-written", is_flag=True, help="Measure espeak-ng alone: text.reading=0.")
def main(labels: Path, as_written: bool) -> None:
    """Print each sentence of LABELS that is said wrongly, and the share of the right ones."""
    totals: Counter[str] = Counter()
    wrong: Counter[str] = Counter()
    front_end = _AS_WRITTEN if as_written else _FRONT_END
    for line in labels.read_text(encoding="utf-8").splitlines():
        kind, written, label = line.split("\t")
        totals[kind] += 1
        if not is_right(front_end, written, label):
            wrong[kind] += 1
            print(f"{written}\n  said:  {_words(front_end, written)}\n  label: {label}")
    print(", ".join(f"{kind} {totals[kind] - wrong[kind]}/{totals[kind]}" for kind in totals))
    right = totals.total() - wrong.total()
    print(f"Right: {right} of {totals.total()} ({right / totals.total():.1%})")


def is_right(front_end: FrontEnd, written: str, label: str) -> bool:
    """The sounds decide, so that a spelt acronym or a wrongly read word counts."""
    said = _sounds(front_end, written)
    return any(said == _sounds(_AS_WRITTEN, reading) for reading in _readings(label))


def _readings(label: str) -> Iterator[str]:
    parts = [part.split("|") for part in re.split(r"[{}]", label)]
    for choice in product(*parts):
        reading = re.sub(r"<([A-Z]+)>", _letter_names, "".join(choice))
        yield reading


def _letter_names(letters: re.Match[str]) -> str:
    """espeak-ng takes a lone A for the article."""
    return " ".join("eigh" if letter == "A" else letter for letter in letters[1]).lower()


def _sounds(front_end: FrontEnd, text: str) -> str:
    """Phonemes without what a word's neighbours and punctuation change: stress, links and flaps."""
    phonemes = "".join(front_end.phonemize(text).sentences)
    letters = re.sub(r"[\W\dˈˌːʲ]", "", phonemes)
    weak_forms = str.maketrans("ɾʔɐɪᵻiʌʊuɚæ", "ttəəəəəəəəə", "ɹ")
    return re.sub(r"(.)\1+", r"\1", letters.translate(weak_forms))


def _words(front_end: FrontEnd, text: str) -> str:
    return "".join(front_end.wording().spoken_passages(text)).strip()


if __name__ == "__main__":
    main()

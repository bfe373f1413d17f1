"""Time and memory of the front ends and of a dictionary, at the usual size and at ten times it."""

import random
import string
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
from common import ROOT

from data.text.front_ends import FrontEnd
from data.text.pronunciations import pronunciations
from utils.dictionaries import read_dictionary
from utils.settings import TextSettings

PROSE = " ".join((ROOT / "data/text/english_sentences.txt").read_text(encoding="utf-8").split())
UNPUNCTUATED = PROSE.translate(str.maketrans("", "", string.punctuation))
CASES = (
    ("espeak", "en-us", "prose", PROSE),
    ("espeak", "en-us", "no punctuation", UNPUNCTUATED),
    ("characters", "en-us", "prose", PROSE),
    ("characters", "en-us", "no punctuation", UNPUNCTUATED),
    ("multilingual", "en", "no punctuation", UNPUNCTUATED),
    ("multilingual", "zh", "no punctuation", "我们明天早上坐火车去看山里的朋友"),
    ("multilingual", "ja", "no punctuation", "明日の朝は電車で山の友達に会いに行き"),
)


def cost(work: Callable[[], object]) -> str:
    """Tracing slows Python down, so the time is that of a run without it."""
    began = time.perf_counter()
    work()
    seconds = time.perf_counter() - began
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{seconds:.2f} s, {peak / 1e6:.1f} MB"


def words_by_passage(front_end: FrontEnd, text: str) -> Iterator[object]:
    """The most that any voice asks of its front end: each word with its phones."""
    for passage in front_end.wording().passages(text):
        yield pronunciations(passage, front_end.language, front_end)


def read_first_passage(front_end: FrontEnd, text: str) -> None:
    next(words_by_passage(front_end, text))


def read_whole(front_end: FrontEnd, text: str) -> None:
    deque(words_by_passage(front_end, text), maxlen=0)


def start_with_dictionary(path: Path) -> None:
    FrontEnd(TextSettings(dictionary=read_dictionary(path))).phonemize(PROSE[:100])


def text_of(sample: str, characters: int) -> str:
    return (sample * (characters // len(sample) + 1))[:characters]


@click.command()
@click.option("--characters", default=10_000, help="The usual length of a text.")
@click.option("--entries", default=10_000, help="The usual size of a dictionary.")
def main(characters: int, entries: int) -> None:
    """Memory is the peak of what Python allocates."""
    for phonemizer, language, kind, sample in CASES:
        settings = TextSettings.model_validate({"phonemizer": phonemizer, "language": language})
        front_end = FrontEnd(settings)
        read_whole(front_end, sample)  # loads its dictionaries
        for size in (characters, 10 * characters):
            text = text_of(sample, size)
            first = cost(partial(read_first_passage, front_end, text))
            whole = cost(partial(read_whole, front_end, text))
            print(f"{phonemizer} {language}, {kind}, {size:,}: {whole}; first passage {first}")

    letters = partial(random.Random(0).choices, string.ascii_lowercase)
    with tempfile.TemporaryDirectory() as folder:
        for size in (entries, 10 * entries):
            words = {"".join(letters(k=9)) for _ in range(size)}
            path = Path(folder, "words.txt")
            path.write_text("".join(f"{word}|{word[::-1]}\n" for word in words), encoding="utf-8")
            print(f"dictionary, {size:,} entries: {cost(partial(start_with_dictionary, path))}")


if __name__ == "__main__":
    main()

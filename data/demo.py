"""A small synthetic corpus, so that every recipe runs without a download."""

import ctypes
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import espeakng_loader
import numpy as np
import soundfile

from data.cache import Features, digest
from data.checksums import is_whole, mark_whole
from data.rows import Row, UnusableClipError
from data.text import espeak
from utils.console import logger
from utils.files import write_pieces, written_aside

VOICES = {"low": "en-us", "high": "en-us+f3"}
# The low voice also reads this many `english_sentences`, or no model would learn to say new ones.
_FURTHER_SENTENCES = 160
SENTENCES = (
    "The kettle sang before anyone was awake.",
    "Please leave the blue folder on my chair.",
    "A thin fog hung over the harbour.",
    "Why does this clock run so fast?",
    "Our garden gave us nine yellow pears.",
    "She measured the shelf twice, then cut it.",
    "The night train was almost empty.",
    "Put the oranges beside the cheese.",
    "How loud the geese are today!",
    "He found a coin under the mattress.",
    "Fresh bread is worth the long walk.",
    "Would you choose the red or the green?",
    "The judge enjoyed a quiet lunch.",
    "Snow fell softly on the old bridge.",
    "My brother paints boats for a living.",
    "Turn left at the church, and keep going.",
    "Nobody knew who had fed the goat.",
    "A good map shows every small road.",
    "The children built a tower of boxes.",
    "Is there any sugar left in the jar?",
    "Thunder rolled across the valley.",
    "We usually swim before breakfast.",
    "That violin belonged to her uncle.",
    "Close the gate when you go out.",
    "The lamp threw shadows on the wall.",
    "Three owls live behind the garage.",
    "I forgot my gloves on the bus.",
    "Warm soup makes the winter shorter.",
    "They argued about the price of eggs.",
    "What a strange noise the pump makes!",
    "The zebra stood still in the rain.",
    "Bring a towel, a hat and some water.",
)


def english_sentences() -> list[str]:
    """A few hundred sentences that hold most of the sounds of English, in many contexts."""
    file = Path(__file__).parent / "text" / "english_sentences.txt"
    return file.read_text(encoding="utf-8").splitlines()


def demo_corpus(cache_root: Path) -> Path:
    """The demo corpus's folder. espeak-ng speaks its clips on first use, and after any damage."""
    logger.info(
        "The demo corpus is synthetic: espeak-ng speaking in two voices. "
        "It shows that training works, and cannot give a natural voice."
    )
    return _whole_corpus(cache_root)


def with_demo_restored(cache_root: Path, decode: Callable[[Row], Features], row: Row) -> Features:
    """`decode(row)`, even if the demo corpus was deleted along with the rest of the cache."""
    try:
        return decode(row)
    except UnusableClipError:
        _whole_corpus(cache_root)
        return decode(row)


def _whole_corpus(cache_root: Path) -> Path:
    scripts = {"low": [*SENTENCES, *english_sentences()[:_FURTHER_SENTENCES]], "high": SENTENCES}
    folder = cache_root / f"demo-{digest([VOICES, scripts, espeak.version()])}" / "demo"
    if is_whole(folder):
        return folder
    clips = {
        folder / f"{speaker}_{number:02}.wav": (speaker, sentence)
        for speaker, sentences in scripts.items()
        for number, sentence in enumerate(sentences, start=1)
    }
    # File by file, since a run's other processes may be writing the same bytes.
    for file, audio in zip(clips, _spoken_in_new_process(clips.values()), strict=True):
        with written_aside(file, durable=False) as aside:
            padded = np.pad(audio, espeak.SAMPLE_RATE // 20)
            soundfile.write(aside, padded, espeak.SAMPLE_RATE, format="WAV")
    lines = (f"{file.stem}|{speaker}|{sentence}\n" for file, (speaker, sentence) in clips.items())
    write_pieces(folder / "metadata.csv", lines)
    mark_whole(folder)
    return folder


def _spoken_in_new_process(clips: Iterable[tuple[str, str]]) -> list[np.ndarray]:
    """The same samples every time. espeak-ng's sound depends on all that it has said before."""
    child = subprocess.run(
        [sys.executable, "-m", "data.demo"],
        cwd=Path(__file__).parents[1],
        input=pickle.dumps([(sentence, VOICES[speaker]) for speaker, sentence in clips]),
        stdout=subprocess.PIPE,
        check=True,
        start_new_session=True,  # a Ctrl-C is for the run, which needs the clips to end its step
    )
    return list(pickle.loads(child.stdout))


def _speak_standard_input() -> None:
    espeak.version()  # starts the library, which seeds its breath noise from the clock
    ctypes.CDLL(espeakng_loader.get_library_path()).espeak_ng_SetRandSeed(ctypes.c_long(1))
    requests = pickle.load(sys.stdin.buffer)
    pickle.dump([espeak.speak(sentence, voice) for sentence, voice in requests], sys.stdout.buffer)


if __name__ == "__main__":
    _speak_standard_input()

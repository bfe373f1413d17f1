"""A small synthetic corpus, so that every recipe runs without a download."""

from pathlib import Path

import numpy as np
import soundfile

from data.cache import digest
from data.text import espeak
from utils.console import logger
from utils.files import written_aside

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
    """The demo corpus's folder. espeak-ng speaks its clips on first use."""
    scripts = {"low": [*SENTENCES, *english_sentences()[:_FURTHER_SENTENCES]], "high": SENTENCES}
    folder = cache_root / f"demo-{digest([VOICES, scripts, espeak.version()])}" / "demo"
    logger.info(
        "The demo corpus is synthetic: espeak-ng speaking in two voices. "
        "It shows that training works, and cannot give a natural voice."
    )
    if not folder.exists():
        with written_aside(folder, durable=False) as aside:
            aside.mkdir()
            lines = []
            for speaker, voice in VOICES.items():
                for number, sentence in enumerate(scripts[speaker], start=1):
                    name = f"{speaker}_{number:02}"
                    audio = np.pad(espeak.speak(sentence, voice), espeak.SAMPLE_RATE // 20)
                    soundfile.write(aside / f"{name}.wav", audio, espeak.SAMPLE_RATE)
                    lines.append(f"{name}|{speaker}|{sentence}\n")
            (aside / "metadata.csv").write_text("".join(lines), encoding="utf-8")
    return folder

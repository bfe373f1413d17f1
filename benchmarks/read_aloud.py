"""Builds an imperfect reading of a script, and judges the clips that are cut from it."""

import json
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from random import Random
from typing import NamedTuple

import av
import numpy as np
from scipy.signal import lfilter

from data.audio.conversion import downmix, resample
from data.audio.decoding import read_recording
from data.audio.measurements import speech_bounds
from data.cut_corpus import clip_id
from data.records import LEDGER, MANIFEST, read_records
from data.rows import Row

RATE = 44100
SHARE = 0.05  # of the lines are skipped, as many repeated, and as many misread
_CHAT_SHARE = 0.01
_COUGH_SHARE = 0.02
_LINES_PER_HEADING = 60
_SPEECH_LEVEL = 0.05
_EDGE_SECONDS = 0.03  # by which a cut may enter the faint start or end of a line
_IN_A_WORD = 10 ** (-25 / 20)  # of the speech's level


class Take(NamedTuple):
    """One stretch of speech in the recording."""

    start: float
    end: float
    said: str
    kind: str  # "right", "earlier" (of a repeated line), "misread" or "chat"
    levels: np.ndarray  # of each 10 ms, before the noise


class Outcome(NamedTuple):
    words_kept: float  # as a share of those in the lines that were read rightly
    clips: int
    wrong_clips: int
    cuts_in_words: int
    earlier_takes: int  # that were kept in place of the last one


def write_reading(
    rows: Sequence[Row], audio: Path, script: Path, seed: int, noise_db: float = 25
) -> list[Take]:
    """Writes the script, and the recording as AAC with room noise `noise_db` below the speech."""
    random = Random(seed)
    generator = np.random.default_rng(seed)
    vocabulary = [word for row in rows for word in words_of(row.spoken)]
    lines = []
    takes = []
    with av.open(str(audio), "w") as container:
        stream = container.add_stream("aac", rate=RATE, layout="mono")
        stream.bit_rate = 64_000
        written = 0
        for number, row in enumerate(rows):
            if number % _LINES_PER_HEADING == 0:
                lines += ["", f"Part {number // _LINES_PER_HEADING + 1}", ""]
            draw = random.random()
            is_chat = draw > 1 - _CHAT_SHARE
            is_misread = 2 * SHARE <= draw < 3 * SHARE
            if not is_chat:
                lines.append(_altered(row.spoken, vocabulary, random) if is_misread else row.spoken)
            if draw < SHARE:
                continue
            speech = _speech(row)
            readings = [(speech, "chat" if is_chat else "misread" if is_misread else "right")]
            if draw < 2 * SHARE:  # half of the earlier takes are false starts
                length = len(speech) if random.random() < 0.5 else len(speech) // 2
                readings.insert(0, (speech[:length], "earlier"))
            for sound, kind in readings:
                pause = _pause(random, generator)
                start = (written + len(pause)) / RATE
                frames = sound[: len(sound) // 441 * 441].reshape(-1, 441)
                said = row.spoken if len(sound) == len(speech) else ""
                takes.append(Take(start, start + len(sound) / RATE, said, kind, frames.std(1)))
                block = np.r_[pause, sound, np.zeros(RATE // 10)]
                block += _room_noise(len(block), generator) * _SPEECH_LEVEL * 10 ** (-noise_db / 20)
                frame = av.AudioFrame.from_ndarray(block[None].astype(np.float32), "flt", "mono")
                frame.sample_rate, frame.pts, frame.time_base = RATE, written, Fraction(1, RATE)
                container.mux(stream.encode(frame))
                written += len(block)
        container.mux(stream.encode(None))
    script.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return takes


def clips_in(corpus: Path) -> list[tuple[float, float, str]]:
    """The start, end and text of each clip that training would get from one recording."""
    [(name, cuts)] = json.loads((corpus / LEDGER).read_bytes())["recordings"].items()
    texts = {record["id"]: record["text"] for record in read_records(corpus / MANIFEST)}
    spans = {clip_id(name, index): span for index, span in enumerate(cuts["spans"])}
    return [(spans[clip][0], spans[clip][1], text) for clip, text in texts.items()]


def judged(clips: Sequence[tuple[float, float, str]], takes: Sequence[Take]) -> Outcome:
    """Compares clips, each with its start, end and text, with what was really said."""
    kept = wrong = cuts = earlier = 0
    for start, end, text in clips:
        heard = [take for take in takes if min(end, take.end) - max(start, take.start) > 0.05]
        said = " ".join(word for take in heard for word in words_of(take.said) or ["?"])
        written = " ".join(words_of(text))
        is_whole = bool(heard) and start < heard[0].start + 0.1 and heard[-1].end - 0.1 < end
        is_right = written == said if is_whole else f" {written} " in f" {said} "
        wrong += not is_right
        earlier += any(take.kind == "earlier" for take in heard)
        kept += len(words_of(text)) * (is_right and all(take.kind == "right" for take in heard))
        cuts += sum(_is_in_a_word(time, take) for time in (start, end) for take in heard)
    right_words = sum(len(words_of(take.said)) for take in takes if take.kind == "right")
    return Outcome(kept / right_words, len(clips), wrong, cuts, earlier)


def words_of(text: str) -> list[str]:
    """A Chinese or Japanese letter counts as a word."""
    return re.findall(r"[\u3040-\u9fff]|[\w']+", text.lower())


def _altered(text: str, vocabulary: Sequence[str], random: Random) -> str:
    """The line with one word replaced, added or removed, so that the reader seems to misread."""
    word = random.choice(list(re.finditer(r"[\u3040-\u9fff]|[\w']+", text)))
    other = random.choice([other for other in vocabulary[:5000] if other != word[0].lower()])
    change = random.choice([other, other, f"{word[0]} {other}", ""])
    return " ".join((text[: word.start()] + change + text[word.end() :]).split())


def _speech(row: Row) -> np.ndarray:
    samples, rate = read_recording(row.audio, 60)
    audio = resample(downmix(samples), rate, RATE)
    start, end = speech_bounds(audio, RATE)
    return np.asarray(audio[start:end] * _SPEECH_LEVEL / audio[start:end].std())


def _pause(random: Random, generator: np.random.Generator) -> np.ndarray:
    """Silence, now and then with a burst of noise in it, like a cough."""
    parts = [np.zeros(round(random.uniform(0.2, 0.9) * RATE))]
    if random.random() < _COUGH_SHARE:
        decay = np.exp(-np.arange(RATE // 3) / (0.06 * RATE))
        parts += [3 * _SPEECH_LEVEL * decay * _room_noise(len(decay), generator), parts[0]]
    return np.concatenate(parts)


def _room_noise(samples: int, generator: np.random.Generator) -> np.ndarray:
    """Noise that is strongest below 700 Hz, with a deviation of 1."""
    return np.asarray(lfilter([0.19**0.5], [1, -0.9], generator.normal(size=samples)))


def _is_in_a_word(time: float, take: Take) -> bool:
    if not take.start + _EDGE_SECONDS < time < take.end - _EDGE_SECONDS:
        return False
    return bool(take.levels[int((time - take.start) * 100)] > _IN_A_WORD * _SPEECH_LEVEL)

"""Says in plain words whether a corpus will make a good voice, and what to do if not."""

import statistics
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from data.clips import Clip, seconds_by_speaker
from data.quality.checks import CLIPPED_SHARE
from data.text.front_ends import FrontEnd
from data.text.inventory import sounds_of
from utils.errors import counted, some_of
from utils.settings import CorpusSettings

Grade = Literal["good", "fair", "poor"]

# Each pair is where a figure stops being good, and where it stops being fair.
_MINUTES = 8, 3
NOISE_MARGIN_DB = 32, 25
_UNCLIPPED_SHARE = 0.97, 0.8
_FALL_DB = 18, 14  # speech in a dry room has 24 or more, and in one that rings for 0.5 s about 13
_BANDWIDTH_HZ = 7000, 4500
LOUDNESS_LUFS = -40, -52
_COVERED_SHARE = 1.0, 0.85
_UNEVEN_DB = 6


class Advice(NamedTuple):
    topic: str
    grade: Grade
    finding: str
    remedy: str = ""


def advice_on(
    clips: Sequence[Clip], config: CorpusSettings, front_end: FrontEnd | None
) -> list[Advice]:
    if not clips:
        return []
    advice = [_amount(clips), _noise(clips), _clipping(clips), _echo(clips)]
    advice += [_bandwidth(clips, config.audio.sample_rate), _level(clips)]
    if front_end:
        advice.append(_sounds(clips, front_end))
    return [item._replace(remedy="") if item.grade == "good" else item for item in advice if item]


def verdict_of(advice: Sequence[Advice]) -> str:
    poor, fair = (
        [item.topic.lower() for item in advice if item.grade == grade] for grade in ("poor", "fair")
    )
    if poor:
        return f"These recordings will make a poor voice, unless you mend: {', '.join(poor)}."
    if fair:
        return f"These recordings should make a usable voice. To improve it: {', '.join(fair)}."
    return "These recordings should make a good voice."


def in_short(advice: Sequence[Advice]) -> Iterator[str]:
    """The verdict, and a line for each point that can be improved."""
    if advice:
        yield verdict_of(advice)
    for item in advice:
        if item.grade != "good":
            yield f"  {item.topic}: {item.finding} {item.remedy}"


def _grade(figure: float, limits: tuple[float, float]) -> Grade:
    return "good" if figure >= limits[0] else "fair" if figure >= limits[1] else "poor"


def _median(clips: Sequence[Clip], fact: str) -> float:
    return float(statistics.median(clip.sound.facts[fact] for clip in clips))


def _amount(clips: Sequence[Clip]) -> Advice:
    seconds = seconds_by_speaker(clips)
    minutes = max(seconds.values()) / 60
    whose = "There are" if len(seconds) == 1 else "The speaker with the most has"
    return Advice(
        "Amount",
        _grade(minutes, _MINUTES),
        f"{whose} {minutes:.1f} minutes of speech.",
        "Record more: ten minutes make a good voice, and an hour a clearer one.",
    )


def _noise(clips: Sequence[Clip]) -> Advice:
    margin = _median(clips, "noise_margin")
    return Advice(
        "Noise",
        _grade(margin, NOISE_MARGIN_DB),
        f"The background noise is {margin:.0f} dB below the speech.",
        "A voice learns it too. Switch off fans, shut the window, and move nearer the microphone.",
    )


def _clipping(clips: Sequence[Clip]) -> Advice:
    clipped = sum(clip.sound.facts["clipped_share"] > CLIPPED_SHARE for clip in clips)
    return Advice(
        "Clipping",
        _grade(1 - clipped / len(clips), _UNCLIPPED_SHARE),
        f"The loudest sounds are distorted in {counted(clipped, 'clip')} of {len(clips):,}.",
        "Turn the recording level down, and record those again. Making them quieter does not help.",
    )


def _echo(clips: Sequence[Clip]) -> Advice | None:
    measured = [clip for clip in clips if clip.sound.facts["fastest_fall"] is not None]
    if not measured:
        return None
    fall = _median(measured, "fastest_fall")
    # A sound can only fall as far as the noise.
    if fall < _FALL_DB[0] and _median(measured, "noise_margin") < fall + 7:
        return Advice("Echo", "good", "The noise hides whatever echo there is.")
    grade = _grade(fall, _FALL_DB)
    heard = {"good": "hardly echoes", "fair": "echoes a little", "poor": "echoes strongly"}[grade]
    return Advice(
        "Echo",
        grade,
        f"The room {heard}: sounds fall by {fall:.0f} dB within 80 ms.",
        "Speak a hand's width from the microphone, among curtains, clothes or bedding.",
    )


def _bandwidth(clips: Sequence[Clip], sample_rate: int) -> Advice:
    highest = _median(clips, "bandwidth")
    fills_the_model = highest > 0.85 * sample_rate / 2
    return Advice(
        "Bandwidth",
        "good" if fills_the_model else _grade(highest, _BANDWIDTH_HZ),
        f"The sound reaches up to {highest / 1000:.1f} kHz.",
        "The voice will be muffled. Record at the best quality, not in a call or over Bluetooth.",
    )


def _level(clips: Sequence[Clip]) -> Advice:
    low, middle, high = np.quantile(
        [clip.sound.facts["loudness"] for clip in clips], [0.1, 0.5, 0.9]
    )
    finding = f"The speech is at {middle:.0f} LUFS."
    if high - low > _UNEVEN_DB:
        finding += f" Takes differ by {high - low:.0f} dB, which dataset_params.loudness evens out."
    remedy = "That is very quiet. Turn the recording level up, or move nearer the microphone."
    return Advice("Level", _grade(middle, LOUDNESS_LUFS), finding, remedy)


def _sounds(clips: Sequence[Clip], front_end: FrontEnd) -> Advice | None:
    language = statistics.mode(clip.language for clip in clips)
    sounds = sounds_of(front_end, language)
    if not sounds:
        return None
    said = " ".join(
        sentence for clip in clips if clip.language == language for sentence in clip.sentences
    )
    symbols = set(said.split()) if front_end.is_multilingual else said
    missing = [
        unicodedata.normalize("NFC", f"{sound} as in {word}" if word.isalnum() else sound)
        for sound, word in sounds.items()
        if sound not in symbols
    ]
    finding = f"All {len(sounds)} common sounds of the language occur."
    if missing:
        finding = f"These sounds of the language never occur: {some_of(missing, 12)}."
    grade = _grade(1 - len(missing) / len(sounds), _COVERED_SHARE)
    return Advice("Sounds", grade, finding, "Record a few sentences with each.")

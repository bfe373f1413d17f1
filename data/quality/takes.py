"""Finds the speech in one take and judges it, so that the speaker can repeat it at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from data.audio import measurements
from data.audio.pauses import Pauses
from data.features import SILENT_BELOW_DB
from data.quality.advice import LOUDNESS_LUFS, NOISE_MARGIN_DB
from data.quality.checks import CLIPPED_SHARE
from utils.errors import UserError

# An edge is in a word if it is within so many dB of the vowels, and so many above the noise.
_NEAR_VOWELS_DB, _ABOVE_NOISE_DB = -22, 10
_HISS_FRAMES = 3
_MIN_SECONDS = 0.3
# Speech stays this far above the noise for at least so many 20 ms, unlike a key press.
_MIN_RISE_DB, _WORD_FRAMES = 8, 8


class NoSpeechError(UserError):
    """The take holds nothing that is worth keeping."""


class Fault(NamedTuple):
    kind: str
    finding: str
    remedy: str


def speech_in(audio: np.ndarray, sample_rate: int) -> np.ndarray:
    """The take without the wait and the key press at each end."""
    if len(audio) < _MIN_SECONDS * sample_rate:
        raise NoSpeechError("The take is too short. Press Record, read, and only then press Stop.")
    if not np.isfinite(audio).all():
        raise NoSpeechError("The take has samples that are no numbers. Choose another microphone.")
    if measurements.peak_db(audio) < SILENT_BELOW_DB:
        raise NoSpeechError("The take is silent. Unmute the microphone, or choose another.")
    levels = np.sort(measurements.frame_levels(audio, sample_rate))
    if levels[-_WORD_FRAMES] - np.quantile(levels, 0.1) < _MIN_RISE_DB:
        raise NoSpeechError(
            "The take holds only noise. Read the sentence, or choose another microphone."
        )
    span = Pauses.of_audio(audio, sample_rate).speech_span()
    if span is None:
        return audio
    # The stump of a word is as short as a key press. It stays, so that the take is flagged.
    begins_in_word, ends_in_word = _edges_in_words(audio, sample_rate)
    start = 0 if begins_in_word else round(span[0] * sample_rate)
    end = len(audio) if ends_in_word else round(span[1] * sample_rate)
    return audio[start:end]


def take_faults(audio: np.ndarray, sample_rate: int) -> list[Fault]:
    """`audio` is `(samples,)`, with little silence at either end."""
    faults = []
    clipped_share = measurements.clipped_share(audio[:, None])
    if clipped_share > CLIPPED_SHARE:
        finding = f"{clipped_share:.1%} of its samples are flat at the peak"
        faults.append(
            Fault("clipped", finding, "Turn the input level down, or move back a little.")
        )
    margin = measurements.noise_margin(measurements.frame_levels(audio, sample_rate))
    faults += level_faults(measurements.loudness(audio, sample_rate), margin)
    begins_in_word, ends_in_word = _edges_in_words(audio, sample_rate)
    if begins_in_word:
        remedy = "Wait a moment after you start recording."
        faults.append(Fault("cut off", "it begins in the middle of a word", remedy))
    if ends_in_word:
        remedy = "Wait a moment before you stop recording."
        faults.append(Fault("cut off", "it ends in the middle of a word", remedy))
    return faults


def _edges_in_words(audio: np.ndarray, sample_rate: int) -> tuple[bool, bool]:
    """Whether speech is under way at the start of `(samples,)`, and at its end."""
    levels = measurements.frame_levels(audio, sample_rate)
    vowels = np.quantile(levels, 0.9)
    limit = max(_NEAR_VOWELS_DB, _ABOVE_NOISE_DB - measurements.noise_margin(levels))
    voiced_start, voiced_end = measurements.edge_levels(audio, sample_rate)
    # A hiss counts too, once it lasts longer than the press of a key.
    start = max(voiced_start, levels[:_HISS_FRAMES].min() - vowels)
    end = max(voiced_end, levels[-_HISS_FRAMES:].min() - vowels)
    return bool(start > limit), bool(end > limit)


def level_faults(loudness: float, noise_margin: float) -> Iterator[Fault]:
    """`loudness` is in LUFS, and `noise_margin` in dB."""
    if loudness < LOUDNESS_LUFS[0]:
        remedy = "Turn the input level up, or move nearer the microphone."
        yield Fault("too quiet", f"the speech is at {loudness:.0f} LUFS", remedy)
    if noise_margin < NOISE_MARGIN_DB[1]:
        remedy = "Switch off fans, shut the window, and move nearer the microphone."
        yield Fault(
            "noisy", f"its quietest moments are only {noise_margin:.0f} dB below the speech", remedy
        )

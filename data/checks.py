"""Checks decoded clips: rejects those that cannot be right, and marks doubtful ones."""

import gc
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from data.clips import Clip, Prepared, read_clips
from data.rows import Rejection
from data.text.front_ends import FrontEnd, language_family
from data.text.symbols import token_count
from utils.settings import CorpusSettings, TextSettings, TokenLayout

# Symbols per second. Read English has about 17, counting spaces and stress marks.
_IMPOSSIBLY_FAST, _TOO_SLOW = 45.0, 2.0
_UNUSUAL_FACTOR = 1.8  # above or below the speaker's median rate
_CLIPS_FOR_A_NORM = 10
_CLIPPED_SHARE = 0.001
_LOW_BANDWIDTH = 0.5  # of what the model's sample rate can carry


def prepare_clips(
    corpora: Sequence[Path],
    config: CorpusSettings,
    front_end: FrontEnd | None,
    has_other_speakers: bool = False,
) -> Prepared:
    """Reads the corpora with `read_clips`, and checks every clip."""
    # At its usual pace, the collector would walk the growing mass of rows again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        prepared = read_clips(corpora, config, front_end, has_other_speakers)
        prepared = replace(prepared, fault=phonemizer_fault(prepared.clips, config))
        return prepared.map_clips(Checks(prepared, config))
    finally:
        gc.set_threshold(*thresholds)


def phonemizer_fault(clips: Sequence[Clip], config: CorpusSettings) -> str | None:
    """Why the phonemiser does not suit the corpus, if it fails on most of the clips."""
    text = config.text
    unreadable = [clip for clip in clips if clip.text["unreadable"]]
    if 2 * len(unreadable) > len(clips):
        first = unreadable[0]
        return (
            f"{_reader(first, text)} cannot read {len(unreadable):,} of {len(clips):,} "
            f"transcripts, such as {first.text['unreadable'][:10]!r} in {first.row.source}, line "
            f"{first.row.line}. Set text.language to their language, or text.phonemizer to "
            "multilingual for Japanese and Mandarin, to characters for other writing and for IPA, "
            "or to none if a space follows every phone."
        )
    foreign = [clip.row for clip in clips if _is_foreign(clip, text)]
    if 2 * len(foreign) > len(clips):
        return (
            f"{foreign[0].source} gives its language as '{foreign[0].language}', but text.language "
            f"is '{text.language}'. Set text.language, or add to text.other_languages."
        )
    return None


class Checks:
    """Rejects or marks each clip that it is called with. Of duplicates, it marks the later ones."""

    def __init__(self, prepared: Prepared, config: CorpusSettings) -> None:
        self._config = config
        # When the phonemiser is at fault, nothing follows from the clips' symbols.
        self._trusts_symbols = prepared.fault is None
        rates = defaultdict(list)
        for clip in prepared.clips:
            rates[clip.row.speaker].append(clip.speaking_rate)
        self._usual_rate = {
            speaker: statistics.median(speaker_rates)
            for speaker, speaker_rates in rates.items()
            if len(speaker_rates) >= _CLIPS_FOR_A_NORM
        }
        self._first_id_by_content: dict[str, str] = {}

    def __call__(self, clip: Clip) -> Clip | Rejection:
        doubts = list(self._sound_doubts(clip))
        text = self._config.text
        if letters := clip.text["unreadable"]:
            fault = f"unknown symbols: {_reader(clip, text)} cannot read {letters[:20]!r}"
            if self._trusts_symbols:
                return clip.row.rejected(fault)
            doubts.append(fault)
        if _is_foreign(clip, text):
            marked = clip.row.language
            doubts.append(f"other language: marked '{marked}', read as '{clip.language}'")
        if signs := clip.text["unspoken"]:
            doubts.append(f"unspoken signs: {signs[:20]!r} has no pronunciation")
        if self._trusts_symbols and clip.sentences:
            rate = clip.speaking_rate
            if fault_in_rate := self._impossible_rate(clip, rate):
                return clip.row.rejected(fault_in_rate)
            doubts += self._rate_doubts(clip, rate)
        return clip.doubted(*doubts)

    def _impossible_rate(self, clip: Clip, rate: float) -> str | None:
        is_multilingual = self._config.text.phonemizer == "multilingual"
        layout: TokenLayout = "framed" if is_multilingual else "piper"
        tokens = sum(token_count(length, layout) for length in clip.text["lengths"])
        frames = clip.samples // self._config.audio.hop_length
        if tokens <= frames and rate <= _IMPOSSIBLY_FAST:
            return None
        return (
            f"impossible speaking rate: too much text for {clip.seconds:.2f} s "
            f"({rate:.0f} symbols a second; {tokens} tokens on {frames} frames)"
        )

    def _rate_doubts(self, clip: Clip, rate: float) -> Iterator[str]:
        usual = self._usual_rate.get(clip.row.speaker)
        if usual and not usual / _UNUSUAL_FACTOR <= rate <= usual * _UNUSUAL_FACTOR:
            yield f"unusual speaking rate: {rate:.1f} symbols a second, against a usual {usual:.1f}"
        elif rate < _TOO_SLOW:
            yield f"unusual speaking rate: {rate:.1f} symbols a second; is some text missing?"

    def _sound_doubts(self, clip: Clip) -> Iterator[str]:
        facts = clip.sound.facts
        nyquist = self._config.audio.sample_rate / 2
        if facts["clipped_share"] > _CLIPPED_SHARE:
            yield f"clipped: {facts['clipped_share']:.1%} of its samples are flat at the peak"
        if facts["bandwidth"] < _LOW_BANDWIDTH * nyquist:
            yield f"low bandwidth: {facts['bandwidth']:,} Hz of the model's {nyquist:,.0f} Hz"
        if facts.get("decibels_short", 0) > 3:
            yield f"too quiet: its peak keeps it {facts['decibels_short']} dB below the target"
        first_id = self._first_id_by_content.setdefault(facts["content"], clip.row.id)
        if first_id != clip.row.id:
            yield f"duplicate: its audio is the same as that of {first_id}"


def _reader(clip: Clip, text: TextSettings) -> str:
    phonemizer = "espeak-ng" if text.phonemizer == "espeak" else "the multilingual front end"
    return f"{phonemizer}'s '{clip.language}'"


def _is_foreign(clip: Clip, text: TextSettings) -> bool:
    if clip.row.language is None or not clip.language or text.phonemizer != "espeak":
        return False
    marked = language_family(clip.row.language)
    # Only two-letter codes are compared: a name such as "english" says nothing certain.
    return len(marked) == 2 and marked != language_family(clip.language)

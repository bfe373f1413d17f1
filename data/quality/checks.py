"""Checks decoded clips: rejects those that cannot be right, and marks doubtful ones."""

import gc
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from data.clips import Clip, Prepared, read_clips
from data.quality.language_checks import LanguageCheck, assumed_language_fault, phonemizer_fault
from data.rows import Rejection, is_removed, kind_of
from data.text.front_ends import FrontEnd
from data.text.symbols import token_count
from utils.settings import CorpusSettings, TokenLayout

# Symbols per second. Read English has about 17, counting spaces and stress marks.
_IMPOSSIBLY_FAST, _TOO_SLOW = 45.0, 2.0
_UNUSUAL_FACTOR = 1.8  # above or below the speaker's median rate
_CLIPS_FOR_A_NORM = 10
CLIPPED_SHARE = 0.001
_LOW_BANDWIDTH = 0.5  # of what the model's sample rate can carry
_FEW_CLIPS = 2  # so few rejections show no pattern, even where they are the most
# For the kinds of rejection whose reason does not name the remedy.
_REMEDIES = {
    "impossible speaking rate": "If the transcripts are phones, set text.phonemizer to characters, "
    "or to none if a space follows every phone. If there are more tokens than frames, lower "
    "audio.hop_length.",
    "too long": "Raise dataset_params.max_seconds, or cut them with prepare_data.py and "
    "--script or --transcribe.",
    "duplicate": "To cut clips from one recording, give the list the columns start and end.",
    "missing audio": "Add the audio files, or correct their names.",
}


def prepare_clips(
    corpora: Sequence[Path],
    config: CorpusSettings,
    front_end: FrontEnd | None,
    has_other_speakers: bool = False,
    token_layout: TokenLayout | None = None,
    continues_run: bool = False,
) -> Prepared:
    """Reads the corpora with `read_clips`, and checks every clip.

    `token_layout` is the model's, if it differs from the front end's. With `continues_run`, the
    corpus was accepted when the run began, so its language and its losses are not questioned.
    """
    if token_layout is None:
        token_layout = front_end.stock_symbols().layout if front_end else "plain"
    # At its usual pace, the collector would walk the growing mass of rows again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        prepared = read_clips(corpora, config, front_end, has_other_speakers)
        fault = phonemizer_fault(prepared.clips, config.text)
        if not (fault or continues_run):
            fault = assumed_language_fault(prepared.clips, config.text)
        prepared = replace(prepared, fault=fault)
        prepared = prepared.map_clips(Checks(prepared, config, token_layout))
        if fault or continues_run:
            return prepared
        return replace(prepared, fault=mostly_rejected(prepared))
    finally:
        gc.set_threshold(*thresholds)


def mostly_rejected(prepared: Prepared) -> str | None:
    """What to do, if some clips are left but most are lost. That is seldom the clips' fault."""
    clips = prepared.clips
    kept_texts = {clip.row.spoken for clip in clips}

    def is_copy(rejection: Rejection) -> bool:
        adds_no_text = rejection.row is None or rejection.row.spoken in kept_texts
        return kind_of(rejection.reason) == "duplicate" and adds_no_text

    unwanted = (rejection for rejection in prepared.rejections if not is_removed(rejection))
    lost = [rejection for rejection in unwanted if not is_copy(rejection)]
    if not clips or len(lost) <= max(len(clips), _FEW_CLIPS):
        return None
    kind = statistics.mode(kind_of(rejection.reason) for rejection in lost)
    example = next(rejection for rejection in lost if kind_of(rejection.reason) == kind)
    return (
        f"Most of the corpus cannot be used: {len(lost):,} of {len(lost) + len(clips):,} clips "
        f"are rejected, such as {example}.\n{_REMEDIES.get(kind, 'Mend them.')} To go on with the "
        f"other {len(clips):,} alone, give the manifest.jsonl that prepare_data.py writes."
    )


def usual_speaking_rates(clips: Sequence[Clip], min_clips: int = 1) -> dict[str, float]:
    """The median symbols per second of each speaker who has at least `min_clips`."""
    rates = defaultdict(list)
    for clip in clips:
        rates[clip.row.speaker].append(clip.speaking_rate)
    return {
        speaker: statistics.median(speaker_rates)
        for speaker, speaker_rates in rates.items()
        if len(speaker_rates) >= min_clips
    }


class Checks:
    """Rejects or marks each clip that it is called with. Of duplicates, it marks the later ones."""

    def __init__(self, prepared: Prepared, config: CorpusSettings, layout: TokenLayout) -> None:
        self._config = config
        self._layout = layout
        self._language_check = LanguageCheck(prepared.clips, config.text)
        # When the phonemiser is at fault, nothing follows from the clips' symbols.
        self._trusts_symbols = prepared.fault is None
        self._usual_rate = usual_speaking_rates(prepared.clips, _CLIPS_FOR_A_NORM)
        self._first_id_by_content: dict[str, str] = {}

    def __call__(self, clip: Clip) -> Clip | Rejection:
        doubts = list(self._sound_doubts(clip))
        if fault := self._language_check.fault_of(clip):
            if self._trusts_symbols:
                return clip.row.rejected(fault)
            doubts.append(fault)
        if signs := clip.text["unspoken"]:
            doubts.append(f"unspoken signs: {signs[:20]!r} has no pronunciation")
        if self._trusts_symbols and clip.sentences:
            rate = clip.speaking_rate
            if fault_in_rate := self._impossible_rate(clip, rate):
                return clip.row.rejected(fault_in_rate)
            doubts += self._rate_doubts(clip, rate)
        return clip.doubted(*doubts)

    def _impossible_rate(self, clip: Clip, rate: float) -> str | None:
        tokens = sum(token_count(length, self._layout) for length in clip.text["lengths"])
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
        if facts["clipped_share"] > CLIPPED_SHARE:
            yield f"clipped: {facts['clipped_share']:.1%} of its samples are flat at the peak"
        if facts["bandwidth"] < _LOW_BANDWIDTH * nyquist:
            yield f"low bandwidth: {facts['bandwidth']:,} Hz of the model's {nyquist:,.0f} Hz"
        if facts.get("decibels_short", 0) > 3:
            yield f"too quiet: its peak keeps it {facts['decibels_short']} dB below the target"
        first_id = self._first_id_by_content.setdefault(facts["content"], clip.row.id)
        if first_id != clip.row.id:
            yield f"duplicate: its audio is the same as that of {first_id}"

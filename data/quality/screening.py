"""Leaves out clips that would spoil a voice: another person's, and those cut off in a word."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from data.audio.voice_traits import timbre_whitening
from data.clips import Clip, Prepared
from data.quality.other_voices import MIN_CLIPS, strangers
from data.rows import Rejection, Row
from utils.settings import CorpusSettings

_CLIPS_FOR_WHITENING = 40
_CLIPS_FOR_A_NORM = 4
# An edge is in a word if it is within so many dB of the vowels, and so many above a quantile of the
# speaker's edges. Tightly trimmed clips begin loudly, but no word ends so.
_EDGES = {"begins": (-6.0, 16.0, 0.75), "ends": (-18.0, 12.0, 0.5)}
HOW_TO_KEEP = "dataset_params.leave_out=[] keeps it"


def screened(prepared: Prepared, config: CorpusSettings) -> Prepared:
    """Rejects what `dataset_params.leave_out` names, and marks the rest of it as doubtful."""
    clips = prepared.clips
    leave_out = config.dataset_params.leave_out
    faults: dict[Row, tuple[str, bool]] = {}  # each with whether it rejects its clip
    for clip, fault in _cut_off(clips):
        faults[clip.row] = fault, "cut_off" in leave_out
    for clip, fault, is_sure in _other_voices(clips, config.audio.sample_rate):
        if is_sure or clip.row not in faults:
            faults[clip.row] = fault, is_sure and "other_voices" in leave_out

    def outcome(clip: Clip) -> Clip | Rejection:
        if clip.row not in faults:
            return clip
        fault, rejects = faults[clip.row]
        if rejects and not clip.row.is_approved:
            return clip.row.rejected(f"{fault}; {HOW_TO_KEEP}")
        return clip.doubted(fault)

    return prepared.map_clips(outcome)


def _cut_off(clips: Sequence[Clip]) -> Iterator[tuple[Clip, str]]:
    by_speaker = defaultdict(list)
    for clip in clips:
        by_speaker[clip.row.speaker].append(clip)
    for spoken in (spoken for spoken in by_speaker.values() if len(spoken) >= _CLIPS_FOR_A_NORM):
        levels = np.array([clip.sound.facts["edge_levels"] for clip in spoken])
        for edge, verb in zip(levels.T, _EDGES, strict=True):
            near_vowels, above_usual, quantile = _EDGES[verb]
            limit = max(near_vowels, np.quantile(edge, quantile) + above_usual)
            for index in np.flatnonzero(edge > limit):
                yield spoken[index], f"cut off: it {verb} in the middle of a word"


def _other_voices(clips: Sequence[Clip], sample_rate: int) -> Iterator[tuple[Clip, str, bool]]:
    """A clip is compared with those of its speaker and its style."""
    groups = defaultdict(list)
    for clip in clips:
        groups[clip.row.speaker, clip.row.style].append(clip)
    large_groups = [group for group in groups.values() if len(group) >= MIN_CLIPS]
    if not large_groups:
        return
    sample = clips[:: len(clips) // _CLIPS_FOR_WHITENING + 1]
    whitening = timbre_whitening((clip.audio() for clip in sample), sample_rate)
    style_counts = Counter(speaker for speaker, _ in groups)
    for group in large_groups:
        facts = [clip.sound.facts for clip in group]
        timbres = np.array([fact["timbre"] for fact in facts]) @ whitening
        pitches = [fact["pitch"] for fact in facts]
        seconds = np.array([fact["speech_seconds"] for fact in facts])
        found = strangers(timbres, pitches, seconds)
        usual_pitch = np.median([pitch for pitch in pitches if pitch] or [0])
        is_acted = style_counts[group[0].row.speaker] > 1
        for index, stands_apart in found.items():
            is_sure = stands_apart and not is_acted
            kind = "another voice" if is_sure else "unusual voice"
            fault = (
                f"{kind}: it sounds unlike the speaker's other clips, at {pitches[index]:.0f} Hz "
                f"against their {usual_pitch:.0f} Hz"
            )
            yield group[index], fault, is_sure

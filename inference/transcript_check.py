"""Rejects clips whose transcripts are not what a recogniser hears."""

import re
from collections import defaultdict
from pathlib import Path

from data.cache import Entry, FeatureCache, Features
from data.clips import Clip, Prepared
from data.rows import Rejection, Row
from data.text.front_ends import FrontEnd
from inference.recognition import Recogniser
from utils.settings import CorpusSettings

# Shares of sounds that differ. docs/benchmarks.md has those of true and of swapped transcripts.
MISMATCH = 0.45
DOUBT = 0.25


def check_transcripts(
    prepared: Prepared, config: CorpusSettings, front_end: FrontEnd, recogniser: Recogniser
) -> Prepared:
    heard = _recognise_clips(prepared.clips, config, recogniser)

    def check(clip: Clip) -> Clip | Rejection:
        words = heard[clip.row.id]
        share = difference(clip.row.spoken, words, front_end, clip.language)
        evidence = f"{share:.0%} differs; written {clip.row.spoken!r}, heard {words!r}"
        if share > MISMATCH:
            return clip.row.rejected(f"wrong transcript: {evidence}")
        return clip.doubted(f"doubtful transcript: {evidence}") if share > DOUBT else clip

    return prepared.map_clips(check)


def _recognise_clips(
    clips: list[Clip], config: CorpusSettings, recogniser: Recogniser
) -> dict[str, str]:
    """What is said in each clip, by id. Results are cached with the corpus's other features."""
    clips_by_id = {clip.row.id: clip for clip in clips}
    rows_by_cache: dict[Path, list[Row]] = defaultdict(list)
    for clip in clips:
        rows_by_cache[clip.cache].append(clip.row)

    def recognise(row: Row) -> Features:
        clip = clips_by_id[row.id]
        words = recogniser(clip.audio(), config.audio.sample_rate, clip.language)
        return Features({"words": words})

    heard = {}
    settings = {"model": recogniser.name, "language": recogniser.language}
    for folder, rows in rows_by_cache.items():
        # One at a time, since the model itself uses every core.
        cache = FeatureCache(folder, "recognition", settings)
        entries = cache.fill(rows, recognise, parallel=False)
        for row, entry in zip(rows, entries, strict=True):
            assert isinstance(entry, Entry)
            heard[row.id] = entry.facts["words"]
    return heard


def difference(written: str, heard: str, front_end: FrontEnd, language: str | None = None) -> float:
    """Edit distance over the longer length, in sounds, so that "$5" equals "five dollars"."""
    import jiwer

    sounds = [
        re.sub(r"[\W_ˈˌː]", "", "".join(front_end.phonemize(text.lower(), language).sentences))
        for text in (written, heard)
    ]
    shorter, longer = sorted(sounds, key=len)
    return float(jiwer.cer(longer, shorter)) if shorter else float(bool(longer))

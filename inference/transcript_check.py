"""Rejects clips whose transcripts are not what a recogniser hears."""

import re

from data.cache import Features
from data.clips import Clip, Prepared, cached
from data.code_digest import code_digest
from data.rows import Rejection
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

    def recognise(clip: Clip) -> Features:
        words = recogniser(clip.audio(), config.audio.sample_rate, clip.language)
        return Features({"words": words})

    settings = {
        "model": recogniser.name,
        "languages": sorted({clip.language for clip in clips}),
        "recogniser": code_digest(Recogniser),
    }
    entries = cached(clips, "recognition", settings, recognise)
    return {row.id: entry.facts["words"] for row, entry in entries.items()}


def difference(written: str, heard: str, front_end: FrontEnd, language: str | None = None) -> float:
    """Edit distance over the longer length, in sounds, so that "$5" equals "five dollars"."""
    import jiwer

    sounds = [
        re.sub(r"[\W_ˈˌː]", "", "".join(front_end.phonemize(text.lower(), language).sentences))
        for text in (written, heard)
    ]
    shorter, longer = sorted(sounds, key=len)
    return float(jiwer.cer(longer, shorter)) if shorter else float(bool(longer))

"""From corpora to the clips that can be used, with a reason for each one that cannot."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from data.audio.conversion import from_pcm16
from data.cache import Entry, FeatureCache, Features, cache_root, digest, load_arrays
from data.code_digest import code_digest
from data.demo import demo_corpus, with_demo_restored
from data.editing.corrections import with_corrections
from data.features import NO_TEXT, AudioFeatures, TextFeatures
from data.layouts.data_sets import UNPACKED, unpacked
from data.layouts.detect import read_corpus
from data.naming import with_speakers, with_unique_ids, without_repeats
from data.rows import Rejection, Row, UnusableClipError, is_removed
from data.text.front_ends import FrontEnd
from data.untranscribed import divided, without_need_of_text
from utils.console import logger
from utils.errors import UserError, counted
from utils.names import corpus_name
from utils.outputs import safe_stem
from utils.settings import DEMO, CorpusSettings


@dataclass(frozen=True, slots=True)
class Clip:
    row: Row
    cache: Path  # its corpus's cache folder, where more features can go
    sound: Entry  # see `AudioFeatures`
    text: dict[str, Any]  # see `TextFeatures`

    @property
    def sentences(self) -> list[str]:
        return list(self.text["sentences"])

    @property
    def language(self) -> str:
        """The language that the text was read in."""
        return str(self.text["language"])

    @property
    def samples(self) -> int:
        """The length at the model's sample rate."""
        return int(self.sound.facts["samples"])

    @property
    def seconds(self) -> float:
        return float(self.sound.facts["seconds"])

    @property
    def speaking_rate(self) -> float:
        """Symbols per second, without the silence at either end."""
        return float(sum(self.text["lengths"]) / max(0.3, self.sound.facts["speech_seconds"]))

    def audio(self) -> np.ndarray:
        """Loads the audio from the cache, as `(samples,)` floats."""
        audio = load_arrays(self.sound)["audio"]
        if len(audio) != self.samples:
            raise UserError(f"{self.row.audio} changed during the run. Run the command again.")
        return from_pcm16(audio)

    def doubted(self, *doubts: str) -> "Clip":
        return replace(self, row=self.row.doubted(*doubts)) if doubts else self


@dataclass(frozen=True)
class Prepared:
    """A clip or a rejection for every line of the corpora, in their order."""

    outcomes: list[Clip | Rejection]
    fault: str | None = None  # why the text settings do not suit most of the clips

    @property
    def clips(self) -> list[Clip]:
        return [outcome for outcome in self.outcomes if isinstance(outcome, Clip)]

    @property
    def rejections(self) -> list[Rejection]:
        return [outcome for outcome in self.outcomes if isinstance(outcome, Rejection)]

    def map_clips(self, check: Callable[[Clip], Clip | Rejection]) -> "Prepared":
        """Replaces each clip with what `check` returns for it."""
        outcomes = [check(item) if isinstance(item, Clip) else item for item in self.outcomes]
        return replace(self, outcomes=outcomes)


def seconds_by_speaker(clips: Sequence[Clip]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for clip in clips:
        seconds[clip.row.speaker] += clip.seconds
    return seconds


def read_clips(
    corpora: Sequence[Path],
    config: CorpusSettings,
    front_end: FrontEnd | None,
    has_other_speakers: bool = False,
) -> Prepared:
    """Reads, decodes and phonemises the corpora.

    With `has_other_speakers`, a corpus that names no speaker is called by its folder's name.
    Without a `front_end`, no clip needs a transcript, and long recordings are divided.
    """
    settings = config.dataset_params
    root = cache_root(settings.cache_dir)
    audio = AudioFeatures(config.audio.sample_rate, settings)
    rows: list[Row | Rejection] = []
    row_ranges: dict[Path, range] = {}
    demo_cache = None
    for source in dict.fromkeys(corpora):
        is_demo = str(source) == DEMO
        corpus = demo_corpus(root) if is_demo else unpacked(source, root / UNPACKED)
        folder = root / f"{safe_stem(corpus_name(corpus))}-{digest(os.path.realpath(corpus))}"
        if is_demo:
            demo_cache = folder
        listed = read_corpus(corpus, settings, needs_text=front_end is not None)
        listed = with_corrections(listed)
        if front_end is None:
            listed = divided(without_need_of_text(listed), audio, folder)
        faults = [row for row in listed if isinstance(row, Rejection) and not is_removed(row)]
        if faults:  # before the slow part
            logger.info(
                f"{len(faults):,} of {counted(len(listed), 'line')} failed, first {faults[0]}"
            )
        if folder not in row_ranges:
            row_ranges[folder] = range(len(rows), len(rows) + len(listed))
            rows += listed
    rows = with_speakers(with_unique_ids(without_repeats(rows)), has_other_speakers)

    outcomes: list[Clip | Rejection] = []
    for folder, indices in row_ranges.items():
        listed = rows[indices.start : indices.stop]
        usable = [row for row in listed if isinstance(row, Row)]
        texts = iter(_texts(usable, folder, front_end))
        decode = partial(with_demo_restored, root, audio) if folder == demo_cache else audio
        sounds = iter(FeatureCache(folder, "audio", audio.depends_on).fill(usable, decode))
        outcomes += [
            _outcome(row, folder, next(sounds), next(texts)) if isinstance(row, Row) else row
            for row in listed
        ]
    return Prepared(outcomes)


def cached(
    clips: Sequence[Clip],
    name: str,
    settings: Mapping[str, object],
    compute: Callable[[Clip], Features],
    parallel: bool = False,
) -> dict[Row, Entry]:
    """Computes more features for each clip, and keeps them in the cache of its corpus.

    They are computed again when the clip, the `settings` or the code of `compute` changes (see
    `code_digest`), and when their file is lost, so `compute` must keep working during the run.
    `parallel` is for a `compute` that can be pickled, and that uses one core.
    """
    key = {"settings": dict(settings), "code": code_digest(compute)}
    by_corpus: dict[Path, dict[Row, Clip]] = defaultdict(dict)
    for clip in clips:
        by_corpus[clip.cache][clip.row] = clip
    entries = {}
    for folder, by_row in by_corpus.items():
        rows = list(by_row)
        filled = FeatureCache(folder, name, key).fill(rows, compute, parallel, [*by_row.values()])
        for row, entry in zip(rows, filled, strict=True):
            assert isinstance(entry, Entry)
            entries[row] = entry
    return entries


def _texts(
    rows: Sequence[Row], cache: Path, front_end: FrontEnd | None
) -> Sequence[Entry | UnusableClipError]:
    if front_end is None:
        return [Entry(NO_TEXT, None)] * len(rows)
    text = TextFeatures(front_end)
    return FeatureCache(cache, "text", text.depends_on).fill(rows, text)


def _outcome(
    row: Row, cache: Path, sound: Entry | UnusableClipError, text: Entry | UnusableClipError
) -> Clip | Rejection:
    if isinstance(sound, UnusableClipError):
        return row.rejected(str(sound))
    if isinstance(text, UnusableClipError):
        return row.rejected(str(text))
    return Clip(row, cache, sound, text.facts)

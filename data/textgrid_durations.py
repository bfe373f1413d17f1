"""Durations for our own phones from a folder of TextGrids, whichever alphabet those are in."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate, islice, pairwise
from pathlib import Path
from unicodedata import normalize

import numpy as np

from data.batches.phones import words_of
from data.clips import Clip, Prepared
from data.rows import Bounds, Rejection
from data.text.pronunciations import Pronunciation
from data.textgrid_reading import read_textgrid
from data.textgrids import Interval, TextGrid, frame_durations
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.outputs import safe_stem
from utils.settings import AudioSettings

_SUFFIXES = (".textgrid", ".json", ".csv")
_SLACK_SECONDS = 0.05  # by which decoders differ about a recording's length
_VOWELS = "aeiouæɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏøœᵻ"  # the first letters of IPA's and of ARPAbet's
_UNPRONOUNCED = {"<unk>", "[bracketed]"}  # what MFA may write for a word that it does not know


class TextGridDurations:
    """The folder holds `<id>.TextGrid`, or one named like the audio, at any depth."""

    def __init__(self, folder: Path, audio: AudioSettings) -> None:
        if not folder.is_dir():
            raise UserError(f"textgrids: {folder} is no folder (looked from {Path.cwd()}).")
        self._folder = folder
        self._audio = audio
        self._files = defaultdict(list)
        for path in folder.rglob("*"):
            if path.suffix.lower() in _SUFFIXES and path.is_file():
                self._files[normalize("NFC", path.stem)].append(path)

    def added_to(self, prepared: Prepared) -> Prepared:
        """Adds `durations` to clips that went through `with_words`, or else rejects them."""
        if prepared.clips and not any(map(self._candidates, prepared.clips)):
            raise UserError(
                f"textgrids: {self._folder} holds none for these clips, such as "
                f"{prepared.clips[0].row.id}.TextGrid. align.py writes them."
            )
        respelt: list[str] = []

        def add_durations(clip: Clip) -> Clip | Rejection:
            try:
                durations, words = self._durations(clip)
            except UserError as error:
                return clip.row.rejected(f"bad TextGrid: {error.message}")
            respelt.extend(words)
            return replace(clip, text=clip.text | {"durations": durations})

        prepared = prepared.map_clips(add_durations)
        if respelt:
            logger.info(
                f"The TextGrids have more or fewer phones in {counted(len(respelt), 'word')}, so "
                f"the model's share their time: {some_of(dict.fromkeys(respelt))}"
            )
        return prepared

    def _durations(self, clip: Clip) -> tuple[list[int], list[str]]:
        """Each token's frames, and the words in which those are estimates."""
        path = self._file(clip)
        words = words_of(clip)
        grid = read_textgrid(path)
        recorded = clip.sound.facts["recorded_seconds"]
        short = grid.seconds < recorded - _SLACK_SECONDS and path.suffix.lower() != ".csv"
        # MFA may let one tier's last silence run past the end.
        reached = min((tier[-1].end for tier in grid.tiers.values() if tier), default=0)
        if short or reached > recorded + _SLACK_SECONDS:
            raise UserError(f"{path} lasts {grid.seconds:.2f} s, and its audio {recorded:.2f} s.")
        try:
            spans, respelt = phone_spans(words, grid, clip.row.speaker)
        except UserError as error:
            raise UserError(f"{path}: {error.message}") from None
        ends = []
        remaining = iter(spans)
        for word in words:  # a silence within a word goes to the phone before it
            word_spans = list(islice(remaining, len(word.phones)))
            ends += [*(start for start, _ in word_spans), word_spans[-1][1]]
        edges = [0.0, *np.clip(list(accumulate(ends, max)), 0, recorded).tolist(), recorded]
        intervals = [Interval(start, end, "") for start, end in pairwise(edges)]
        frames = clip.samples // self._audio.hop_length
        return frame_durations(intervals, self._audio.frame_rate, frames), respelt

    def _candidates(self, clip: Clip) -> list[Path]:
        stems = (safe_stem(clip.row.id), clip.row.id, clip.row.audio.stem)
        names = (normalize("NFC", stem) for stem in stems)
        found = next((self._files[name] for name in names if name in self._files), [])
        return [path for path in found if path.suffix.lower() == _SUFFIXES[0]] or found

    def _file(self, clip: Clip) -> Path:
        row = clip.row
        found = self._candidates(clip)
        if len(found) > 1:
            folders = (row.speaker, row.audio.parent.name)
            found = [path for path in found if path.parent.name in folders]
        if len(found) != 1:
            raise UserError(f"{self._folder} does not hold just one {row.id}.TextGrid.")
        return found[0]


def phone_spans(
    words: Sequence[Pronunciation], grid: TextGrid, speaker: str
) -> tuple[list[Bounds], list[str]]:
    """The start and the end of each of our phones, and the words in which those are estimates."""
    several = len({name.rpartition(" - ")[0] for name in grid.tiers if " - " in name}) > 1
    owner = speaker if several else None
    grid_phones = [interval for interval in grid.tier("phones", owner) if interval.label]
    if [phone.label for phone in grid_phones] == [phone for word in words for phone in word.phones]:
        return [(phone.start, phone.end) for phone in grid_phones], []
    grid_words = [interval for interval in grid.tier("words", owner) if interval.label]
    starts = [word.start for word in grid_words]
    by_word = defaultdict(list)
    for phone in grid_phones:
        by_word[bisect_right(starts, (phone.start + phone.end) / 2) - 1].append(phone)
    spans = []
    respelt = []
    pairs = _same_words([word.word for word in words], [word.label for word in grid_words])
    for indices, grid_indices in pairs:
        phones = [phone for index in indices for phone in words[index].phones]
        intervals = [phone for index in grid_indices for phone in by_word[index]]
        if not intervals:
            raise UserError(f"the word '{grid_words[grid_indices[0]].label}' has no phones.")
        spans += _share_time(phones, intervals)
        if len(phones) != len(intervals):
            respelt += [words[index].word for index in indices]
    return spans, respelt


def _same_words(words: list[str], grid_words: list[str]) -> Iterator[tuple[range, range]]:
    """Pairs ranges of the two: word for word, or else as "1984" with "nineteen eighty four"."""
    plain = list(map(_letters_and_digits, words))
    grid_plain = list(map(_letters_and_digits, grid_words))
    matcher = SequenceMatcher(None, plain, grid_plain, autojunk=False)
    for edit, start, end, grid_start, grid_end in matcher.get_opcodes():
        labels = grid_words[grid_start:grid_end]
        if edit == "equal":
            for index, grid_index in enumerate(range(grid_start, grid_end), start):
                yield range(index, index + 1), range(grid_index, grid_index + 1)
            continue
        if edit == "insert" and set(labels) <= _UNPRONOUNCED:
            continue  # MFA took a dash for a word, so its time is a pause
        written = "".join(plain[start:end])
        heard = "".join(grid_plain[grid_start:grid_end])
        is_spelt_out = not written.isalpha() or set(labels) & _UNPRONOUNCED
        is_alike = SequenceMatcher(None, written, heard).ratio() >= 0.5
        if edit != "replace" or not (is_spelt_out or is_alike):
            quoted = " ".join(labels)[:60], " ".join(words[start:end])[:60]
            raise UserError("it has {!r} where the transcript has {!r}.".format(*quoted))
        yield range(start, end), range(grid_start, grid_end)


def _letters_and_digits(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold()))


def _share_time(phones: list[str], intervals: list[Interval]) -> list[Bounds]:
    """Vowels go to vowels and consonants to consonants; the rest share the time between them."""
    if len(phones) == len(intervals):
        return [(interval.start, interval.end) for interval in intervals]
    vowels = [_is_vowel(phone) for phone in phones]
    grid_vowels = [_is_vowel(interval.label) for interval in intervals]
    anchors = [(0.0, intervals[0].start)]
    matcher = SequenceMatcher(None, vowels, grid_vowels)
    for first, grid_first, count in matcher.get_matching_blocks():
        for index, interval in enumerate(intervals[grid_first : grid_first + count], first):
            anchors.append((index + 0.5, (interval.start + interval.end) / 2))
    places, times = zip(*anchors, (len(phones), intervals[-1].end), strict=True)
    return list(pairwise(np.interp(range(len(phones) + 1), places, times).tolist()))


def _is_vowel(phone: str) -> bool:
    return normalize("NFD", phone).lstrip("ˈˌ")[:1].lower() in _VOWELS

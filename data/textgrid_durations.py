"""Durations for our own phones from a folder of TextGrids, whichever alphabet those are in."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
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
from utils.settings import AudioSettings

_SUFFIXES = (".textgrid", ".json", ".csv")
_SLACK_SECONDS = 0.05  # by which decoders differ about a recording's length
_VOWELS = "aeiouæɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏøœᵻ"  # the first letters of IPA's and of ARPAbet's
_UNPRONOUNCED = ("<unk>", "[bracketed]")  # what MFA may write for a word that it does not know


class TextGridDurations:
    """The folder holds `<id>.TextGrid`, or one named like the audio, at any depth."""

    def __init__(self, folder: Path, audio: AudioSettings) -> None:
        if not folder.is_dir():
            raise UserError(f"textgrids: {folder} is no folder (looked from {Path.cwd()}).")
        self._folder, self._audio, self._files = folder, audio, defaultdict(list)
        for path in folder.rglob("*"):
            if path.suffix.lower() in _SUFFIXES and path.is_file():
                self._files[normalize("NFC", path.stem)].append(path)

    def added_to(self, prepared: Prepared) -> Prepared:
        """Clips that went through `with_words` get `durations`, or else are rejected."""
        if prepared.clips and not any(map(self._candidates, prepared.clips)):
            raise UserError(
                f"textgrids: {self._folder} holds none for these clips, such as "
                f"{prepared.clips[0].row.id}.TextGrid. align.py writes them."
            )
        respelt: list[str] = []

        def judge(clip: Clip) -> Clip | Rejection:
            try:
                durations, words = self._of(clip)
            except UserError as error:
                return clip.row.rejected(f"bad TextGrid: {error.message}")
            respelt.extend(words)
            return replace(clip, text=clip.text | {"durations": durations})

        prepared = prepared.judged(judge)
        if respelt:
            logger.info(
                f"The TextGrids have more or fewer phones in {counted(len(respelt), 'word')}, so "
                f"the model's share their time: {some_of(dict.fromkeys(respelt))}"
            )
        return prepared

    def _of(self, clip: Clip) -> tuple[list[int], list[str]]:
        path, words = self._file(clip), words_of(clip)
        grid, recorded = read_textgrid(path), clip.sound.facts["recorded_seconds"]
        short = grid.seconds < recorded - _SLACK_SECONDS and path.suffix.lower() != ".csv"
        # MFA may let one tier's last silence run past the end.
        reached = min((own[-1].end for own in grid.tiers.values() if own), default=0)
        if short or reached > recorded + _SLACK_SECONDS:
            raise UserError(f"{path} lasts {grid.seconds:.2f} s, and its audio {recorded:.2f} s.")
        try:
            spans, respelt = phone_spans(words, grid, clip.row.speaker)
        except UserError as error:
            raise UserError(f"{path}: {error.message}") from None
        ends, place = [], 0
        for word in words:  # a silence within a word goes to the phone before it
            own, place = spans[place : place + len(word.phones)], place + len(word.phones)
            ends += [*(start for start, _ in own), own[-1][1]]
        edges = [0.0, *accumulate(ends, max), recorded]
        intervals = [Interval(start, end, "") for start, end in pairwise(edges)]
        frames = clip.samples // self._audio.hop_length
        return frame_durations(intervals, self._audio.frame_rate, frames), respelt

    def _candidates(self, clip: Clip) -> list[Path]:
        names = (normalize("NFC", name) for name in (clip.row.id, clip.row.audio.stem))
        found = next((self._files[name] for name in names if name in self._files), [])
        return [path for path in found if path.suffix.lower() == _SUFFIXES[0]] or found

    def _file(self, clip: Clip) -> Path:
        row, found = clip.row, self._candidates(clip)
        if len(found) > 1:
            found = [
                own for own in found if own.parent.name in (row.speaker, row.audio.parent.name)
            ]
        if len(found) != 1:
            raise UserError(f"{self._folder} does not hold just one {row.id}.TextGrid.")
        return found[0]


def phone_spans(
    words: Sequence[Pronunciation], grid: TextGrid, speaker: str
) -> tuple[list[Bounds], list[str]]:
    """The start and the end of each of our phones, and the words in which those are estimates."""
    several = len({name.rpartition(" - ")[0] for name in grid.tiers if " - " in name}) > 1
    owner = speaker if several else None
    theirs = [own for own in grid.tier("phones", owner) if own.label]
    if [own.label for own in theirs] == [phone for word in words for phone in word.phones]:
        return [own[:2] for own in theirs], []
    said = [own for own in grid.tier("words", owner) if own.label]
    by_word, starts = defaultdict(list), [word.start for word in said]
    for phone in theirs:
        by_word[bisect_right(starts, (phone.start + phone.end) / 2) - 1].append(phone)
    spans, respelt = [], []
    for ours, places in _same_words([w.word for w in words], [word.label for word in said]):
        phones = [phone for index in ours for phone in words[index].phones]
        found = [phone for index in places for phone in by_word[index]]
        if not found:
            raise UserError(f"the word '{said[places[0]].label}' has no phones.")
        spans += _shared(phones, found)
        respelt += [words[index].word for index in ours if len(phones) != len(found)]
    return spans, respelt


def _same_words(ours: list[str], theirs: list[str]) -> Iterator[tuple[range, range]]:
    """Word for word where possible; "1984" against "nineteen eighty four" is one pair too."""
    plain = [["".join(filter(str.isalnum, w.casefold())) for w in own] for own in (ours, theirs)]
    matcher = SequenceMatcher(None, plain[0], plain[1], autojunk=False)
    for _, first, end, start, stop in matcher.get_opcodes():
        if end == first and {*theirs[start:stop]} <= {*_UNPRONOUNCED}:
            continue  # MFA took a dash for a word, so its time is a pause
        written, said = "".join(plain[0][first:end]), "".join(plain[1][start:stop])
        is_spelt_out = not written.isalpha() or {*theirs[start:stop]} & {*_UNPRONOUNCED}
        is_alike = SequenceMatcher(None, written, said).ratio() >= 0.5
        if not (end > first and stop > start and (is_spelt_out or is_alike)):
            quoted = " ".join(theirs[start:stop])[:60], " ".join(ours[first:end])[:60]
            raise UserError("it has {!r} where the transcript has {!r}.".format(*quoted))
        if plain[0][first:end] == plain[1][start:stop]:
            pairs = zip(range(first, end), range(start, stop), strict=True)
            yield from ((range(a, a + 1), range(b, b + 1)) for a, b in pairs)
        else:
            yield range(first, end), range(start, stop)


def _shared(phones: list[str], found: list[Interval]) -> list[Bounds]:
    """Vowels go to vowels and consonants to consonants; the rest share the time between them."""
    if len(phones) == len(found):
        return [own[:2] for own in found]
    wanted, heard = (
        [normalize("NFD", label).lstrip("ˈˌ")[:1].lower() in _VOWELS for label in own]
        for own in (phones, [phone.label for phone in found])
    )
    anchors = [(0.0, found[0].start)]
    for ours, theirs, count in SequenceMatcher(None, wanted, heard).get_matching_blocks():
        anchors += [(ours + n + 0.5, sum(found[theirs + n][:2]) / 2) for n in range(count)]
    places, times = zip(*anchors, (len(phones), found[-1].end), strict=True)
    return list(pairwise(np.interp(range(len(phones) + 1), places, times).tolist()))

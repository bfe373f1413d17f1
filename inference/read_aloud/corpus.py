"""Adds recordings with their scripts to a corpus, and keeps account of what was left out."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from data.cache import cache_root, digest
from data.cut_corpus import CutCorpus, Cuts, clip_id, mono_span
from data.layouts.audio_files import folded, walk
from data.rows import Rejection, Row, UnusableClipError
from data.text.front_ends import FrontEnd
from inference.read_aloud.cutting import Piece, ScriptCutter
from inference.read_aloud.features import WHISPER_BASE
from inference.read_aloud.script import read_script
from inference.recognition import Recogniser
from utils.console import logger, progress
from utils.errors import UserError, counted, some_of
from utils.settings import CorpusSettings

_SCRIPT_SUFFIXES = (".txt", ".md")


class ScriptedCorpus:
    """The corpus in `out`. A recording is cut again only if its script or its settings change."""

    def __init__(
        self, out: Path, config: CorpusSettings, front_end: FrontEnd, recogniser: str | None
    ) -> None:
        self.corpus = CutCorpus(out)
        self.left_out: list[Rejection] = []
        self._config = config
        self._front_end = front_end
        self._recogniser = Recogniser(recogniser or WHISPER_BASE, config.text.language)

    def add(self, sources: Sequence[Path], script: Path) -> list[str]:
        """`script` is the text of all recordings, or a folder with a text for each.

        Returns what could not be done.
        """
        recordings = self.corpus.find_recordings(*sources)
        faults = []
        for text_file, read in _by_script(recordings, script).items():
            try:
                self._add_readings(text_file, read)
            except UnusableClipError as error:
                faults.append(str(error))
            else:
                faults += self._without_clips(text_file, read)
        return faults

    def _add_readings(self, script: Path, recordings: Mapping[str, Path]) -> None:
        phrases = read_script(script, self._front_end, self._config.dataset_params.encoding)
        all_cuts = {name: self.corpus.cuts_of(name, path) for name, path in recordings.items()}
        keys = {name: digest([name, cuts["sha256"]]) for name, cuts in all_cuts.items()}
        version = digest([phrases, list(keys.values()), self._recogniser.name])
        for name, cuts in all_cuts.items():
            if cuts["spans"] and "texts" not in cuts:
                raise UserError(
                    f"{self.corpus.out} has clips of {recordings[name]} from --transcribe. "
                    "Give --out a new folder."
                )
        if any(cuts.get("script") != version for cuts in all_cuts.values()):
            cutter = self._cutter()
            pieces = cutter.pieces(phrases, {keys[name]: path for name, path in recordings.items()})
            for name, path in recordings.items():
                self._note(name, path, all_cuts[name] | {"script": version}, pieces[keys[name]])
            for key in keys.values():
                cutter.forget(key)
        for name, path in recordings.items():
            cuts = self.corpus.recordings[name]
            self._write_clips(name, path, cuts)
            self.left_out += [_rejection(Piece(*piece), path, script) for piece in cuts["left_out"]]

    def _cutter(self) -> ScriptCutter:
        work = cache_root(self._config.dataset_params.cache_dir) / "read_aloud"
        if self._recogniser.knows_its_language():
            return ScriptCutter(self._front_end, self._recogniser, work)
        logger.warning(
            f"{self._recogniser.name} does not know '{self._recogniser.language}', so a misread "
            "short word may pass. --recogniser names another, such as facebook/mms-1b-all."
        )
        return ScriptCutter(self._front_end, None, work)

    def _note(self, name: str, path: Path, cuts: Cuts, pieces: list[Piece]) -> None:
        """After a change of the script, the earlier clips stay, and only the gaps are filled."""
        middles = sorted((start + end) / 2 for start, end in cuts["spans"])
        spans = sorted(cuts["spans"])

        def is_new(piece: Piece) -> bool:
            if piece.span is None:
                return True
            start, end = piece.span
            place = bisect_left(middles, (start + end) / 2)
            nearest = spans[max(0, place - 1) : place + 1]
            return all(min(end, last) - max(start, first) < 0.1 for first, last in nearest)

        pieces = list(filter(is_new, pieces))
        clips = [piece for piece in pieces if piece.reason is None]
        cuts["texts"] = [*cuts.get("texts", []), *(clip.text for clip in clips)]
        left_out = (piece for piece in pieces if piece.reason)
        cuts["left_out"] = sorted(left_out, key=lambda piece: piece.line)
        self.corpus.add_spans(name, path, cuts, [clip.span for clip in clips if clip.span])

    def _write_clips(self, name: str, path: Path, cuts: Cuts) -> None:
        remaining = range(cuts["done"], len(cuts["spans"]))
        if not remaining:
            return
        listed_ids = self.corpus.listed_ids()
        for index in progress(remaining, len(remaining), f"Cutting {path.name}"):
            if clip_id(name, index) not in listed_ids:
                audio, rate = mono_span(path, cuts["spans"][index])
                self.corpus.add_clip(clip_id(name, index), audio, rate, cuts["texts"][index])
        cuts["done"] = remaining.stop
        self.corpus.save_ledger()
        logger.info(f"Cut {counted(len(remaining), 'clip')} from {path}.")

    def _without_clips(self, script: Path, recordings: Mapping[str, Path]) -> list[str]:
        if any(self.corpus.recordings[name]["spans"] for name in recordings):
            return []
        return [
            f"No sentence of {script} was found in {some_of(map(str, recordings.values()))}. Check "
            f"that this text is what is read there, and that its language is "
            f"'{self._front_end.language}'; --set text.language=de names another."
        ]


def _by_script(recordings: Mapping[str, Path], script: Path) -> dict[Path, dict[str, Path]]:
    """The recordings of each text. In a folder, a text has the name of its recording."""
    if not script.is_dir():
        return {script: dict(recordings)}
    texts = defaultdict(list)
    for folder, names in walk(script):
        for text in (folder / name for name in names if name.lower().endswith(_SCRIPT_SUFFIXES)):
            texts[folded(text.stem)].append(text)
    by_script: dict[Path, dict[str, Path]] = defaultdict(dict)
    for name, path in recordings.items():
        found = texts[folded(path.stem)]
        if len(found) > 1:
            found = [text for text in found if text.parent.name == path.parent.name] or found
        if len(found) != 1:
            raise UserError(
                f"{script} must hold one {path.stem}.txt for {path}, and has "
                f"{some_of(map(str, found)) or 'none'}. Or give --script one text for all."
            )
        by_script[found[0]][name] = path
    return by_script


def _rejection(piece: Piece, recording: Path, script: Path) -> Rejection:
    assert piece.reason is not None
    if piece.span is None:
        return Rejection(piece.text, script, piece.line, piece.reason)
    start, end = piece.span
    minutes, seconds = divmod(int(start), 60)
    place = f"{recording.name} at {minutes}:{seconds:02}"
    row = Row(place, recording.absolute(), piece.text, script, piece.line, span=(start, end))
    return row.rejected(piece.reason)

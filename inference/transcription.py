"""Cuts long recordings at their pauses, and has a recogniser write each clip's transcript."""

from pathlib import Path

from data.audio.cutting import clip_spans, speech_probabilities
from data.cut_corpus import CutCorpus, Cuts, clip_id, mono_span
from data.rows import Bounds, UnusableClipError
from inference.recognition import Recogniser
from utils.console import logger, progress
from utils.errors import UserError, counted, some_of

_CLIPS_TO_TELL_LANGUAGE = 3
CLIPS_AT_ONCE = 8  # a batch reads the weights once, and that is most of the cost of decoding


class Transcription:
    """Adds to the corpus in `out`. With `check_language`, speech in another language is refused."""

    def __init__(self, out: Path, recogniser: Recogniser, check_language: bool) -> None:
        self.corpus = CutCorpus(out)
        self._recogniser = recogniser
        self._check_language = check_language
        self._unfinished: list[str] = []  # the clips in which the recogniser came to no end

    def add(self, source: Path) -> list[str]:
        """Transcribes a recording, or all those in a folder. Returns what could not be done."""
        faults = []
        self._unfinished.clear()
        for name, path in self.corpus.find_recordings(source).items():
            try:
                self._add_recording(name, path)
            except UnusableClipError as error:
                faults.append(str(error))
        if self._unfinished:
            faults.append(
                f"{self._recogniser.name} never came to an end in {some_of(self._unfinished)}. "
                f"Write their text into {self.corpus.list}, or delete their lines."
            )
        return faults

    def _add_recording(self, name: str, path: Path) -> None:
        cuts = self.corpus.cuts_of(name, path)
        if name not in self.corpus.recordings:
            self.corpus.add_spans(name, path, cuts, clip_spans(speech_probabilities(path)))
        spans, done = cuts["spans"], cuts["done"]
        if not spans:
            logger.warning(f"No speech was found in {path}.")
        elif done == len(spans):
            logger.info(f"{path} is transcribed already; its lines stay as they are.")
        else:
            self._refuse_other_language(path, spans)
            listed_ids = self.corpus.listed_ids()
            remaining = range(done, len(spans))
            for index in progress(remaining, len(remaining), f"Transcribing {name}"):
                if index == cuts["done"]:  # otherwise an earlier clip's batch included it
                    self._add_next_clips(name, path, cuts, listed_ids)
            logger.info(f"Cut {path} into {counted(len(spans), 'clip')}.")

    def _add_next_clips(self, name: str, path: Path, cuts: Cuts, listed_ids: set[str]) -> None:
        """Transcribes a recording's next few clips, except those that are listed already."""
        start = cuts["done"]
        spans = cuts["spans"][start : start + CLIPS_AT_ONCE]
        clips = {}
        for index, span in enumerate(spans, start):
            if clip_id(name, index) not in listed_ids:
                clips[clip_id(name, index)] = mono_span(path, span)
        texts = self._recogniser.transcribe(list(clips.values())) if clips else []
        for (new_id, (audio, rate)), text in zip(clips.items(), texts, strict=True):
            if text is None:
                self._unfinished.append(new_id)
            self.corpus.add_clip(new_id, audio, rate, text or "")
        cuts["done"] = start + len(spans)
        self.corpus.save_ledger()

    def _refuse_other_language(self, path: Path, spans: list[Bounds]) -> None:
        """Whisper would translate another language, and the transcripts would look right."""
        if not self._check_language:
            return
        longest = sorted(spans, key=lambda span: span[0] - span[1])[:_CLIPS_TO_TELL_LANGUAGE]
        heard = self._recogniser.other_language([mono_span(path, span) for span in sorted(longest)])
        if heard:
            raise UserError(
                f"{path} sounds like '{heard}', not '{self._recogniser.language}'. "
                f"Name its language, as in --set text.language={heard}"
            )

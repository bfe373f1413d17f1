"""The sentences that are scored: those of a corpus's clips, or the lines of a text file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from data.clips import Clip
from data.layouts.audio_files import AudioFiles
from data.layouts.cells import find_separator, sample_of
from data.layouts.cues import is_label_file
from data.layouts.fields import clean, numbered_lines
from data.quality.language_checks import unset_language_fault
from data.text.front_ends import FrontEnd
from data.text.script_sentences import MAX_SCRIPT_BYTES
from utils.errors import UserError
from utils.settings import CorpusSettings

MAX_SENTENCE_CHARACTERS = 2000
_COLUMN_SEPARATOR = re.compile(r"\S\s*[|\t]\s*\S")


class Sentence(NamedTuple):
    id: str
    text: str
    language: str
    speaker: str = ""
    style: str | None = None
    recording: Clip | None = None

    @property
    def clip(self) -> Clip:
        """For the scores that are only chosen where there are recordings."""
        assert self.recording is not None
        return self.recording


def sentences_of(clips: Sequence[Clip]) -> list[Sentence]:
    return [
        Sentence(
            clip.row.id, clip.row.spoken, clip.language, clip.row.speaker, clip.row.style, clip
        )
        for clip in clips
    ]


def is_text_file(path: Path, config: CorpusSettings) -> bool:
    """Whether a file holds only sentences, unlike a list of clips or a recording's labels."""
    if (
        not path.is_file()
        or path.suffix.lower() not in (".txt", ".text", "")
        or is_label_file(path)
    ):
        return False
    if path.name == "text" and path.with_name("wav.scp").exists():  # Kaldi's
        return False
    lines = list(numbered_lines(path, config.dataset_params))
    # A list whose audio is missing must fail as a list, and not have its file names read aloud.
    has_columns = 2 * sum(bool(_COLUMN_SEPARATOR.search(line)) for _, line in lines) > len(lines)
    return not has_columns and not find_separator(lines, AudioFiles(path.parent).has, share=1 / 2)


def read_text_file(path: Path, config: CorpusSettings) -> list[Sentence]:
    """A sentence for each line that is not blank. The ids are synthesize.py's names for them."""
    if path.stat().st_size > MAX_SCRIPT_BYTES:
        raise UserError(f"{path} is over {MAX_SCRIPT_BYTES:,} bytes. Score a part of it.")
    front_end = FrontEnd(config.text)
    sentences = []
    for count, (number, line) in enumerate(numbered_lines(path, config.dataset_params), start=1):
        text = clean(line)
        if len(text) > MAX_SENTENCE_CHARACTERS:
            raise UserError(
                f"{path}, line {number} has over {MAX_SENTENCE_CHARACTERS:,} characters. "
                "Put each sentence on a line of its own."
            )
        if not any(map(str.isalnum, text)):
            raise UserError(f"{path}, line {number} has nothing to pronounce. Delete it.")
        sentences.append(Sentence(f"{count:04}", text, front_end.language_for(text, None)))
    if not sentences:
        raise UserError(f"{path} holds no text. Write a sentence on each line.")
    texts = [sentence.text for sentence in sample_of(sentences)]
    if fault := unset_language_fault(texts, path, config.text):
        raise UserError(fault)
    return sentences

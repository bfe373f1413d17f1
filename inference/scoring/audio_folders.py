"""Another system's readings, as a folder of audio files that are named as the sentences are."""

from collections.abc import Sequence
from pathlib import Path

from data.audio.conversion import downmix
from data.audio.decoding import read_recording
from data.layouts.audio_files import AudioFiles, is_audio, walk
from data.rows import UnusableClipError
from inference.formats.hub import is_model_file
from inference.scoring.readings import Reader, Reading
from inference.scoring.sentences import Sentence
from utils.errors import UserError, counted, some_of
from utils.model_folder import CARD
from utils.outputs import safe_stem

_MAX_SECONDS = 600


def is_audio_folder(folder: Path) -> bool:
    """Whether a folder holds audio and no model. A published model may come with samples."""
    if not folder.is_dir() or (folder / CARD).exists() or (folder / "model" / CARD).exists():
        return False
    if any(is_model_file(path.name) for path in folder.iterdir() if path.is_file()):
        return False
    return any(any(map(is_audio, names)) for _, names in walk(folder))


def folder_reader(folder: Path, sentences: Sequence[Sentence]) -> Reader:
    """Refuses a folder that lacks a sentence, since a system must not be spared its failures."""
    files = AudioFiles(folder)
    found = {}
    for sentence in sentences:
        name = sentence.id if files.has(sentence.id) else safe_stem(sentence.id)
        if files.has(name):
            try:
                found[sentence.id] = files.find(name, sentence.speaker)
            except UnusableClipError as error:
                raise UserError(f"{folder}: {str(error).partition(';')[0]}. Keep one.") from None
    if missing := [sentence.id for sentence in sentences if sentence.id not in found]:
        raise UserError(
            f"{folder} has no audio for {len(missing):,} of {counted(len(sentences), 'sentence')}: "
            f"{some_of(missing)}. Name each file as its sentence is, as in {missing[0]}.wav, or "
            "give a CORPUS of only the sentences that it has."
        )

    def read(sentence: Sentence, _seed: int) -> Reading:
        try:
            samples, sample_rate = read_recording(found[sentence.id], _MAX_SECONDS)
        except UnusableClipError as error:
            raise UserError(f"{found[sentence.id]} cannot be scored: {error}.") from None
        return Reading(downmix(samples), sample_rate)

    for sentence in sentences:  # so that a damaged file shows before the slow work
        read(sentence, 0)
    return read

"""The systems whose turn it is to be scored, each with a reader that remembers its readings."""

import platform
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from data.cache import Features, digest
from data.clips import Clip
from data.text import espeak
from inference.any_voice import KINDS_THAT_SPEAK, KINDS_WITH_VOCODER, build_voice
from inference.loadable import KIND_NAMES
from inference.schedule_search import search_schedule
from inference.scoring.lineup import Lineup
from inference.scoring.memo import Memo
from inference.scoring.readings import Reader, Reading, speaker_for, vocoder_reader, voice_reader
from inference.scoring.sentences import Sentence
from inference.vocoder import GRIFFIN_LIM, Vocoder
from models.vocoders.wavegrad import WaveGrad
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.model_folder import BESIDE_A_LANGUAGE_MODEL
from utils.pretrained import Pretrained
from utils.run.record.code import package_files, running_code
from utils.versions import versions_with

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Candidate(NamedTuple):
    name: str
    read: Reader
    settings: Mapping[str, Any] = {}  # how it speaks
    step: int | None = None
    source: str | None = None  # the model's file or folder
    weights: str | None = None  # their digest


class Speaking(NamedTuple):
    """How every voice is asked to speak."""

    speaker: str | None = None
    controls: Mapping[str, Any] = {}


def check_voices(lineup: Lineup, sentences: Sequence[Sentence], speaking: Speaking) -> None:
    """Stops before the work if a model does not load, or lacks a speaker or a control."""
    speakers = [name for outline in lineup.outlines.values() for name in outline.card.speakers]
    if speakers and speaking.speaker not in (None, *speakers):
        raise UserError(
            f"There is no speaker '{speaking.speaker}'. The models have: {some_of(speakers, 30)}."
        )
    for name, outline in lineup.outlines.items():
        if outline.card.kind not in KINDS_THAT_SPEAK:
            raise UserError(f"{name} is {KIND_NAMES[outline.card.kind]}, and reads no text aloud.")
        voice = build_voice(lineup.read(name), lineup.vocoder)
        if foreign := sorted(speaking.controls.keys() - voice.controls):
            raise UserError(f"{name} has no --{foreign[0].replace('_', '-')}. Leave that out.")
        if speaking.controls.get("style") not in (None, *voice.card.styles):
            raise UserError(f"{name} lacks that --style. It has: {some_of(voice.card.styles)}.")
        try:
            for sentence in sentences:
                speaker_for(voice, sentence, speaking.speaker)
        except UserError as error:
            raise UserError(f"{name}: {error.message} --speaker chooses who reads.") from None


def voice_candidates(
    lineup: Lineup, name: str, speaking: Speaking, memo: Memo
) -> Iterator[Candidate]:
    """One for the argument `name`, or one for each of its saves."""
    build = partial(build_voice, vocoder=lineup.vocoder, device=DEVICE)
    for turn in lineup.turns_of(name, build):
        card = turn.stored.card
        settings = {"speaker": speaking.speaker if len(card.speakers) > 1 else None}
        usual = card.sampling or card.synthesis
        settings |= usual.model_dump(include=set(turn.model.controls)) | dict(speaking.controls)
        identity = [_identity_of(turn.stored), settings.copy()]
        if card.kind in KINDS_WITH_VOCODER and turn.model.vocoder:
            settings["vocoder"] = GRIFFIN_LIM
            if isinstance(lineup.vocoder, Pretrained):
                settings["vocoder"] = lineup.vocoder.source
                identity.append(_identity_of(lineup.vocoder))
        reader = _remembering(voice_reader(turn.model, *speaking), identity, memo)
        yield _candidate(turn.name, reader, settings, turn.stored)


def check_vocoders(lineup: Lineup, schedule_steps: int | None) -> None:
    """Stops before the work if a model does not load, or has no schedule to search for."""
    for name in lineup.outlines:
        vocoder = Vocoder.from_stored(lineup.read(name))
        if schedule_steps and not isinstance(vocoder.model, WaveGrad):
            raise UserError(f"--search-schedule is for WaveGrad, and {name} is not one.")


class ScheduleSearch(NamedTuple):
    steps: int
    clips: Sequence[Clip]
    seed: int


def vocoder_candidates(
    lineup: Lineup, name: str, sample_rate: int, search: ScheduleSearch | None, memo: Memo
) -> Iterator[Candidate]:
    """With a `search`, each WaveGrad also stands with the schedule that suits its clips."""
    for turn in lineup.turns_of(name, partial(Vocoder.from_stored, device=DEVICE)):
        vocoder = turn.model
        identity = _identity_of(turn.stored)
        copy = vocoder_reader(vocoder, sample_rate)
        yield _candidate(turn.name, _remembering(copy, identity, memo), {}, turn.stored)
        if search:
            schedule = search_schedule(
                vocoder, search.clips, sample_rate, search.steps, search.seed
            )
            vocoder.wavegrad.schedule = schedule
            logger.info(f"Found for {turn.name}: --schedule {','.join(map(str, schedule))}")
            title = f"{turn.name}, {counted(len(schedule), 'step')}"
            reader = _remembering(copy, [identity, schedule], memo)
            yield _candidate(title, reader, {"schedule": schedule}, turn.stored)


def griffin_lim_candidate(lineup: Lineup, memo: Memo) -> Candidate:
    audio = next(iter(lineup.outlines.values())).card.audio
    copy = vocoder_reader(Vocoder.griffin_lim(audio, DEVICE), audio.sample_rate)
    return Candidate("Griffin-Lim", _remembering(copy, [GRIFFIN_LIM, audio.model_dump()], memo))


def _candidate(
    name: str, reader: Reader, settings: Mapping[str, Any], stored: Pretrained
) -> Candidate:
    return Candidate(name, reader, settings, stored.step, stored.source, stored.digest)


def _identity_of(stored: Pretrained) -> object:
    """All of a stored model that decides what it says."""
    files = (Path(stored.source, name) for name in BESIDE_A_LANGUAGE_MODEL)
    beside = [zlib.crc32(file.read_bytes()) for file in files if file.is_file()]
    edits = running_code(stored.edit_script) if stored.edit_script else None
    return stored.digest, stored.card.as_json(), beside, edits


@cache
def _machinery() -> object:
    """All that decides a reading, or the time that it takes, beside the model and the sentence."""
    hardware = platform.node(), DEVICE, torch.get_num_threads()
    return digest(package_files()), versions_with(espeak.version()), hardware


def _remembering(reader: Reader, identity: object, memo: Memo) -> Reader:
    identity_digest = digest(identity)
    is_warm = False

    def computed(sentence: Sentence, seed: int) -> Features:
        nonlocal is_warm
        if not is_warm:  # a first call is slow, and is not timed
            reader(sentence, seed)
            is_warm = True
        reading = reader(sentence, seed)
        facts = {
            "sample_rate": reading.sample_rate,
            "seconds_taken": reading.seconds_taken,
            "failure": reading.failure,
        }
        return Features(facts, {"audio": reading.audio})

    def read(sentence: Sentence, seed: int) -> Reading:
        def key() -> object:
            recording = sentence.recording and sentence.recording.sound.facts
            said = sentence.text, sentence.language, sentence.speaker, sentence.style
            return _machinery(), identity_digest, said, recording, seed

        # A failure may pass, as when a BERT could not be fetched.
        facts, arrays = memo.recall(
            key, partial(computed, sentence, seed), keeps=lambda made: not made.facts["failure"]
        )
        return Reading(arrays["audio"], **facts)

    return read

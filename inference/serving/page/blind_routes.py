"""The routes of a blind comparison. Only the server knows which voice a trial plays first."""

import base64
import random
import secrets
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from data.audio.conversion import to_pcm16
from data.editing.locks import lock_of
from data.editing.prompts import shipped_sentences
from data.text.hard_sentences import hard_sentences
from data.text.languages import language_family
from inference.listening.preferences import (
    Choice,
    Contender,
    Side,
    choices_between,
    identity_of,
    preference_for,
)
from inference.serving.bodies import read_json_body
from inference.serving.catalogue import ServedVoice
from inference.serving.errors import ApiError
from inference.serving.page.responses import wav_bytes
from inference.serving.page.voices import VoiceName, Voices
from inference.serving.worker import Worker
from utils.errors import UserError
from utils.journals import add_to_journal

_MAX_OPEN_TRIALS = 1000
_MAX_CHARACTERS = 400  # of a sentence; a listener cannot keep a longer one in mind
_SHIPPED_CHARACTERS = range(25, 121)


class _Pair(BaseModel):
    voices: tuple[VoiceName, VoiceName]
    sentences: list[str] = []  # the listener's own


class _Answer(BaseModel):
    trial: str
    preferred: Side


class _Trial(NamedTuple):
    text: str
    first: Contender
    second: Contender


def blind_routes(voices: Voices, worker: Worker, choices_file: Path) -> APIRouter:
    router = APIRouter(prefix="/api/blind")
    open_trials: dict[str, _Trial] = {}
    heard: dict[str, Contender] = {}  # by their names in requests, for saves that are pruned since
    remembered_identity = lru_cache(2)(identity_of)  # which reads all of a voice's weights

    def contenders(pair: _Pair) -> dict[Contender, ServedVoice]:
        found = {}
        for name in pair.voices:
            served = voices.find(name)
            title = served.name if name.step is None else f"{served.name}, step {name.step}"
            identity = remembered_identity(served.voice, served.speaker)
            contender = Contender(name=title, identity=identity)
            found[contender] = served
            heard[name.model_dump_json()] = contender
        _refuse_twins(found)
        return found

    def new_trial(pair: _Pair) -> tuple[_Trial, list[bytes]]:
        if long := [text for text in pair.sentences if len(text) > _MAX_CHARACTERS]:
            raise UserError(
                f"{long[0][:40]!r} begins a line of over {_MAX_CHARACTERS} characters. Divide it."
            )
        served = contenders(pair)
        first, second = random.SystemRandom().sample(list(served), 2)
        sentences = pair.sentences or _shipped_sentences(served[first].voice.language(None))
        text = _least_heard(sentences, choices_between(choices_file, first, second))
        return _Trial(text, first, second), [
            _spoken(text, served[side]) for side in (first, second)
        ]

    @router.post("/trial")
    async def trial(request: Request) -> dict[str, Any]:
        """Both readings come at once, or the time that each takes would give its voice away."""
        pair = await read_json_body(request, _Pair)
        made, readings = await worker.answer(lambda: new_trial(pair))
        token = secrets.token_hex(8)
        open_trials[token] = made
        if len(open_trials) > _MAX_OPEN_TRIALS:
            del open_trials[next(iter(open_trials))]
        audio = [base64.b64encode(reading).decode() for reading in readings]
        return {"trial": token, "text": made.text, "audio": audio}

    @router.post("/choice")
    async def choice(request: Request) -> dict[str, Any]:
        answer = await read_json_body(request, _Answer)
        answered = open_trials.pop(answer.trial, None)
        if answered is None:
            raise ApiError(409, "This pair was answered already, or the server was restarted.")
        try:
            entry = Choice(**answered._asdict(), preferred=answer.preferred)
            await run_in_threadpool(_store, choices_file, entry)
        except Exception:
            open_trials[answer.trial] = answered  # so that the listener can try again
            raise
        return {}

    @router.post("/result")
    async def result(request: Request) -> dict[str, Any]:
        pair = await read_json_body(request, _Pair)
        names = [name.model_dump_json() for name in pair.voices]
        if not heard.keys() >= set(names):
            await worker.answer(lambda: contenders(pair))
        one, other = (heard[name] for name in names)
        _refuse_twins([one, other])
        choices = await run_in_threadpool(choices_between, choices_file, one, other)
        preference = preference_for(one, choices)
        return preference._asdict() | {
            "names": [one.name, other.name],
            "is_clear": preference.is_clear,
            "file": str(choices_file),
        }

    return router


def _refuse_twins(contenders: Iterable[Contender]) -> None:
    if len({contender.identity for contender in contenders}) < 2:
        raise UserError("Those are the same voice. Choose two that differ.")


def _store(choices_file: Path, choice: Choice) -> None:
    with lock_of(choices_file):
        add_to_journal(choices_file, choice)


def _shipped_sentences(language: str) -> list[str]:
    """English has other sentences than its prompts, which the quick voice trains on."""
    if language_family(language) == "en":
        return [text for text in hard_sentences() if len(text) in _SHIPPED_CHARACTERS]
    if sentences := shipped_sentences(language).sentences:
        return sentences
    raise UserError(f"No sentences are shipped for '{language}'. Type your own, one on each line.")


def _least_heard(sentences: list[str], earlier: list[Choice]) -> str:
    """No sentence comes again before all have come, since its choices would not be independent."""
    heard = Counter(choice.text for choice in earlier)
    shuffled = random.SystemRandom().sample(sentences, len(sentences))
    return min(shuffled, key=heard.__getitem__)


def _spoken(text: str, served: ServedVoice) -> bytes:
    audio = served.voice.speak(text, served.speaker)
    return wav_bytes(to_pcm16(audio.nan_to_num().numpy()), served.voice.sample_rate)

"""The routes through which the page gets prompts and stores takes."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from data.audio.conversion import downmix, to_pcm16
from data.audio.decoding import read_span
from data.editing.prompts import MAX_PROMPT_CHARACTERS
from data.editing.recording import SECONDS_NEEDED, Recording
from data.editing.survey import MAX_SHOWN_SECONDS
from data.editing.takes import Take
from data.quality.takes import NoSpeechError
from data.rows import UnusableClipError
from data.text.script_sentences import MAX_SCRIPT_BYTES
from inference.serving.bodies import read_body, read_json_body
from inference.serving.errors import ApiError
from inference.serving.page.responses import wav_bytes, wav_response
from utils.errors import UserError

_SECONDS_TO_SEND = 120  # a take is megabytes, and a phone's network may be slow
_SAMPLE = np.dtype("<f4")


class _OwnText(BaseModel):
    text: Annotated[str, Field(max_length=MAX_SCRIPT_BYTES // 4)]  # which fits in any script


def record_routes(recording: Recording) -> APIRouter:
    router = APIRouter(prefix="/api/recording")
    max_seconds = min(recording.config.dataset_params.max_seconds, MAX_SHOWN_SECONDS)

    @router.get("")
    def state() -> dict[str, Any]:
        takes = recording.saved_takes()
        prompts = recording.prompts()
        texts = set(prompts.sentences)
        return {
            "seconds": sum(take.seconds for take in takes),
            "takes": {take.text: _described(take) for take in takes if take.text in texts},
            "prompts": prompts.sentences,
            "credit": prompts.credit,
            "language": recording.language,
            "seconds_needed": SECONDS_NEEDED,
            "max_take_seconds": max_seconds,
        }

    @router.post("/text")
    async def use_text(request: Request) -> dict[str, Any]:
        body = await read_json_body(request, _OwnText, MAX_SCRIPT_BYTES, _SECONDS_TO_SEND)
        await run_in_threadpool(recording.use_text, body.text)
        return await run_in_threadpool(state)

    @router.post("/takes")
    async def add_take(
        request: Request,
        text: Annotated[str, Query(max_length=MAX_PROMPT_CHARACTERS, pattern=r"\w")],
        sample_rate: Annotated[int, Query(ge=8000, le=384_000)],
    ) -> dict[str, Any]:
        """The body is the microphone's samples as they came, in 32-bit floats."""
        limit = round(max_seconds * sample_rate) * _SAMPLE.itemsize
        body = await read_body(request, limit, _SECONDS_TO_SEND)
        if len(body) % _SAMPLE.itemsize:
            raise ApiError(400, "The body must be whole 32-bit floats.")
        audio = np.frombuffer(body, _SAMPLE)
        try:
            take, faults = await run_in_threadpool(recording.takes.add, text, audio, sample_rate)
        except NoSpeechError as error:
            raise ApiError(422, error.message, code="no_speech") from None
        return _described(take) | {"faults": [fault._asdict() for fault in faults]}

    @router.get("/audio")
    def take_audio(name: str) -> Response:
        try:
            audio = recording.takes.audio_of(name)
            samples, sample_rate = read_span(audio, None, MAX_SHOWN_SECONDS)
        except UnusableClipError as error:
            raise UserError(f"The take cannot be played: {error}. Redo it.") from None
        return wav_response(wav_bytes(to_pcm16(downmix(samples)), sample_rate))

    return router


def _described(take: Take) -> dict[str, Any]:
    return {"name": take.name, "seconds": take.seconds}

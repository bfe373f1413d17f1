"""The routes through which the page has a voice say the user's text."""

from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from inference.serving.bodies import read_json_body
from inference.serving.catalogue import ServedVoice
from inference.serving.page.voices import VoiceName, Voices
from inference.serving.speech_requests import MAX_CHARACTERS, MAX_SPEED, MIN_SPEED, SpeechRequest
from inference.serving.speech_responses import SpeechResponse
from inference.serving.worker import Worker

_Word = Annotated[str, Field(min_length=1, max_length=200)]


class _Utterance(BaseModel):
    voice: VoiceName
    text: Annotated[str, Field(min_length=1, max_length=MAX_CHARACTERS)]
    language: str | None = None
    style: str | None = None
    speed: Annotated[float, Field(ge=MIN_SPEED, le=MAX_SPEED)] = 1.0
    pronunciations: dict[_Word, _Word] = {}


def speak_routes(voices: Voices, worker: Worker) -> APIRouter:
    router = APIRouter(prefix="/api")

    def voice_for(utterance: _Utterance) -> ServedVoice:
        """The pronunciations hold for this request alone."""
        served = voices.find(utterance.voice)
        if not utterance.pronunciations:
            return served
        voice = served.voice.with_dictionary(utterance.pronunciations)
        return served._replace(voice=voice, engine=served.engine.for_voice(voice))

    @router.get("/voices")
    def entries() -> list[dict[str, Any]]:
        return voices.entries()

    @router.post("/speech")
    async def speech(request: Request) -> Response:
        utterance = await read_json_body(request, _Utterance)
        served = await worker.answer(lambda: voice_for(utterance))
        speech_request = SpeechRequest(
            model=served.model_name,
            voice=served.name,
            input=utterance.text,
            response_format="wav",
            **utterance.model_dump(include={"language", "style", "speed"}),
        )
        return SpeechResponse(speech_request, served, worker, sends_whole=True)

    @router.post("/phonemes")
    async def phonemes(request: Request) -> dict[str, str]:
        utterance = await read_json_body(request, _Utterance)

        def phonemize() -> str:
            return voice_for(utterance).voice.phonemes(utterance.text, utterance.language)

        return {"phonemes": await worker.answer(phonemize)}

    return router

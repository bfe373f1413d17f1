"""The server's routes."""

from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from inference.serving.access import AccessControl
from inference.serving.catalogue import Catalogue
from inference.serving.errors import ApiError
from inference.serving.speech_requests import read_speech_request
from inference.serving.speech_responses import SpeechResponse
from inference.serving.worker import Worker

_ROUTES = "POST /v1/audio/speech, GET /v1/models and GET /v1/audio/voices"


def build_app(catalogue: Catalogue, worker: Worker, key: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)  # whose pages would load scripts from the web
    app.add_middleware(AccessControl, key=key)
    for kind in (ApiError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _error_response)

    @app.post("/v1/audio/speech")
    async def speech(request: Request) -> Response:
        speech_request = await read_speech_request(request)
        served = catalogue.find(speech_request.model, speech_request.voice_name)
        return SpeechResponse(speech_request, served, worker)

    @app.get("/v1/audio/voices")
    async def voices() -> dict[str, Any]:
        return {"object": "list", "data": catalogue.voice_entries()}

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": catalogue.model_entries()}

    @app.get("/v1/models/{name}")
    async def model(name: str) -> dict[str, Any]:
        return catalogue.model_entry(name)

    return app


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return error.response()
    if isinstance(error, HTTPException):
        message = f"{error.detail}. This server answers {_ROUTES}."
        return ApiError(error.status_code, message, headers=error.headers).response()
    if isinstance(error, ClientDisconnect):
        return ApiError(400, "The request was broken off.").response()
    return ApiError(500, "The server failed. Its output has the cause.").response()

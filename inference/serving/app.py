"""The server's routes."""

import json
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from inference.serving.access import AccessControl
from inference.serving.bodies import read_json_body
from inference.serving.catalogue import Catalogue
from inference.serving.errors import ApiError
from inference.serving.page.site import PAGE_FILES
from inference.serving.speech_requests import SpeechRequest
from inference.serving.speech_responses import SpeechResponse
from inference.serving.worker import Worker
from utils.errors import UserError, lack_of_room

_ROUTES = "POST /v1/audio/speech, GET /v1/models and GET /v1/audio/voices"
_FAILURES = (
    *(ApiError, UserError, OSError, RequestValidationError, HTTPException, ClientDisconnect),
    Exception,
)


class _AsciiJson(JSONResponse):
    """Unlike UTF-8, it can hold the name of a file that is in a legacy encoding."""

    def render(self, content: object) -> bytes:
        return json.dumps(content, allow_nan=False).encode()


def build_app(catalogue: Catalogue, worker: Worker, key: str | None, page: APIRouter) -> FastAPI:
    # OpenAPI's pages would load scripts from the web.
    app = FastAPI(openapi_url=None, default_response_class=_AsciiJson)
    app.add_middleware(AccessControl, key=key, public_paths=PAGE_FILES)
    for kind in _FAILURES:
        app.add_exception_handler(kind, _error_response)
    app.include_router(page)

    @app.post("/v1/audio/speech")
    async def speech(request: Request) -> Response:
        speech_request = await read_json_body(request, SpeechRequest)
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
    if isinstance(error, UserError | OSError):
        return _refusal_for(error).response()
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return ApiError(400, f"{fault['loc'][-1]}: {fault['msg']}.").response()
    if isinstance(error, HTTPException):
        message = f"{error.detail}. This server answers {_ROUTES}."
        return ApiError(error.status_code, message, headers=error.headers).response()
    if isinstance(error, ClientDisconnect):
        return ApiError(400, "The request was broken off.").response()
    return ApiError(500, "The server failed. Its output has the cause.").response()


def _refusal_for(error: UserError | OSError) -> ApiError:
    if isinstance(error, UserError):
        message = error.message
    else:
        message = f"Cannot use {error.filename or 'a file'}: {error.strerror or error}."
    if lack_of_room(error):
        return ApiError(507, f"{message} Make room on that disk, and try again.", code="disk_full")
    return ApiError(400, message)

"""The routes through which the page lists, plays and corrects clips. A key is never a path."""

import time
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from data.editing.corrections import Verdict
from data.editing.review import ConflictError, Review, ReviewedClip, Selection
from data.editing.takes import TakeFolder
from inference.serving.bodies import read_json_body
from inference.serving.errors import ApiError
from inference.serving.page.responses import wav_bytes, wav_response

_MAX_KEYS = 100
_SECONDS_TO_WAIT = 30  # for the first check, which a cached corpus passes sooner
_MAX_TEXT_CHARACTERS = 10_000


class _Undoing(BaseModel, allow_inf_nan=False):
    revision: int  # that the page has seen


class _Change(_Undoing):
    text: Annotated[str, Field(max_length=_MAX_TEXT_CHARACTERS)]
    trim: tuple[float, float] | None
    verdict: Verdict | None


def review_routes(review: Review, takes: TakeFolder) -> APIRouter:
    router = APIRouter(prefix="/api/review")

    def begin_first_check() -> None:
        """A tab that has outlasted a restart asks for clips before it asks for a check."""
        if review.surveyor.requests == 0 and not takes.is_unbegun:
            review.surveyor.request()

    def await_first_check() -> None:
        begin_first_check()
        deadline = time.monotonic() + _SECONDS_TO_WAIT
        while review.survey is None and review.surveyor.is_busy and time.monotonic() < deadline:
            time.sleep(0.05)
        if review.survey is None:
            message = "The server is still checking the corpus. Try again in a moment."
            raise ApiError(503, review.surveyor.error or message)

    checked = [Depends(await_first_check)]

    @router.get("")
    def state() -> dict[str, Any]:
        begin_first_check()
        surveyor = review.surveyor
        is_checking = surveyor.is_busy  # first, so that the survey is the newest if it is not
        survey = review.survey
        totals = review.totals()
        return {
            "is_empty": takes.is_unbegun,
            "is_checking": is_checking,
            "is_ready": survey is not None,
            "progress": surveyor.progress,
            "error": surveyor.error or (survey.fault if survey else None),
            "advice": survey.advice if survey else [],
            "counts": totals.clips,
            "seconds": totals.seconds,
        }

    @router.post("/check")
    def check() -> dict[str, Any]:
        if not takes.is_unbegun:
            review.surveyor.request()
        return state()

    @router.get("/order", dependencies=checked)
    def order(show: Selection = "all", search: str = "") -> list[str]:
        return review.worst_first(show, search)

    @router.get("/clips", dependencies=checked)
    def clips(key: Annotated[list[str], Query(max_length=_MAX_KEYS)]) -> list[dict[str, Any]]:
        return list(map(_described, review.clips(key)))

    @router.get("/clips/{key}/audio", dependencies=checked)
    def audio(key: str) -> Response:
        return wav_response(wav_bytes(*review.audio(key)))

    @router.post("/clips/{key}", dependencies=checked)
    async def correct(key: str, request: Request) -> dict[str, Any]:
        change = await read_json_body(request, _Change)
        return await _changed(
            lambda: review.correct(key, change.revision, change.text, change.trim, change.verdict)
        )

    @router.post("/clips/{key}/undo", dependencies=checked)
    async def undo(key: str, request: Request) -> dict[str, Any]:
        undoing = await read_json_body(request, _Undoing)
        return await _changed(lambda: review.undo(key, undoing.revision))

    return router


async def _changed(change: Callable[[], ReviewedClip]) -> dict[str, Any]:
    try:
        return _described(await run_in_threadpool(change))
    except ConflictError as error:
        raise ApiError(409, error.message, code="conflict") from None


def _described(clip: ReviewedClip) -> dict[str, Any]:
    finding = clip.finding
    return {
        "key": finding.key,
        "name": finding.name,
        "speaker": finding.speaker,
        "place": finding.place,
        "is_editable": finding.listed is not None,
        "reasons": finding.reasons,
        "status": clip.status,
        "is_checked": clip.is_checked,
        "text": clip.text,
        "trim": clip.trim,
        "verdict": clip.verdict,
        "revision": clip.history.revision,
        "changes": len(clip.history.corrections),
    }

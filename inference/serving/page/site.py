"""The page's own files, and the routes of each job that the command line has made possible."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from data.editing.recording import Recording
from data.editing.review import Review
from inference.serving.page.blind_routes import blind_routes
from inference.serving.page.record_routes import record_routes
from inference.serving.page.review_routes import review_routes
from inference.serving.page.run_routes import run_routes
from inference.serving.page.speak_routes import speak_routes
from inference.serving.page.voices import Voices
from inference.serving.worker import Worker
from utils.errors import UserError
from utils.names import LIST_SUFFIXES, hub_address
from utils.settings import DEMO, CorpusSettings

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATIC = Path(__file__).with_name("static")
# By their addresses. They hold nothing of the user's, so they are served without a key.
PAGE_FILES = {"/": _STATIC / "index.html"} | {
    f"/static/{file.relative_to(_STATIC).as_posix()}": file
    for file in _STATIC.rglob("*")
    if file.suffix in _MEDIA_TYPES
}


class OpenCorpus(NamedTuple):
    path: Path  # as the user gave it
    recording: Recording
    review: Review
    training_command: str


def open_corpus(
    path: Path, config: CorpusSettings, script: Path | None, training_command: str
) -> OpenCorpus:
    """Writes nothing. A new corpus's folder is made for its first take."""
    if hub_address(path) or str(path) == DEMO:
        raise UserError(
            f"--corpus {path} has no folder of yours that could keep changes. Download it, and "
            "give that folder."
        )
    if path.suffix.lower() in LIST_SUFFIXES and not path.exists():
        raise UserError(f"--corpus {path} does not exist. To start a corpus, name a folder.")
    return OpenCorpus(path, Recording(path, config, script), Review(path, config), training_command)


def page_routes(
    voices: Voices, worker: Worker, corpus: OpenCorpus | None, choices_file: Path
) -> APIRouter:
    router = APIRouter()
    for address, file in PAGE_FILES.items():
        router.add_api_route(address, _sender_of(file))

    @router.get("/api/overview")
    def overview() -> dict[str, Any]:
        return {
            "corpus": corpus and str(corpus.path),
            "training_command": corpus and corpus.training_command,
            "runs": list(voices.runs),
            "first_view": _first_view(voices, corpus),
        }

    router.include_router(speak_routes(voices, worker))
    router.include_router(run_routes(voices, worker))
    router.include_router(blind_routes(voices, worker, choices_file))
    if corpus:
        router.include_router(record_routes(corpus.recording))
        router.include_router(review_routes(corpus.review, corpus.recording.takes))
    return router


def _first_view(voices: Voices, corpus: OpenCorpus | None) -> str:
    if corpus:
        return "#record" if corpus.recording.takes.is_recorded_here else "#review"
    return "#listen/training" if voices.runs and not voices.catalogue.voices else "#listen"


def _sender_of(file: Path) -> Callable[[], Awaitable[Response]]:
    content = file.read_bytes()

    async def send_file() -> Response:
        return Response(content, media_type=_MEDIA_TYPES[file.suffix])

    return send_file

"""Streams a request's speech, and stops making it when the client leaves."""

import asyncio
import base64
import io
import json
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from inference.serving.catalogue import ServedVoice
from inference.serving.errors import ApiError
from inference.serving.speech_requests import SpeechRequest
from inference.serving.worker import Worker
from inference.speaking.encoding import FORMATS, Encoder
from utils.console import logger
from utils.errors import UserError

SECONDS_TO_READ = 120  # after which a client that takes no audio loses its place

_PCM_RATE = 24_000  # OpenAI's; raw samples have no header that could tell another


class _Chunk(NamedTuple):
    content: bytes
    seconds_so_far: float  # of all the audio up to its end


class SpeechResponse(Response):
    def __init__(
        self, request: SpeechRequest, served: ServedVoice, worker: Worker, sends_whole: bool = False
    ) -> None:
        """Only audio that `sends_whole` has its length in its header."""
        super().__init__()
        # Many readers fail on a FLAC whose header lacks its length.
        self._sends_whole = sends_whole or request.response_format == "flac"
        self._request = request
        self._served = served
        self._worker = worker

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._worker.admitted():
            speaking = asyncio.create_task(self._send_speech(send))
            leaving = asyncio.create_task(_until_disconnected(receive))
            try:
                await asyncio.wait([speaking, leaving], return_when=asyncio.FIRST_COMPLETED)
                if speaking.done():
                    speaking.result()
            finally:
                speaking.cancel()
                leaving.cancel()

    async def _send_speech(self, send: Send) -> None:
        began = time.monotonic()
        chunks = self._chunks()
        next_chunk = partial(next, chunks, None)
        try:  # until the first audio is sent, a failure can still have its own status
            chunk = await self._worker.run(began, next_chunk)
        except UserError as error:
            raise ApiError(500, error.message, headers={"x-should-retry": "false"}) from None
        is_sse = self._request.stream_format == "sse"
        audio_type = FORMATS[self._request.response_format].media_type
        media_type = "text/event-stream" if is_sse else audio_type
        headers = [(b"content-type", media_type.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        try:
            while chunk is not None:
                if chunk.content:
                    body = _delta_event(chunk.content) if is_sse else chunk.content
                    message = {"type": "http.response.body", "body": body, "more_body": True}
                    await asyncio.wait_for(send(message), SECONDS_TO_READ)
                # A client that plays the audio as it comes will run out of it at this time.
                chunk = await self._worker.run(began + chunk.seconds_so_far, next_chunk)
        except (UserError, TimeoutError) as error:
            # The connection is then closed before the body's end, which tells the client.
            logger.warning(f"A response was broken off: {str(error) or 'its client read nothing.'}")
            return
        ending = _done_event(len(self._request.input)) if is_sse else b""
        await send({"type": "http.response.body", "body": ending})

    def _chunks(self) -> Iterator[_Chunk]:
        """Yields after every sentence, so that other requests get their turn."""
        narration = self._request.narration(self._served)
        format_name = self._request.response_format
        sample_rate = self._served.voice.sample_rate
        file = io.BytesIO() if self._sends_whole else _Outbox()
        encoded_rate = _PCM_RATE if format_name == "pcm" else None
        seconds = 0.0
        with Encoder(file, format_name, sample_rate, encoded_rate) as encoder:
            for audio in narration.sentence_audio(self._served.engine):
                encoder.write(audio.numpy())
                seconds += len(audio) / sample_rate
                yield _Chunk(file.take() if isinstance(file, _Outbox) else b"", seconds)
        yield _Chunk(file.getvalue(), seconds)


class _Outbox(io.BytesIO):
    """Encoded audio that waits to be sent. What was taken cannot be changed, so it cannot seek."""

    def seekable(self) -> bool:
        return False

    def take(self) -> bytes:
        content = self.getvalue()
        self.seek(0)
        self.truncate()
        return content


async def _until_disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _delta_event(audio: bytes) -> bytes:
    return _event({"type": "speech.audio.delta", "audio": base64.b64encode(audio).decode()})


def _done_event(characters: int) -> bytes:
    """A voice has no tokens to bill, so the usage counts the text's characters."""
    usage = {"input_tokens": characters, "output_tokens": 0, "total_tokens": characters}
    return _event({"type": "speech.audio.done", "usage": usage})


def _event(content: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(content)}\n\n".encode()

"""Reads a request's body, within limits on its size and on the time that it takes."""

import asyncio
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError

from inference.serving.errors import ApiError

MAX_BODY_BYTES = 2**17
SECONDS_TO_SEND = 10

Body = TypeVar("Body", bound=BaseModel)


async def read_body(request: Request, max_bytes: int, seconds: float) -> bytes:
    too_large = ApiError(413, f"The body is over {max_bytes:,} bytes. Divide it.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except TimeoutError:
        raise ApiError(408, f"The body did not arrive within {seconds} s.") from None
    return bytes(body)


async def read_json_body(
    request: Request,
    schema: type[Body],
    max_bytes: int = MAX_BODY_BYTES,
    seconds: float = SECONDS_TO_SEND,
) -> Body:
    try:
        return schema.model_validate_json(await read_body(request, max_bytes, seconds))
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        field = str(fault["loc"][0]) if fault["loc"] else None
        raise ApiError(
            400, f"{field or 'The body'}: {fault['msg']}.", field, fault["type"]
        ) from None

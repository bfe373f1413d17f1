"""Refusals, in the form that OpenAI's clients read."""

from collections.abc import Mapping

from fastapi.responses import JSONResponse


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """`param` names the request's field that is at fault."""
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})
        kind = {429: "rate_limit_error", 500: "server_error"}.get(status, "invalid_request_error")
        # A lone surrogate, which JSON allows in a request, could not be sent back.
        message = message.encode(errors="backslashreplace").decode()
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, self.headers)

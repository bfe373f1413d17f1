"""Decides who may use the server: whoever has its key, or else programs on this machine."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from inference.serving.errors import ApiError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AccessControl:
    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app = app
        self._key = key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal.response() if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> ApiError | None:
        if self._key is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(given.strip().encode("latin-1"), self._key.encode())
            if scheme.lower() == "bearer" and is_right:
                return None
            message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            return ApiError(401, message, None, "invalid_api_key", {"WWW-Authenticate": "Bearer"})
        # A web page can reach this machine too: openly, or under a name that it points here.
        host = headers.get("host", "")
        origin = headers.get("origin", f"http://{host}")
        if _names_this_machine(host) and origin == f"http://{host}":
            return None
        message = "Without a key, only programs that call this machine localhost are answered."
        return ApiError(403, f"{message} Start the server with --api-key.", None, "forbidden")


def _names_this_machine(host_and_port: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_and_port}").hostname or "")
    except ValueError:
        return False

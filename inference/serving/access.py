"""Decides who may use the server: whoever has its key, or else programs on this machine."""

import ipaddress
import secrets
from collections.abc import Container
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inference.serving.errors import ApiError

# They keep other pages from framing or embedding an answer, and ours from loading anything else.
_GUARDING_HEADERS = {
    "content-security-policy": "default-src 'self'; media-src blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AccessControl:
    def __init__(self, app: ASGIApp, key: str | None, public_paths: Container[str]) -> None:
        self._app = app
        self._key = key
        self._public_paths = public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_GUARDING_HEADERS)
            await send(message)

        is_private = scope["type"] == "http" and scope["path"] not in self._public_paths
        refusal = self._refusal(Headers(scope=scope)) if is_private else None
        await (refusal.response() if refusal else self._app)(scope, receive, send_guarded)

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
        # A browser names no origin for another page's <audio> or <script>, but it does say this.
        is_from_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if _names_this_machine(host) and origin == f"http://{host}" and not is_from_elsewhere:
            return None
        message = "Without a key, only programs that call this machine localhost are answered."
        return ApiError(403, f"{message} Start the server with --api-key.", None, "forbidden")


def _names_this_machine(host_and_port: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_and_port}").hostname or "")
    except ValueError:
        return False

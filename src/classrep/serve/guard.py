"""Who may ask what, and how much. Every check here runs before a request's body is read."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from classrep.errors import ClassrepError, worded

# The page, and what it needs before it can ask for the token. None of it tells anything of the model.
_PUBLIC = re.compile(r"/(|docs|health|openapi\.json|static/.*)")
# A read-only service answers only these and GET, so a new route is closed until it is listed.
_HARMLESS_POSTS = ("/v1/predict", "/v1/features", "/v1/look")
STALL_SECONDS = 30
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def edits_option() -> str:
    return worded(python="`edits=True`", command="--allow-edits")


@dataclass(frozen=True)
class Policy:
    """`edits` of None allows them only on loopback. `origins` are other addresses whose pages may call the service."""

    host: str = "127.0.0.1"
    token: str | None = None
    edits: bool | None = None
    max_body: int = 64_000_000
    max_pixels: int = 64_000_000
    max_queue: int = 32
    origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise ClassrepError("The token is empty, or has spaces or characters outside ASCII. Choose another.")
        object.__setattr__(self, "origins", tuple(map(_origin, self.origins)))
        for host in (self.host, *map(_without_port, self.origin_hosts)):
            if self.token is None and not is_loopback(host):
                way = worded(python="Give one as `token`", command="Set CLASSREP_TOKEN, or pass --token")
                raise ClassrepError(f"Other machines could reach {host!r}, so it needs a token. {way}.")

    @property
    def origin_hosts(self) -> list[str]:
        return [origin.partition("://")[2] for origin in self.origins]

    @property
    def may_edit(self) -> bool:
        return is_loopback(self.host) if self.edits is None else self.edits


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self.app, self.policy, self.queued = app, policy, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        received, more = 0, True

        async def receive_within_limit() -> Message:
            nonlocal received, more
            try:
                # Once the body is whole, this waits for the client to leave, which may take any time.
                message = await asyncio.wait_for(receive(), STALL_SECONDS if more else None)
            except TimeoutError:
                raise HTTPException(408, f"No more of the request came for {STALL_SECONDS} s.") from None
            more = message.get("more_body", False)
            if (received := received + len(message.get("body", b""))) > self.policy.max_body:
                raise self._too_large()
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        is_work = _route_path(scope).startswith("/v1/")
        if refusal := self._refusal(scope, Headers(scope=scope), is_work):
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(
                scope, receive, send_with_headers
            )
            return
        self.queued += is_work
        try:
            await self.app(scope, receive_within_limit, send_with_headers)
        finally:
            self.queued -= is_work

    def _refusal(self, scope: Scope, headers: Headers, is_work: bool) -> HTTPException | None:
        policy, host, path, method = self.policy, headers.get("host", ""), _route_path(scope), scope["method"]
        is_reading = method in ("GET", "HEAD")
        is_public = is_reading and _PUBLIC.fullmatch(path)
        # Another site can point its own name at loopback. It can't learn a token, so with one any name will do.
        if policy.token is None and not is_loopback(_without_port(host)):
            return HTTPException(403, "The Host header isn't localhost. To serve under another name, set a token.")
        origin = headers.get("origin")
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") or not self._has_own_origin(headers)
        # The page's own scripts always load, so that it can say why the rest is refused.
        if is_foreign and not is_public and origin not in policy.origins:
            return HTTPException(403, _other_site(origin, host))
        if policy.token is not None and not is_public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), policy.token.encode()):
                return HTTPException(
                    401, "Send the header Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
                )
        if not policy.may_edit and not (is_reading or (method == "POST" and path in _HARMLESS_POSTS)):
            return HTTPException(403, f"This service is read-only. Start it with {edits_option()} to change the model.")
        if int(headers.get("content-length", 0)) > policy.max_body:
            return self._too_large()
        if is_work and self.queued >= policy.max_queue:
            return HTTPException(429, "The service is busy. Try again shortly.", {"Retry-After": "1"})
        return None

    def _has_own_origin(self, headers: Headers) -> bool:
        """A proxy may drop the port from Host, as nginx's `$host` does.

        Then the browser's own word will do. So will the name alone, where a page on another port would lack the token.
        """
        if "origin" not in headers:
            return True
        origin, host = headers["origin"].partition("://")[2].lower(), headers.get("host", "").lower()
        may_lack_port = self.policy.token is not None or headers.get("sec-fetch-site") == "same-origin"
        return origin == host or (may_lack_port and _without_port(origin) == host)

    def _too_large(self) -> HTTPException:
        return HTTPException(
            413, f"The request is over the limit of {self.policy.max_body:,} bytes. Send less at once."
        )


def _origin(given: str) -> str:
    """Spell an origin as browsers send it."""
    match = re.fullmatch(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?/?", given.lower())
    if match is None:
        raise ClassrepError(
            f"{given!r} isn't an origin. Give a scheme, a host and any port, such as https://example.org:8443, "
            "with no path and no wildcard."
        )
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if (scheme, port) in (('http', ':80'), ('https', ':443')) else port}"


def _other_site(origin: str | None, host: str) -> str:
    if origin is None or "://" not in origin:
        return "Requests from other sites are refused."
    way = worded(python=f"`origins=[{origin!r}]`", command=f"--allow-origin {origin}")
    return (
        f"Requests from other sites are refused: this one came from a page at {origin}, and was addressed to {host}. "
        "A proxy causes that when it changes the name or the port. "
        f"If that page is yours, start the service with {way}."
    )


def _route_path(scope: Scope) -> str:
    """Give the path that routes are matched against: ASGI's own includes the prefix that the app is mounted under."""
    path: str = scope["path"]
    prefix = scope.get("root_path", "")
    return path[len(prefix) :] if path.startswith(f"{prefix}/") else path


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host)

"""Keep uploads in memory. Starlette would spool any over 1 MB to a temporary file; the guard bounds their size."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartParser


class _Parser(MultiPartParser):
    # To a SpooledTemporaryFile, 0 means never.
    spool_max_size = 0


class _Request(Request):
    async def form(self) -> FormData:  # type: ignore[override]
        if self.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return await _Parser(self.headers, self.stream()).parse()
        return await super().form()


class InMemoryRoute(APIRoute):
    """It changes nothing for the other routes of an application that mounts this one."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_in_memory(request: Request) -> Response:
            return await handle(_Request(request.scope, request.receive))

        return handle_in_memory

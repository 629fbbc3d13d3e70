"""Receive images and class names.

Uploads stay in memory. Starlette would spool any over 1 MB to a temporary file; the guard bounds their size.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import File, HTTPException, Request, Response, UploadFile
from fastapi.routing import APIRoute
from pydantic import AfterValidator, Field
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartParser

from classrep.images.decode import declared_pixels
from classrep.serve.guard import Policy
from classrep.sources.labels import class_name

MAX_IMAGES = 256
# Control characters, halves of a surrogate pair, and line breaks.
_UNSHOWABLE = ("Cc", "Cs", "Zl", "Zp")


def usable_name(label: str) -> str:
    """Any language's spaces and joiners may stand in a name, beside something that can be seen."""
    name = class_name(label)
    kinds = set(map(unicodedata.category, name))
    if name in (".", "..") or kinds.intersection(_UNSHOWABLE) or kinds <= {"Cf", "Zs"}:
        raise ValueError(f"{name!a} couldn't be shown, or named in a URL. Choose another label.")
    return name


def contents_of(uploads: list[UploadFile], policy: Policy) -> list[bytes]:
    if len(uploads) > MAX_IMAGES:
        raise HTTPException(413, f"There are {len(uploads)} images, over the limit of {MAX_IMAGES} a request.")
    contents = [upload.file.read() for upload in uploads]
    for upload, content in zip(uploads, contents, strict=True):
        if (pixels := declared_pixels(content)) > policy.max_pixels:
            raise HTTPException(
                413, f"{upload.filename} has {pixels:,} pixels, over the limit of {policy.max_pixels:,}. Shrink it."
            )
    return contents


Uploads = Annotated[list[UploadFile], File(description="Image files. They are not kept.")]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(usable_name)]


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

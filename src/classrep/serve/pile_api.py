"""The routes behind the labelling page. They name an image only by its content id, and take no path."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import IO, Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field

from classrep.errors import ImageError
from classrep.images.item import Item
from classrep.labelling import actions, offers, results
from classrep.labelling.desk import Desk, State
from classrep.labelling.sureness import Sureness
from classrep.serve import pictures
from classrep.serve.served import Served
from classrep.serve.uploads import InMemoryRoute, Name, Uploads, contents_of
from classrep.sources.labels import readable
from classrep.store import private

_ID = "^[0-9a-f]{16}$"
Id = Annotated[str, Field(pattern=_ID)]
SKIPPED_SHOWN = 200


class Ids(BaseModel):
    ids: Annotated[list[Id], Field(max_length=2000)]


class Offer(BaseModel):
    count: Annotated[int, Field(ge=1, le=24)]
    passed: list[Id] = []


class Assignment(BaseModel):
    ids: list[Id]
    labels: list[str] = []
    mode: actions.Mode = "set"


class Labelling(BaseModel):
    assignments: list[Assignment]
    new: list[Name] = []
    is_check: bool = False


class Class(BaseModel):
    name: str


class Renaming(Class):
    to: Name
    merge: bool = False


class Number(BaseModel):
    number: int


def pile_routes(served: Served) -> APIRouter:
    # They follow the page from one release to the next, so they are no part of the documented interface.
    router = APIRouter(prefix="/v1/pile", route_class=InMemoryRoute, include_in_schema=False)
    at_desk = Depends(served.desk)
    _add_views(router, served, at_desk)
    _add_edits(router, served, at_desk)
    _add_results(router, served, at_desk)
    return router


def _add_views(router: APIRouter, served: Served, at_desk: Any) -> None:
    @router.get("")
    def status(desk: Desk = at_desk) -> Response:
        return JSONResponse(_status(served, desk))

    @router.get("/images")
    def listing(
        show: offers.Kind = "all",
        label: str | None = None,
        text: str = "",
        like: Annotated[str | None, Query(pattern=_ID)] = None,
        desk: Desk = at_desk,
    ) -> Response:
        state = desk.current()
        example = None if like is None else state.pile.features[_row(state, like)]
        return JSONResponse(_ids(state, offers.listing(state, show, label=label, text=text, like=example)))

    @router.post("/like")
    def like_upload(images: Uploads, show: offers.Kind = "all", desk: Desk = at_desk) -> Response:
        """List the pile by likeness to an image that is not kept."""
        (result,) = served.store.latest.embedder.stream([Item(contents_of(images[:1], served.policy)[0])])
        if result.error is not None:
            raise HTTPException(422, f"That file can't be read: {result.error}.")
        state = desk.current()
        return JSONResponse(_ids(state, offers.listing(state, show, like=result.features)))

    @router.post("/details")
    def details(asked: Ids, desk: Desk = at_desk) -> Response:
        state = desk.current()
        rows = (state.pile.rows.get(each) for each in _numbers(asked.ids))
        return JSONResponse([_details(state, row) for row in rows if row is not None])

    @router.get("/images/{image}")
    def picture(image: Annotated[str, Path(pattern=_ID)], large: bool = False, desk: Desk = at_desk) -> Response:
        state, draw = desk.state, pictures.large_view if large else pictures.thumbnail
        first = state.pile.pictures[_row(state, image)][0]
        try:
            return Response(draw(first, state.pile.space.reading), media_type="image/jpeg")
        except ImageError:
            raise HTTPException(404, "That file has been moved or changed since it was read.") from None

    @router.post("/groups")
    def groups(asked: Offer, desk: Desk = at_desk) -> Response:
        state = desk.current()
        found = offers.groups(state, asked.count, _numbers(asked.passed))
        return JSONResponse([{"ids": _ids(state, each.rows), "fringe": _ids(state, each.fringe)} for each in found])

    @router.post("/questions")
    def questions(asked: Offer, desk: Desk = at_desk) -> Response:
        state = desk.current()
        found = offers.questions(state, asked.count, _numbers(asked.passed), np.random.default_rng())
        return JSONResponse([{"id": _ids(state, [row])[0], "is_check": is_check} for row, is_check in found])

    @router.get("/images/{image}/candidates")
    def candidates(image: Annotated[str, Path(pattern=_ID)], desk: Desk = at_desk) -> list[str]:
        state = desk.current()
        return offers.candidates(state, _row(state, image), served.store.latest)


def _add_edits(router: APIRouter, served: Served, at_desk: Any) -> None:
    def reported(desk: Desk, done: actions.Done) -> Response:
        return JSONResponse(asdict(done) | {"status": _status(served, desk)})

    @router.post("/uploads")
    def upload(images: Uploads, desk: Desk = at_desk) -> list[dict[str, str]]:
        names = (each.filename or "" for each in images)
        found = desk.upload(list(zip(names, contents_of(images, served.policy), strict=True)))
        return [{"error": each.error} if each.error else {"id": f"{each.id:016x}"} for each in found]

    @router.delete("/uploads")
    def delete_uploads(desk: Desk = at_desk) -> Response:
        desk.delete_uploads()
        pictures.thumbnail.cache_clear()
        return reported(desk, actions.Done("Deleted the uploaded images. The model keeps what it learnt from them."))

    @router.post("/label")
    def label(asked: Labelling, desk: Desk = at_desk) -> Response:
        assignments = [actions.Assignment(_numbers(each.ids), each.labels, each.mode) for each in asked.assignments]
        return reported(desk, actions.label(desk, assignments, new=asked.new, is_check=asked.is_check))

    @router.post("/rename")
    def rename(asked: Renaming, desk: Desk = at_desk) -> Response:
        return reported(desk, actions.rename(desk, asked.name, asked.to, merge=asked.merge))

    @router.post("/remove")
    def remove(asked: Class, desk: Desk = at_desk) -> Response:
        return reported(desk, actions.remove(desk, asked.name))

    @router.get("/removed")
    def removed(desk: Desk = at_desk) -> list[dict[str, Any]]:
        return [{"number": number, "classes": list(kept.items())} for number, kept in actions.removed(desk).items()]

    @router.post("/restore")
    def restore(asked: Number, desk: Desk = at_desk) -> Response:
        return reported(desk, actions.restore(desk, asked.number))

    @router.post("/undo")
    def undo(asked: Number, desk: Desk = at_desk) -> Response:
        return reported(desk, actions.undo(desk, asked.number))


def _add_results(router: APIRouter, served: Served, at_desk: Any) -> None:
    @router.get("/answers.csv")
    def table(desk: Desk = at_desk) -> Response:
        return Response(results.table(desk), media_type="text/csv")

    @router.get("/sorted.zip")
    def archive(desk: Desk = at_desk) -> Response:
        state = results.finished(desk)
        with private("written", "The archive"):
            stream = results.sorted_archive(state, desk.work_folder)
        return StreamingResponse(_chunks(stream), media_type="application/zip")

    @router.post("/sort")
    def sort(link: bool = False, desk: Desk = at_desk) -> dict[str, Any]:
        if served.sorted_folder is None:
            raise HTTPException(409, "This service has no folder to sort into. Download the archive instead.")
        done = results.sorted_folders(results.finished(desk), served.sorted_folder, link=link)
        return {"counts": sorted(done.counts.items()), "written": done.written, "skipped": len(done.skipped)}


def _status(served: Served, desk: Desk) -> dict[str, Any]:
    state, notebook = desk.current(), desk.notebook
    estimate = offers.estimate_of(state, notebook.checks)
    return {
        "version": f"{desk.token}-{state.version}",
        "folder": desk.intake.folder_name,
        "sorted_folder": served.sorted_folder and readable(str(served.sorted_folder)),
        "counts": {kind: int(offers.mask_of(state, kind).sum()) for kind in offers.KINDS},
        "classes": [asdict(each) for each in offers.class_counts(state)],
        "waiting": state.waiting,
        "unanswered": len(state.unanswered),
        "is_saved": notebook.is_saved,
        "uploads": len(state.pile.uploaded),
        "skipped": len(state.skipped),
        "some_skipped": [(each.path, readable(each.error)) for each in state.skipped[:SKIPPED_SHOWN]],
        "estimate": estimate and asdict(estimate),
        "last_step": notebook.last_step,
        "problems": list(desk.problems.values()),
    }


def _details(state: State, row: int) -> dict[str, Any]:
    (first, *copies), guess = state.pile.pictures[row], state.guesses.rows[row]
    names, confidence = state.guesses.names(row), float(guess["confidence"])
    return {
        "id": _ids(state, [row])[0],
        "name": first.name,
        "copies": len(copies),
        "time": first.result.item.time,
        "taken": first.result.taken,
        "labels": state.labels.get(row),
        "guess": state.undecided(row, names or ()) if row in state.labels else names,
        "sureness": None if names is None else Sureness(guess["sureness"]).name.lower(),
        "confidence": None if math.isnan(confidence) else confidence,
        "is_quick": bool(guess["is_quick"]),
    }


def _row(state: State, image: str) -> int:
    if (row := state.pile.rows.get(int(image, 16))) is None:
        raise HTTPException(404, "The pile has no such image.")
    return row


def _numbers(ids: Iterable[str]) -> list[int]:
    return [int(each, 16) for each in ids]


def _ids(state: State, rows: np.ndarray | list[int]) -> list[str]:
    """JavaScript's numbers can't hold 64 bits."""
    return [f"{each:016x}" for each in state.pile.ids[rows].tolist()]


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    with stream:
        while chunk := stream.read(1 << 20):
            yield chunk

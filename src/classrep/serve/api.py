"""The routes: parse, call the library, format."""

import io
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware

from classrep import __version__
from classrep.classifier import Classifier
from classrep.editing import Change
from classrep.errors import ClassrepError
from classrep.export import export_onnx
from classrep.features.embedded import Embedded, Skipped
from classrep.features.embedder import Embedder
from classrep.features.pooling import pooled
from classrep.images.item import Item
from classrep.labelling.desk import Desk
from classrep.model.familiarity import DEFAULT_PASS_RATE
from classrep.serve import pictures, schemas
from classrep.serve.guard import Guard, Policy
from classrep.serve.metrics import Metered, Metrics
from classrep.serve.pile_api import pile_routes
from classrep.serve.served import Served
from classrep.serve.uploads import InMemoryRoute, Name, Uploads, contents_of
from classrep.sources.labels import class_name, readable
from classrep.store import Store, Unavailable

STATIC = Path(__file__).parent / "static"
NO_TELEMETRY: Any = dict.fromkeys(["tracing", "metrics", "logs", "auto_configure"], False)
PROBLEMS = {
    400: "The request can't be parsed.",
    401: "The token is missing or wrong.",
    403: "Another site asked, or edits are off.",
    408: "The upload stalled.",
    409: "The model doesn't allow it, such as with no classes yet.",
    413: "The body or an image is too large.",
    422: "A parameter is wrong.",
    429: "Too many requests are waiting.",
    503: "The model file can't be read or written.",
}

PassRate = Annotated[float, Query(gt=0, le=1, description="The share of known images that aren't called unknown.")]


def create_app(store: Store, policy: Policy, desk: Desk | None = None, sorted_folder: Path | None = None) -> FastAPI:
    """`desk` is the pile to label, by default one of uploads; the page may sort it into `sorted_folder`."""
    served = Served(store, policy, desk, sorted_folder)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await run_in_threadpool(served.resume)
        yield
        await run_in_threadpool(served.close)

    problems: dict[int | str, Any] = {
        code: {"model": schemas.Problem, "description": d} for code, d in PROBLEMS.items()
    }
    # FastAPI's own docs pages load their scripts from another host.
    app = FastAPI(
        title="classrep",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        responses=problems,
        telemetry=NO_TELEMETRY,
        lifespan=lifespan,
    )
    app.router.route_class = InMemoryRoute
    metrics = Metrics()
    app.add_middleware(Guard, policy=policy)
    app.add_middleware(Metered, metrics=metrics)
    if policy.origins:
        app.add_middleware(CORSMiddleware, allow_origins=policy.origins, allow_methods=["*"], allow_headers=["*"])
    _add_error_handlers(app)
    _add_images(app, served, metrics)
    _add_model(app, served)
    _add_pages(app, store, metrics)
    app.include_router(pile_routes(served))
    return app


def _add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(ClassrepError)
    @app.exception_handler(Unavailable)
    async def refused(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": readable(str(error))}, 503 if isinstance(error, Unavailable) else 409)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        return JSONResponse({"detail": "; ".join(causes)}, 422)


def _add_images(app: FastAPI, served: Served, metrics: Metrics) -> None:
    """All requests go through the model's one embedder, where they take turns on the cores."""

    def receive(uploads: list[UploadFile]) -> list[Item]:
        return [Item(content) for content in contents_of(uploads, served.policy)]

    @app.post("/v1/predict", response_model=schemas.prediction_rows(served.store.latest))
    async def predict(
        images: Uploads, top: Annotated[int, Query(ge=1)] = 5, pass_rate: PassRate = DEFAULT_PASS_RATE
    ) -> Response:
        """Classify images: one row each, in order. An unreadable image gets an error row."""
        model = await served.current()
        answers, rows = await run_in_threadpool(model.predict, receive(images), top=top, pass_rate=pass_rate), []
        for answer, upload in zip(answers, images, strict=True):
            metrics.images.labels("error" if answer.error else "unknown" if answer.unknown else "known").inc()
            rows.append(answer.to_dict() | {"path": upload.filename or ""})
        return JSONResponse(rows)

    @app.post("/v1/features", response_model=list[schemas.FeatureRow | schemas.ErrorRow])
    async def features(images: Uploads) -> Response:
        """Give images' features, for a client that holds only the head."""
        model, rows = await served.current(), list[dict[str, Any]]()
        if model.task == "inspect":
            raise HTTPException(409, "An inspection looks at patches, and has no features of whole images.")
        items = receive(images)
        results = await run_in_threadpool(lambda: list(model.embedder.stream(items)))
        for result, upload in zip(results, images, strict=True):
            rows.append({"path": upload.filename or ""})
            if result.features is None:
                rows[-1]["error"] = result.error
            else:
                values = pooled(result.features[None], model.space.taps)[0].tolist()
                rows[-1] |= {"features": values, "id": f"{result.id:016x}", "space_id": model.space.digest}
        return JSONResponse(rows)

    @app.post("/v1/classes")
    async def add(
        label: Annotated[Name, Form(description="A new or existing class.")],
        images: Uploads,
        move: Annotated[bool, Form(description="Correct these images: take them out of other classes.")] = False,
    ) -> schemas.Changed:
        """Add images to a class. The change is on disk before this answers.

        A class that loses all its images to a move is kept beside the model file.
        """
        model = await served.current()
        items = model.steps.items(receive(images), label=label)
        embedder = await run_in_threadpool(model.embedder.settled, items)
        results, skipped = await run_in_threadpool(_examples, model, embedder, items, images)

        def edit(latest: Classifier) -> Change:
            return latest.absorb(results, embedder.space, move=move)

        return await _changed(served.store, edit, skipped)

    @app.post("/v1/forget")
    async def forget(images: Uploads) -> schemas.Changed:
        """Take images out of whichever classes hold them. They are matched by content."""
        items, _ = receive(images), await served.current()
        return await _changed(served.store, lambda model: model.remove(images=items), [])

    @app.post("/v1/look", include_in_schema=False)
    def look(images: Uploads) -> Response:
        """Give the page one image's answer, with a picture of it and any heat map."""
        return JSONResponse(pictures.look(served.model(), receive(images[:1])[0]))


def _add_model(app: FastAPI, served: Served) -> None:
    # A download holds the whole file in memory, so only one is built at a time.
    building = threading.Lock()

    @app.get("/v1/classes")
    def classes() -> dict[str, int]:
        """List the classes, with their numbers of images."""
        return served.model().classes

    @app.delete("/v1/classes/{label:path}", responses={404: {"model": schemas.Problem}})
    async def remove(label: str) -> schemas.Changed:
        """Remove a class. A backup of it is kept beside the model file."""
        if class_name(label) not in (await served.current()).classes:
            raise HTTPException(404, f"The model has no class {label!r}.")
        return await _changed(served.store, lambda model: model.remove(label), [])

    @app.get("/v1/info")
    def info() -> dict[str, Any]:
        """Describe the model, as `classrep info --json` does, and say whether it can be edited here."""
        return served.model().info() | {"editable": served.is_editable, "has_pile": served.has_pile}

    @app.get("/v1/model", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
    def download() -> Response:
        """Download the model file."""
        with building:
            served.model().write(stream := io.BytesIO())
        return _file(stream.getvalue(), "model.crl")

    @app.get("/v1/model.onnx", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
    def export(
        precision: Literal["int8", "fp32"] = "int8", head_only: bool = False, pass_rate: PassRate = DEFAULT_PASS_RATE
    ) -> Response:
        """Download the model as one ONNX file, or only its head."""
        model = served.model()
        with building:
            graph = export_onnx(model, precision=precision, head_only=head_only, pass_rate=pass_rate)
        return _file(graph, "head.onnx" if head_only else "model.onnx")


def _add_pages(app: FastAPI, store: Store, metrics: Metrics) -> None:
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    def docs() -> Response:
        return FileResponse(STATIC / "docs.html")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answer while the model file can be served. It needs no token."""
        if store.is_stale():
            await run_in_threadpool(store.current)
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def prometheus() -> Response:
        """Give metrics in Prometheus's format."""
        metrics.classes.set(len(store.current().classes))
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _examples(
    model: Classifier, embedder: Embedder, items: list[Item], uploads: list[UploadFile]
) -> tuple[list[Embedded], list[schemas.ErrorRow]]:
    """Give what the model's task needs of the readable uploads, and a row for each of the others."""
    unread = list[Skipped]()
    try:
        results = list(model.steps.embed(model.bank, embedder, items, unread))
    except ClassrepError:
        if len(unread) < len(items):
            raise
        raise HTTPException(422, f"No image could be read. {uploads[0].filename}: {unread[0].error}.") from None
    read = {result.item for result in results}
    names = (upload.filename or "" for upload, item in zip(uploads, items, strict=True) if item not in read)
    return results, [schemas.ErrorRow(path=name, error=each.error) for name, each in zip(names, unread, strict=True)]


async def _changed(
    store: Store, edit: Callable[[Classifier], Change], skipped: list[schemas.ErrorRow]
) -> schemas.Changed:
    done = await run_in_threadpool(store.change, edit)
    return schemas.Changed(
        added=done.added, removed=done.removed, unchanged=done.unchanged, skipped=skipped, classes=store.latest.classes
    )


def _file(content: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)

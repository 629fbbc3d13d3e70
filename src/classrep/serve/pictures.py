"""Small JPEGs for the page, so that it can show whatever classrep can read."""

from __future__ import annotations

import base64
import io
from functools import lru_cache
from typing import Any

from classrep.classifier import Classifier
from classrep.errors import ImageError
from classrep.images.header import upright_size
from classrep.images.item import Box, Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.labelling.pile import Picture
from classrep.model.answers import Question

SMALL, MEDIUM, LARGE = 320, 640, 1600


def _jpeg(original: Original, side: int, box: Box | None = None) -> bytes:
    picture = original.picture(box, min_side=side * 2 // 3).copy()
    picture.thumbnail((side, side))
    picture.save(stream := io.BytesIO(), "JPEG", quality=85)
    return stream.getvalue()


@lru_cache(4000)
def thumbnail(picture: Picture, reading: Reading) -> bytes:
    return _jpeg(picture.original(reading), SMALL, picture.result.item.box)


def large_view(picture: Picture, reading: Reading) -> bytes:
    return _jpeg(picture.original(reading), LARGE, picture.result.item.box)


def look(model: Classifier, upload: Item) -> dict[str, Any]:
    """Give an upload's picture and size, and its `answer` and `heat` if the model has them; or else its `error`."""
    assert isinstance(upload.source, bytes)
    try:
        picture = base64.b64encode(_jpeg(Original(upload.source, model.space.reading), MEDIUM)).decode()
        found: dict[str, Any] = {"picture": f"data:image/jpeg;base64,{picture}"}
        if model.classes:
            ((result, answer),) = model.predictor(Question()).of_items(model.embedder, [upload])
            if answer.error is not None:
                raise ImageError(answer.error)
            found["answer"] = answer.to_dict()
            if answer.regions is not None and (heats := model.fitted.heats(result, answer)):
                found |= {"heat": heats[0].values.astype(float).round(2).tolist(), "size": upright_size(upload.source)}
    except ImageError as error:
        return {"error": str(error)}
    return found

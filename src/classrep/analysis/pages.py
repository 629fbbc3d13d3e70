"""What every HTML page is made with. A page is one file, which loads nothing from elsewhere."""

from __future__ import annotations

import base64
import io
import re
import secrets
from collections.abc import Iterable
from functools import partial
from hashlib import sha256
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from PIL import Image

from classrep.accounts import Caution, Table, counted, percent, some
from classrep.analysis.short_names import short_paths
from classrep.errors import ImageError
from classrep.images.item import Item
from classrep.images.original import Original
from classrep.images.reading import Reading
from classrep.sources.labels import readable
from classrep.threads import ordered_map, thread_count

THUMBNAIL = 160


def thumbnail(item: Item, reading: Reading, side: int = THUMBNAIL) -> str:
    """Give a small JPEG as a data URI, or nothing for an image that is no longer to be had."""
    try:
        image = Original(item.source, reading).picture(item.box, min_side=side)
    except ImageError:
        return ""
    image.thumbnail((side, side))
    return data_uri(image)


def data_uri(image: Image.Image) -> str:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode()


def thumbnails(items: Iterable[Item], reading: Reading, side: int = THUMBNAIL) -> dict[Item, str]:
    """Make the thumbnails of a page's items on all cores, each once."""
    distinct = list(dict.fromkeys(items))
    pictures = ordered_map(partial(thumbnail, reading=reading, side=side), distinct, thread_count())
    return dict(zip(distinct, pictures, strict=True))


def render(template: str, *, script: str | None = None, **values: Any) -> str:
    """Fill a template of `templates/`. Every value is escaped, so users' text stays text.

    `script` names a JavaScript file there, which is then the only one that the browser will run.
    """
    loader, paths = PackageLoader("classrep.analysis"), _ShortPaths()
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"percent": percent, "counted": counted, "some": some, "short_path": paths.mark}
    environment.filters["with_code"] = _with_code
    environment.filters["thousands"] = "{:,}".format
    environment.tests["table"] = lambda entry: isinstance(entry, Table)
    environment.tests["caution"] = lambda entry: isinstance(entry, Caution)
    code = loader.get_source(environment, script)[0] if script else ""
    values |= {"script": Markup(code), "script_hash": base64.b64encode(sha256(code.encode()).digest()).decode()}
    return readable(paths.fill(environment.get_template(template).render(**values)))


def _with_code(text: str) -> Markup:
    """Set the commands that a sentence has in backticks as code."""
    return Markup(re.sub("`(classrep [^`]*)`", r"<code>\1</code>", str(escape(text))))


class _ShortPaths:
    """How much of a path must be shown depends on all the page's other paths, so they are filled in last."""

    def __init__(self) -> None:
        self._token, self._paths = secrets.token_hex(16), list[str]()

    def mark(self, path: str | None) -> str:
        self._paths.append(path or "")
        return f"{self._token}-{len(self._paths) - 1}-"

    def fill(self, page: str) -> str:
        short = short_paths(self._paths)
        return re.sub(rf"{self._token}-(\d+)-", lambda mark: str(escape(short[self._paths[int(mark[1])]])), page)

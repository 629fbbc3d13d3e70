"""The file of picks that `parts find` writes, and that a user may edit to rename or regroup parts."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from classrep.errors import ClassrepError
from classrep.files import PathLike, replacing
from classrep.parts.part import Pick
from classrep.sources.manifest import path_from


@dataclass(frozen=True)
class Picks:
    """Picks from the timm network `source` at `size` px. `images` is where their donors are."""

    source: str
    size: int
    images: str
    parts: Sequence[Pick]

    def save(self, path: PathLike) -> None:
        document = asdict(self) | {"images": path_from(str(Path(path).parent), str(Path(self.images).absolute()))}
        # One part a line, so that the file is easy to edit.
        lines = ",\n".join(f"  {json.dumps(part)}" for part in document.pop("parts"))
        with replacing(path) as stream:
            stream.write(f'{json.dumps(document)[:-1]}, "parts": [\n{lines}\n]}}\n'.encode())

    @classmethod
    def load(cls, path: PathLike) -> Picks:
        try:
            document = json.loads(Path(path).read_bytes())
            images, parts = str(Path(path).parent / document["images"]), [Pick(**part) for part in document["parts"]]
            return cls(str(document["source"]), int(document["size"]), images, parts)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ClassrepError(f"Can't read the picks in {path} ({error}). Give a file from `parts find`.") from error

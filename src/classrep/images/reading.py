"""Reading: the choices that decide which pixels a backbone gets from a file. A model stores its own."""

from __future__ import annotations

from dataclasses import dataclass

from classrep.errors import ClassrepError

LATEST_VERSION = 1


@dataclass(frozen=True)
class Reading:
    """`version` names the rules that have no field here, such as the bicubic filter and how transparency is filled.

    A change that gives a readable file other pixels needs a new version, and must leave the earlier ones as they are.
    """

    version: int = LATEST_VERSION
    # JPEG draft decoding stops at this multiple of the input size; nearer to it, features start to move.
    draft_margin: int = 2
    # An image is first shrunk by a whole factor, down to this multiple of the input size.
    reducing_gap: float = 4.0

    def __post_init__(self) -> None:
        if self.version > LATEST_VERSION:
            raise ClassrepError(f"The model reads images by rules of version {self.version}. Upgrade classrep.")

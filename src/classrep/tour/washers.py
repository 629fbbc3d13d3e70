"""Draw a machined washer with six bolt holes, as a fixed camera would see it, to inspect."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from PIL import Image

from classrep.errors import ClassrepError

SIDE = 384
# These are radii, in pixels.
RIM, BORE, BOLT_CIRCLE, BOLT_HOLE, CHAMFER = 165, 62, 116, 16, 4
BOLTS = 6
BELT_GREY = 0.13

# A place on the washer is a complex number, with 0 at its centre. A flaw is how fully it covers each place, from 0 to
# 1, and the grey that it shows there.
Flaw: TypeAlias = tuple[np.ndarray, np.ndarray]


def draw_part(rng: random.Random, defect: str | None = None) -> tuple[Image.Image, Image.Image]:
    """Draw a washer, with a `scratch`, a stray `hole` or no defect. Also give a mask that is white on the defect.

    Good ones differ in position, turn, lighting and the marks of the lathe.
    """
    if defect is not None and defect not in DEFECTS:
        raise ClassrepError(f"There is no defect {defect!r}. Choose from: {', '.join(DEFECTS)}.")
    noise = np.random.default_rng(rng.getrandbits(32))
    rows, columns = np.mgrid[:SIDE, :SIDE] - SIDE / 2
    places = (columns + 1j * rows - complex(rng.uniform(-8, 8), rng.uniform(-8, 8))) * _turn(rng.uniform(-0.15, 0.15))

    holes = [abs(places - BOLT_CIRCLE * _turn(math.tau * bolt / BOLTS)) - BOLT_HOLE for bolt in range(BOLTS)]
    from_edge = np.min([RIM - abs(places), abs(places) - BORE, *holes], axis=0)
    grey, cover = _steel(places, from_edge, rng, noise), np.zeros(places.shape)
    if defect is not None:
        cover, flaw = DEFECTS[defect](places, rng)
        cover = cover * from_edge.clip(0, 1)
        grey += cover * (flaw - grey)
    grey = BELT_GREY + from_edge.clip(0, 1) * (grey - BELT_GREY)
    grey = rng.uniform(0.93, 1.07) * grey + noise.normal(0, 0.012 * grey)
    pixels = (255 * grey[..., None] * [0.96, 0.99, 1.04]).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels), Image.fromarray(np.where(cover > 0.25, 255, 0).astype(np.uint8))


def _steel(places: np.ndarray, from_edge: np.ndarray, rng: random.Random, noise: np.random.Generator) -> np.ndarray:
    """Give the grey of a turned face: rings from the lathe, a sheen towards the lamp, and chamfered edges."""
    lamp = rng.uniform(0.6, 1.0)
    rings = np.interp(abs(places), np.linspace(0, RIM, 110), noise.normal(0, 0.018, 110))
    sheen = 0.11 * np.cos(2 * (np.angle(places) - lamp))
    down, across = np.gradient(from_edge)
    slope = 0.25 * (across * math.cos(lamp) + down * math.sin(lamp))
    return np.asarray(0.62 + rings + sheen + slope * (CHAMFER - from_edge).clip(0, 1))


def _scratch(places: np.ndarray, rng: random.Random) -> Flaw:
    """A slightly bent groove across the lathe's rings, with one wall in shadow."""
    heading, half_length = _between_bolts(rng), rng.uniform(30, 42)
    local = (places - BOLT_CIRCLE * heading) / (heading * _turn(rng.uniform(-0.6, 0.6)))
    along = local.real / half_length
    across = local.imag - rng.uniform(-6, 6) * along**2
    return (3 * (1 - along**4) - abs(across)).clip(0, 1), np.where(across < 0.5, 0.25, 0.95)


def _hole(places: np.ndarray, rng: random.Random) -> Flaw:
    """A small, ragged pit."""
    local = places - rng.uniform(BORE + 25, RIM - 25) * _between_bolts(rng)
    ragged = sum(
        rng.uniform(0, 0.12) * np.cos(lobes * np.angle(local) + rng.uniform(0, math.tau)) for lobes in (2, 3, 5)
    )
    return (rng.uniform(8, 11) * (1 + ragged) - abs(local)).clip(0, 1), 0.2 + 0.012 * local.imag


def _between_bolts(rng: random.Random) -> complex:
    return _turn(math.tau * (rng.randrange(BOLTS) + rng.uniform(0.4, 0.6)) / BOLTS)


def _turn(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


DEFECTS: dict[str, Callable[[np.ndarray, random.Random], Flaw]] = {"scratch": _scratch, "hole": _hole}

"""Deep Part Embeddings: find parts in a trained network, cut them out, and learn new classes from them."""

# ruff: noqa: E402
from classrep.extras import require_extra

require_extra("torch", "Working with parts")

from classrep.parts.extraction import Recipe, extract_parts
from classrep.parts.finding import find_parts
from classrep.parts.learning import base_from_module, borrow_parts, extend, learn, load_checkpoint
from classrep.parts.networks import as_backbone
from classrep.parts.pages import part_pages
from classrep.parts.part import Part, Pick, load_library, save_library
from classrep.parts.source import Source

__all__ = [
    "Part",
    "Pick",
    "Recipe",
    "Source",
    "as_backbone",
    "base_from_module",
    "borrow_parts",
    "extend",
    "extract_parts",
    "find_parts",
    "learn",
    "load_checkpoint",
    "load_library",
    "part_pages",
    "save_library",
]

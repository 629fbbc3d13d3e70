"""A first tour of the product, on pictures that it draws."""

from classrep.tour.jobs import Step, demo
from classrep.tour.shapes import draw
from classrep.tour.washers import draw_part

__all__ = ["Step", "demo", "draw", "draw_part"]

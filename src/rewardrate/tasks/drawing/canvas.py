"""A square canvas with coordinates from (0, 0) at the top left to (1, 1) at the bottom right."""

import math
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rewardrate.common.arrays import Array

Point = tuple[float, float]

# The Okabe-Ito palette, which is distinguishable with color vision deficiency.
BLUE, SKY_BLUE, ORANGE, GREEN, RED, PINK = "#0072b2", "#56b4e9", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
BLACK, GRAY, LIGHT_GRAY, WHITE = "#222222", "#b0b5bb", "#eceff2", "#ffffff"

IMAGE_SIZE = 320  # pixels
_SUPERSAMPLING = 2  # Pillow does not antialias shapes, so they are drawn larger and then downsampled
_CANVAS_SIZE = IMAGE_SIZE * _SUPERSAMPLING
_ARROWHEAD_HALF_ANGLE = 0.45  # radians


class Canvas:
    def __init__(self) -> None:
        self.image = Image.new("RGB", (_CANVAS_SIZE, _CANVAS_SIZE), WHITE)
        self.context = ImageDraw.Draw(self.image)

    def fill_rectangle(self, corner: Point, width: float, height: float, color: str) -> None:
        x, y = corner
        self.context.rectangle([_to_pixels(corner), _to_pixels((x + width, y + height))], color)

    def fill_circle(self, center: Point, radius: float, color: str) -> None:
        self.context.circle(_to_pixels(center), radius * _CANVAS_SIZE, color)

    def draw_circle(self, center: Point, radius: float, color: str, width: float = 0.01) -> None:
        self.context.circle(_to_pixels(center), radius * _CANVAS_SIZE, outline=color, width=round(width * _CANVAS_SIZE))

    def draw_line(self, start: Point, end: Point, color: str, width: float = 0.01) -> None:
        self.context.line([_to_pixels(start), _to_pixels(end)], color, round(width * _CANVAS_SIZE))

    def draw_arrow(self, start: Point, end: Point, color: str, width: float = 0.01) -> None:
        angle, head_length = math.atan2(end[1] - start[1], end[0] - start[0]), 0.015 + 2.5 * width
        corners = [translate_point(end, angle + sign * _ARROWHEAD_HALF_ANGLE, -head_length) for sign in (-1, 1)]
        self.draw_line(start, translate_point(end, angle, -2 * width), color, width)
        self.context.polygon([_to_pixels(point) for point in (end, *corners)], color)

    def draw_text(self, center: Point, text: object, size: float = 0.05, color: str = BLACK) -> None:
        self.context.text(_to_pixels(center), str(text), color, _load_font(round(size * _CANVAS_SIZE)), anchor="mm")

    def to_array(self) -> Array:
        return np.array(self.image.reduce(_SUPERSAMPLING))


def translate_point(point: Point, angle: float, distance: float) -> Point:
    return point[0] + distance * math.cos(angle), point[1] + distance * math.sin(angle)


def _to_pixels(point: Point) -> Point:
    return point[0] * _CANVAS_SIZE, point[1] * _CANVAS_SIZE


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)

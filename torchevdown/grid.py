"""The map from a sensor's pixels to the cells of a smaller one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from torchevdown.arguments import whole_number

LONGEST_SIDE = 2**15
MOST_PIXELS = 2**26

Size = tuple[int, int]


def as_pair(name: str, value: Any) -> Size:
    """Read `(x, y)`, or tonic's `(x, y, 2)`."""
    values = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else ()
    if len(values) < 2 or values[2:] not in ((), (2,)):
        raise ValueError(f"{name} must be (width, height) or (width, height, 2), got {value!r}")
    x, y = (whole_number(f"each side of {name}", side, 1, LONGEST_SIDE) for side in values[:2])
    return x, y


def as_sensor_size(value: Any) -> Size:
    width, height = as_pair("sensor_size", value)
    if width * height > MOST_PIXELS:
        raise ValueError(f"a {width}x{height} sensor is past the limit of {MOST_PIXELS:,} pixels")
    return width, height


@dataclass(frozen=True, eq=False)
class Grid:
    """Pixel `(x, y)` belongs to cell `(column_of[x], row_of[y])`, numbered `row * width + column`.

    Neither map ever decreases, so each cell is a rectangle.
    """

    column_of: np.ndarray
    row_of: np.ndarray
    width: int
    height: int

    @property
    def sensor_size(self) -> Size:
        return len(self.column_of), len(self.row_of)

    @cached_property
    def column_widths(self) -> np.ndarray:
        return np.bincount(self.column_of, minlength=self.width)

    @cached_property
    def row_heights(self) -> np.ndarray:
        return np.bincount(self.row_of, minlength=self.height)

    @cached_property
    def areas(self) -> np.ndarray:
        """Pixels in each cell, by cell number."""
        # A sample smaller than its target_size leaves cells that no pixel maps to.
        return np.maximum(np.outer(self.row_heights, self.column_widths).ravel(), 1)

    @cached_property
    def smallest_area(self) -> int:
        return int(self.areas.min())

    @cached_property
    def largest_area(self) -> int:
        return int(self.areas.max())

    @cached_property
    def area_gains(self) -> np.ndarray:
        """How many times each cell fits into the largest."""
        return (self.largest_area / self.areas).astype(np.float32)

    def cell_of_pixel(self) -> np.ndarray:
        """Each pixel's cell number, shaped `[sensor height, sensor width]`."""
        return self.row_of[:, None] * self.width + self.column_of

    @cached_property
    def cell_keys(self) -> "KeyTables":
        """Tables that give an event the key `cell << 1 | on`."""
        return KeyTables(self.column_of << 1, self.row_of * self.width << 1, 1)

    @cached_property
    def pixel_keys(self) -> "KeyTables":
        """Tables that give an event the key `cell << shift | place in the cell << 1 | on`."""
        shift = (self.largest_area - 1).bit_length() + 1
        across, down = (
            np.arange(len(cell_of)) - np.searchsorted(cell_of, cell_of)
            for cell_of in (self.column_of, self.row_of)
        )
        return KeyTables(
            self.column_of << shift | across << 1,
            self.row_of * self.width << shift | down * self.column_widths.max() << 1,
            shift,
        )

    @cached_property
    def first_places(self) -> np.ndarray:
        """Where each cell starts, and the last ends, in an array of the places in `pixel_keys`."""
        full_rows = np.maximum(self.row_heights - 1, 0) * self.column_widths.max()
        return np.append(0, np.add.outer(full_rows, self.column_widths).cumsum())


@dataclass(frozen=True)
class KeyTables:
    """An event's key is `of_x[x] + of_y[y] + on`, and its cell is `key >> shift`."""

    of_x: np.ndarray
    of_y: np.ndarray
    shift: int


@lru_cache(maxsize=64)
def make_grid(sensor_size: Size, factor: Size | None, target_size: Size | None) -> Grid:
    """The grid for exactly one of `factor` and `target_size`."""
    xs, ys = (np.arange(side, dtype=np.int64) for side in sensor_size)
    if factor is not None:
        columns, rows = xs // factor[0], ys // factor[1]
        return Grid(columns, rows, int(columns[-1]) + 1, int(rows[-1]) + 1)
    assert target_size is not None
    width, height = target_size
    return Grid(xs * width // len(xs), ys * height // len(ys), width, height)

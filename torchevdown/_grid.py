"""The map from a sensor's pixels to the cells of a smaller one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from torchevdown._arguments import whole_number

LONGEST_SIDE = 2**15
MOST_PIXELS = 2**26

Size = tuple[int, int]
# x, y, width and height, in pixels of the sensor.
Region = tuple[int, int, int, int]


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

    Both maps are -1 outside a crop. Inside it they never decrease, so each cell is a rectangle.
    """

    column_of: np.ndarray
    row_of: np.ndarray
    width: int
    height: int

    @cached_property
    def sensor_size(self) -> Size:
        return len(self.column_of), len(self.row_of)

    @cached_property
    def crop(self) -> Region | None:
        """The part of the sensor that has cells, unless that is all of it."""
        xs, ys = np.flatnonzero(self.column_of >= 0), np.flatnonzero(self.row_of >= 0)
        if (len(xs), len(ys)) == self.sensor_size:
            return None
        return int(xs[0]), int(ys[0]), len(xs), len(ys)

    @property
    def region(self) -> Region:
        """The crop, or the whole sensor."""
        return self.crop or (0, 0, *self.sensor_size)

    @cached_property
    def inside(self) -> Grid:
        """The same cells, for a sensor that is just the crop."""
        x, y, width, height = self.region
        return Grid(self.column_of[x:][:width], self.row_of[y:][:height], self.width, self.height)

    @cached_property
    def column_widths(self) -> np.ndarray:
        return np.bincount(self.inside.column_of, minlength=self.width)

    @cached_property
    def row_heights(self) -> np.ndarray:
        return np.bincount(self.inside.row_of, minlength=self.height)

    @cached_property
    def column_edges(self) -> np.ndarray:
        """Column `c` holds the pixels with `column_edges[c] <= x < column_edges[c + 1]`."""
        return np.append(self.region[0], self.column_widths).cumsum()

    @cached_property
    def row_edges(self) -> np.ndarray:
        """Row `r` holds the pixels with `row_edges[r] <= y < row_edges[r + 1]`."""
        return np.append(self.region[1], self.row_heights).cumsum()

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x of each column's middle pixel, and the y of each row's. Of two, the later."""
        xs, ys = ((edges[:-1] + edges[1:]) // 2 for edges in (self.column_edges, self.row_edges))
        x, y, width, height = self.region
        return np.minimum(xs, x + width - 1), np.minimum(ys, y + height - 1)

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
        """Each pixel's cell number, shaped `[sensor height, sensor width]`; -1 outside a crop."""
        rows, columns = self.row_of[:, None], self.column_of
        return np.where((rows | columns) < 0, -1, rows * self.width + columns)

    @cached_property
    def cell_keys(self) -> Keys:
        """Gives an event the key `cell << 1 | on`."""
        return self._keys(self.column_of << 1, self.row_of * self.width << 1, 1)

    @cached_property
    def pixel_keys(self) -> Keys:
        """Gives an event the key `cell << shift | place in the cell << 1 | on`."""
        return self.pixel_keys_with_margin(0)

    def pixel_keys_with_margin(self, margin: int) -> Keys:
        """As `pixel_keys`, with the cells numbered as if so many more lay on every side."""
        shift = (self.largest_area - 1).bit_length() + 1
        across, down = (
            np.arange(len(cell_of)) - np.searchsorted(cell_of, cell_of)
            for cell_of in (self.column_of, self.row_of)
        )
        rows = (self.row_of + margin) * (self.width + 2 * margin)
        return self._keys(
            self.column_of + margin << shift | across << 1,
            rows << shift | down * self.column_widths.max() << 1,
            shift,
        )

    def _keys(self, of_x: np.ndarray, of_y: np.ndarray, shift: int) -> Keys:
        from torchevdown._kernels.keys import key_table  # Late: Numba is slow to load.

        return Keys(key_table((self.column_of, self.row_of), (of_x, of_y)), shift)

    @cached_property
    def first_places(self) -> np.ndarray:
        """Where each cell starts, and the last ends, in an array of the places in `pixel_keys`."""
        full_rows = np.maximum(self.row_heights - 1, 0) * self.column_widths.max()
        return np.append(0, np.add.outer(full_rows, self.column_widths).cumsum())


@dataclass(frozen=True)
class Keys:
    """A `key_table`. The cell of a key is `key >> shift`."""

    table: np.ndarray
    shift: int


@lru_cache(maxsize=64)
def make_grid(
    sensor_size: Size, factor: Size | None, target_size: Size | None, fovea: Region | None = None
) -> Grid:
    """The grid for exactly one of `factor` and `target_size`.

    Each column and row that crosses the fovea is a cell of its own.
    """
    sharp = [range(fovea[a], fovea[a] + fovea[a + 2]) if fovea else range(0) for a in (0, 1)]
    if factor is not None:
        columns, rows = map(_cells_by_factor, sensor_size, factor, sharp, strict=True)
        return Grid(columns, rows, int(columns[-1]) + 1, int(rows[-1]) + 1)
    assert target_size is not None
    columns, rows = map(_cells_by_count, sensor_size, target_size, sharp, strict=True)
    return Grid(columns, rows, *target_size)


@lru_cache(maxsize=64)
def placed(grid: Grid, sensor_size: Size, x: int, y: int) -> Grid:
    """A crop's grid on the whole sensor, with its corner at `x, y`."""
    columns, rows = (
        np.pad(cell_of, (start, side - start - len(cell_of)), constant_values=-1)
        for cell_of, start, side in zip(
            (grid.column_of, grid.row_of), (x, y), sensor_size, strict=True
        )
    )
    return Grid(columns, rows, grid.width, grid.height)


@lru_cache(maxsize=64)
def composed(grids: tuple[Grid, ...]) -> Grid:
    """The map that goes through each of these in turn."""
    columns, rows = grids[0].column_of, grids[0].row_of
    for grid in grids[1:]:
        # With one more entry, -1 stays -1.
        columns, rows = np.append(grid.column_of, -1)[columns], np.append(grid.row_of, -1)[rows]
    return Grid(columns, rows, grids[-1].width, grids[-1].height)


def _cells_by_factor(side: int, factor: int, sharp: range) -> np.ndarray:
    starts_cell = np.arange(side) % factor == 0
    if sharp:
        starts_cell[sharp.start : sharp.stop + 1] = True
    return starts_cell.cumsum(dtype=np.int64) - 1


def _cells_by_count(side: int, count: int, sharp: range) -> np.ndarray:
    """The two sides of the fovea share, by their lengths, the cells that it leaves."""
    before, after, spare = sharp.start, side - sharp.stop, count - len(sharp)
    if spare < (needed := bool(before) + bool(after)):
        raise ValueError(
            f"a side of {count} in target_size is too short for a fovea of {len(sharp)} pixels and "
            f"what lies beside it; it needs at least {len(sharp) + needed}"
        )
    share = round(spare * before / max(before + after, 1))
    share = min(max(share, bool(before)), spare - bool(after))
    return np.concatenate(
        [
            _spread(before, share),
            share + _spread(len(sharp), len(sharp)),
            share + len(sharp) + _spread(after, spare - share),
        ]
    )


def _spread(pixels: int, cells: int) -> np.ndarray:
    return np.arange(pixels, dtype=np.int64) * cells // max(pixels, 1)

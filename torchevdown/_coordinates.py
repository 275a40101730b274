"""Continuous coordinates between a sensor and its cells. Pixel `n` spans `n` to `n + 1`."""

from collections.abc import Sequence

import numpy as np

from torchevdown._geometry import Geometry
from torchevdown._grid import Grid

# One change of geometry. A chain has several.
Step = tuple[Geometry, Grid]


def to_cells(
    steps: Sequence[Step], values: np.ndarray, axis: int, clip: bool = False
) -> np.ndarray:
    """With `clip`, values outside a crop go to its edge."""
    for geometry, grid in steps:
        if clip and grid.crop:
            values = values.clip(grid.crop[axis], grid.crop[axis] + grid.crop[axis + 2])
        values = _along(values, *_knots(geometry, grid, axis))
    return values


def from_cells(steps: Sequence[Step], values: np.ndarray, axis: int) -> np.ndarray:
    for geometry, grid in reversed(steps):
        values = _along(values, *_knots(geometry, grid, axis)[::-1])
    return values


def affine(steps: Sequence[Step], purpose: str) -> np.ndarray:
    """The 3x3 matrix that maps coordinates with pixel centres at whole numbers."""
    if any(geometry.fovea for geometry, _ in steps):
        raise ValueError(
            f"{purpose} has no meaning with a fovea, whose cells differ in size; move the output "
            "back with to_sensor or points_to_sensor, and use the sensor's own"
        )
    matrix = np.eye(3)
    for axis in (0, 1):
        first, second = to_cells(steps, np.array([0.5, 1.5]), axis) - 0.5
        matrix[axis, axis], matrix[axis, 2] = second - first, first
    return matrix


def _knots(geometry: Geometry, grid: Grid, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Places on the sensor, and where they go. The map is straight between them."""
    if geometry.fovea:
        edges = (grid.column_edges, grid.row_edges)[axis]
        return edges, np.arange(len(edges))
    start, length = grid.region[axis], grid.region[axis + 2]
    if geometry.factor:
        return np.array([start, start + geometry.factor[axis]]), np.array([0, 1])
    return np.array([start, start + length]), np.array([0, (grid.width, grid.height)[axis]])


def _along(values: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """`np.interp`, but the first and the last piece go on."""
    at = (xs.searchsorted(values, "right") - 1).clip(0, len(xs) - 2)
    return ys[at] + (values - xs[at]) * (ys[at + 1] - ys[at]) / (xs[at + 1] - xs[at])

"""Carry events and labels between the sensor and a downscaler's output."""

from typing import Any, Literal

import numpy as np

from torchevdown._arguments import one_of
from torchevdown._checks import check_events
from torchevdown._coordinates import Step, affine, from_cells, to_cells
from torchevdown._events import AnyEvents, Columns, EventFormat
from torchevdown._grid import Grid

BoxFormat = Literal["xywh", "xyxy"]


class Mapped:
    """The part of a downscaler that depends only on its geometry. It needs a `sensor_size`."""

    @property
    def grid(self) -> Grid:
        raise NotImplementedError

    def _steps(self, grid: Grid) -> list[Step]:
        raise NotImplementedError

    def to_sensor(self, events: AnyEvents) -> AnyEvents:
        """Move output events back, each to the sensor's pixel at the middle of its cell.

        Args:
            events: Within `output_size`.

        Returns:
            A copy, in the same container and types.

        Raises:
            ValueError: An event is outside the output.
            OverflowError: A pixel does not fit the type of `x` or `y`.
        """
        grid, form = self.grid, EventFormat.of(events)
        columns = form.columns(events)
        if len(columns.t) == 0:
            return form.empty()
        check_events(columns, (grid.width, grid.height))
        xs, ys = grid.centres[0][columns.x], grid.centres[1][columns.y]
        for name, pixels in (("x", xs), ("y", ys)):
            if (pixels.astype(form.dtype[name]) != pixels).any():
                raise OverflowError(
                    f"{name} reaches {pixels.max()} on the sensor, which does not fit its type, "
                    f"{form.dtype[name]}; give {name} as int16"
                )
        return form.events_of(Columns(xs, ys, columns.t, columns.p))

    def map_boxes(self, boxes: Any, format: BoxFormat = "xywh") -> Any:
        """Move boxes from the sensor to the output.

        Args:
            boxes: A structured array with the fields `x`, `y`, `w` and `h`, where `x, y` is the
                top left corner. Or an array or a tensor `[N, 4]`, which may have more columns.
            format: Whether such rows begin `x, y, w, h` or `x1, y1, x2, y2`.

        Returns:
            A copy with the same type and other fields. Whole numbers are rounded outwards. With a
            crop, boxes are clipped to it, and dropped if nothing is left.

        Raises:
            ValueError: These are not boxes.
        """
        return _moved_boxes(boxes, format, self._steps(self.grid), is_back=False)

    def boxes_to_sensor(self, boxes: Any, format: BoxFormat = "xywh") -> Any:
        """Move a detector's boxes from the output back to the sensor.

        Args:
            boxes: As for `map_boxes`.
            format: As for `map_boxes`.

        Returns:
            A copy with the same type and other fields.

        Raises:
            ValueError: These are not boxes.
            OverflowError: A coordinate does not fit their type.
        """
        return _moved_boxes(boxes, format, self._steps(self.grid), is_back=True)

    def map_points(self, points: Any) -> Any:
        """Move points from the sensor to the output. Pixel centres are at whole numbers.

        Args:
            points: An array or a tensor `[..., 2]` of `x, y`.

        Returns:
            Floating-point coordinates of the same shape. None is dropped, even outside a crop.

        Raises:
            ValueError: The last axis is not 2 long.
        """
        return _moved_points(points, self._steps(self.grid), to_cells)

    def points_to_sensor(self, points: Any) -> Any:
        """Move points from the output back to the sensor: the inverse of `map_points`.

        Args:
            points: An array or a tensor `[..., 2]` of `x, y`.

        Returns:
            Floating-point coordinates of the same shape.

        Raises:
            ValueError: The last axis is not 2 long.
        """
        return _moved_points(points, self._steps(self.grid), from_cells)

    def map_intrinsics(self, K: Any) -> Any:
        """Compute the camera matrix of the output. Distortion coefficients do not change.

        Args:
            K: The sensor's 3x3 camera matrix or 3x4 projection, or a stack of them.

        Returns:
            The same for the output, in floating point.

        Raises:
            ValueError: It is not such a matrix, or there is a fovea, which no matrix describes.
        """
        matrix = _as_array(K)
        if matrix.shape[-2:] not in ((3, 3), (3, 4)):
            raise ValueError(f"K must be a 3x3 or a 3x4 matrix, got shape {matrix.shape}")
        return _as_floats_like(affine(self._steps(self.grid), "a camera matrix") @ matrix, K)

    def map_rectify(self, table: Any) -> Any:
        """Compute the rectify map of the output.

        Args:
            table: `[height, width, 2]`, with the rectified `x, y` of each pixel of the sensor.

        Returns:
            For each cell, the mean of its pixels' entries, moved as by `map_points`.

        Raises:
            ValueError: Its shape is not the sensor's, or there is a fovea.
        """
        grid, values = self.grid, _as_array(table)
        matrix = affine(self._steps(grid), "a rectify map")
        if values.shape != (shape := (*grid.sensor_size[::-1], 2)):
            raise ValueError(f"a rectify map of this sensor has shape {shape}, got {values.shape}")
        x, y, width, height = grid.region
        sums = values[y : y + height, x : x + width].astype(np.float64)
        for axis, edges in enumerate((grid.row_edges - y, grid.column_edges - x)):
            sums = np.add.reduceat(sums, edges[:-1], axis)
        means = sums / grid.areas.reshape(grid.height, grid.width, 1)
        return _as_floats_like(means @ matrix[:2, :2] + matrix[:2, 2], table)


def _moved_points(points: Any, steps: list[Step], move: Any) -> Any:
    values = _as_array(points)
    if values.shape[-1:] != (2,):
        raise ValueError(f"points must have shape [..., 2], got {values.shape}")
    moved = [move(steps, values[..., axis].astype(np.float64) + 0.5, axis) - 0.5 for axis in (0, 1)]
    return _as_floats_like(np.stack(moved, axis=-1), points)


def _moved_boxes(boxes: Any, format: BoxFormat, steps: list[Step], is_back: bool) -> Any:
    out = _as_array(boxes).copy()
    has_sizes = one_of("format", format, ("xywh", "xyxy")) == "xywh" or bool(out.dtype.names)
    if out.shape == (0,) and not out.dtype.names:
        out = out.reshape(0, 4)
    if out.ndim == 1 and set("xywh") <= set(out.dtype.names or ()):
        fields = [out[name] for name in "xywh"]
    elif out.ndim == 2 and out.shape[1] >= 4 and not out.dtype.names:
        fields = list(out.T[:4])
    else:
        raise ValueError(
            "boxes must be a structured array with fields x, y, w and h, or have shape [N, 4]; "
            f"got {out.dtype} of shape {out.shape}"
        )
    is_left = np.ones(len(out), bool)
    for axis in (0, 1):
        first, second = fields[axis], fields[axis + 2]
        edges = np.array([first, second], np.float64)
        edges[1] += edges[0] * has_sizes
        low, high = (
            from_cells(steps, edges, axis) if is_back else to_cells(steps, edges, axis, clip=True)
        )
        if not is_back and any(grid.crop for _, grid in steps):
            is_left &= high > low
        # The margin keeps a rounding error from adding a pixel.
        low = low if first.dtype.kind == "f" else np.floor(low + 1e-9)
        high = high if second.dtype.kind == "f" else np.ceil(high - 1e-9)
        _fill(first, low)
        _fill(second, high - low * has_sizes)
    return _like(out[is_left], boxes)


def _fill(field: np.ndarray, values: np.ndarray) -> None:
    with np.errstate(invalid="ignore"):
        field[:] = values
    if field.dtype.kind != "f" and (field != values).any():
        raise OverflowError(f"the boxes reach {values.max():g}, which does not fit {field.dtype}")


def _as_array(value: Any) -> np.ndarray:
    return value.numpy(force=True) if hasattr(value, "new_tensor") else np.asarray(value)


def _like(array: np.ndarray, given: Any) -> Any:
    """A tensor on the same device if a tensor was given."""
    if not hasattr(given, "new_tensor"):
        return array
    import torch

    return torch.from_numpy(array).to(given.device)


def _as_floats_like(array: np.ndarray, given: Any) -> Any:
    dtype = _as_array(given).dtype
    return _like(array.astype(dtype if dtype.kind == "f" else np.float64), given)

"""Carry events and labels between the sensor and a downscaler's output."""

from torchevdown.checks import check_events
from torchevdown.events import AnyEvents, Columns, EventFormat
from torchevdown.grid import Grid


class Mapped:
    """The part of a downscaler that needs only its `grid`."""

    @property
    def grid(self) -> Grid:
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

"""tonic's own method as a downscaler, so that it can be compared on equal terms."""

from typing import Any

import numpy as np

from torchevdown._checks import checked_and_sorted
from torchevdown._events import Columns, EventFormat
from torchevdown._grid import Grid
from torchevdown._streams import Stage
from torchevdown.errors import CannotStream
from torchevdown.methods._base import Method
from torchevdown.methods._settings import Tunable, Tuned, setting, whole

_HIGHEST_THRESHOLD = 10**6
_MOST_BINS = 200_000_000
_TONIC_INPUT = np.dtype([("x", "i4"), ("y", "i4"), ("t", "f8"), ("p", "?")])


class TonicIntegrator(Method):
    """The integrator of `tonic.transforms.EventDownsampling` (Ghosh et al., 2023).

    A cell adds up ON minus OFF events. If the sum is `threshold` from zero at the end of a step,
    the cell fires once and starts again. tonic's code does that; the cells are those of the other
    methods, and the events keep their time origin and get the time of their step's end.
    It cannot stream.

    Example:
        >>> small = TonicIntegrator((128, 128), factor=4, threshold=4)(events)
    """

    # At tonic's default of 0, every cell fires in every step.
    threshold: Tuned = setting(
        default=8,
        tunable=Tunable(fewest_at=_HIGHEST_THRESHOLD, most_at=1, is_whole=True),
        doc="A whole number of events.",
    )
    dt: int = setting(
        default=1000,
        check=whole(1, 1_000_000, "microseconds"),
        doc="The time step, in microseconds.",
    )

    def open(self, grid: Grid) -> Stage:
        return _WholeRecording(grid, self.tuned, self.dt)

    def _check_can_stream(self) -> None:
        raise CannotStream("tonic's integrator takes whole recordings; EventCount can stream")


class _WholeRecording(Stage):
    def __init__(self, grid: Grid, threshold: int, dt: int) -> None:
        super().__init__(grid)
        self._threshold, self._dt = threshold, dt

    def process(self, form: EventFormat, columns: Columns, threads: int, is_last: bool) -> Any:
        grid = self.grid
        columns = checked_and_sorted(columns, grid.sensor_size)
        # Numbering the steps that hold events spares tonic empty frames and its 32-bit times.
        steps, numbers = np.unique(columns.t.astype(np.int64) // self._dt, return_inverse=True)
        if len(steps) * grid.width * grid.height > _MOST_BINS:
            raise ValueError("tonic's integrator holds every frame in memory; give shorter samples")
        # tonic drops the last step, so one more event opens a spare one.
        events = np.zeros(len(numbers) + 1, _TONIC_INPUT)
        events["t"] = np.append(numbers, len(steps))
        events["x"][:-1], events["y"][:-1] = grid.column_of[columns.x], grid.row_of[columns.y]
        events["p"][:-1] = columns.p > 0
        if (fired := self._integrate(events)) is None:
            return form.empty()
        fired = np.sort(fired, order=("t", "y", "x", "p"))
        times = (steps[fired["t"]] + 1) * self._dt
        form.check_times_fit(times)
        polarities = np.where(fired["p"], 1, -1 if columns.p.min() < 0 else 0)
        return form.events_of(Columns(fired["x"], fired["y"], times, polarities))

    def _integrate(self, events: np.ndarray) -> np.ndarray | None:
        from tonic.functional import integrator_downsample

        size = self.grid.width, self.grid.height
        try:
            return integrator_downsample(events, (*size, 2), size, 1, self._threshold)
        except ValueError as error:
            if "at least one array" not in str(error):  # How it says that nothing fired.
                raise
            return None

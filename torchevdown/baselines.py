"""Other libraries' methods as downscalers, so that they can be compared on equal terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchevdown.arguments import whole_number
from torchevdown.checks import checked_and_sorted
from torchevdown.downscalers.base import Downscaler, Factor
from torchevdown.downscalers.calibration import Knob
from torchevdown.events import Columns, Form
from torchevdown.grid import Grid
from torchevdown.streams import Stream

_HIGHEST_THRESHOLD = 10**6
_MOST_BINS = 200_000_000
_TONIC_INPUT = np.dtype([("x", "i4"), ("y", "i4"), ("t", "f8"), ("p", "?")])


class TonicIntegrator(Downscaler):
    """The integrator of `tonic.transforms.EventDownsampling` (Ghosh et al., 2023).

    A cell adds up ON minus OFF events. If the sum is `threshold` from zero at the end of a step,
    the cell fires once and starts again. tonic's code does that; the cells are those of the other
    methods, and the events keep their time origin and get the time of their step's end.

    Args:
        threshold: A whole number of events.
        dt: The time step, in microseconds.

    See `Downscaler` for the other arguments and the shapes. It cannot stream.
    """

    threshold: torch.Tensor

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        threshold: int = 8,
        dt: int = 1000,
    ) -> None:
        super().__init__(sensor_size, factor, target_size, fovea)
        self.dt = whole_number("dt (in microseconds)", dt, 1, 1_000_000)
        self._add_tunable("threshold", _checked_threshold(threshold))

    def _check_can_stream(self) -> None:
        raise ValueError("tonic's integrator takes whole recordings; EventCount can stream")

    def _knob(self) -> Knob:
        return Knob(self, "threshold", _HIGHEST_THRESHOLD, 1, is_whole=True)

    def _open(self, grid: Grid) -> Stream:
        return _WholeRecording(grid, _checked_threshold(self.threshold.item()), self.dt)

    def _settings(self) -> dict[str, Any]:
        return {"threshold": int(self.threshold), "dt": self.dt}


def _checked_threshold(threshold: Any) -> int:
    # At tonic's default of 0, every cell fires in every step.
    return whole_number("threshold", threshold, 1, _HIGHEST_THRESHOLD)


class _WholeRecording(Stream):
    def __init__(self, grid: Grid, threshold: int, dt: int) -> None:
        super().__init__(grid)
        self._threshold, self._dt = threshold, dt

    def _process(self, form: Form, columns: Columns, threads: int, is_last: bool) -> Any:
        grid = self._grid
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
        arrays, out = form.allocate(len(fired))
        off = -1 if columns.p.min() < 0 else 0
        out.x[:], out.y[:], out.t[:] = fired["x"], fired["y"], times
        out.p[:] = np.where(fired["p"], 1, off)
        return form.finish(arrays, len(fired))

    def _integrate(self, events: np.ndarray) -> np.ndarray | None:
        from tonic.functional import integrator_downsample

        size = self._grid.width, self._grid.height
        try:
            return integrator_downsample(events, (*size, 2), size, 1, self._threshold)
        except ValueError as error:
            if "at least one array" not in str(error):  # How it says that nothing fired.
                raise
            return None

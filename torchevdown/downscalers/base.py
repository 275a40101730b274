"""What every downscaler shares: its geometry, its checks, and the call built on its stream."""

import copy
import warnings
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Self

import torch

from torchevdown.arguments import whole_number
from torchevdown.checks import check_events, checked_and_sorted, extent
from torchevdown.downscalers.calibration import Calibration, Knob, find_calibration
from torchevdown.events import AnyEvents, Form
from torchevdown.grid import (
    LONGEST_SIDE,
    Fovea,
    Grid,
    Size,
    as_fovea,
    as_pair,
    as_sensor_size,
    make_grid,
)
from torchevdown.streams import Rejected, Stream

# Below this, starting a thread costs more than it saves.
EVENTS_PER_THREAD = 250_000
# Each thread reads all the events to find its own, so more than this only adds memory traffic.
MOST_THREADS = 8

Factor = int | Sequence[int]


class Downscaler(torch.nn.Module):
    """Turns the events of a sensor into those of a smaller one.

    A subclass supplies `_open`, which makes the stream of its method.

    Args:
        sensor_size: `(width, height)` or tonic's `(width, height, 2)`. `None` takes each sample's
            own extent.
        factor: Pixel `x` goes to cell `x // factor`. An integer, or an `(x, y)` pair.
        target_size: In place of `factor`: pixel `x` goes to cell `x * target width // width`.
        fovea: `(x, y, width, height)` on the sensor. The columns and rows that cross it keep their
            full resolution. The output grows by them, unless `target_size` fixes it.

    Shape:
        - Input: a structured array with fields `x`, `y`, `t` (microseconds) and `p`, or `Events`.
        - Output: events of the same kind and types, within `output_size`, sorted by time.
    """

    # What the latest `calibrate` set and reached.
    calibration: Calibration | None = None

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        if (factor is None) == (target_size is None):
            raise ValueError("give exactly one of factor and target_size")
        if isinstance(factor, Real | str):
            factor = (whole_number("factor", factor, 1, LONGEST_SIDE),) * 2
        self._sensor = None if sensor_size is None else as_sensor_size(sensor_size)
        self._factor = None if factor is None else as_pair("factor", factor)
        self._target = None if target_size is None else as_pair("target_size", target_size)
        if self._sensor and self._target and any(map(int.__gt__, self._target, self._sensor)):
            raise ValueError(f"target_size {self._target} is larger than the sensor {self._sensor}")
        self._fovea = None if fovea is None else as_fovea(fovea, self._sensor)
        if self._sensor and self._fovea:
            self._grid_for(self._sensor)  # Refuses a target_size with no room for the fovea.

    @property
    def sensor_size(self) -> tuple[int, int, int] | None:
        return None if self._sensor is None else (*self._sensor, 2)

    @property
    def factor(self) -> Size | None:
        return self._factor

    @property
    def target_size(self) -> Size | None:
        return self._target

    @property
    def fovea(self) -> Fovea | None:
        return self._fovea

    @property
    def output_size(self) -> tuple[int, int, int] | None:
        """`(width, height, 2)` of the output, or `None` if it depends on the sample."""
        if self._sensor is None:
            return None if self._target is None else (*self._target, 2)
        return self.grid.width, self.grid.height, 2

    @property
    def grid(self) -> Grid:
        """The map from pixels to cells."""
        if self._sensor is None:
            raise ValueError(
                "sensor_size=None takes the size from each whole sample, which only a plain call "
                "has; give sensor_size=(width, height)"
            )
        return self._grid_for(self._sensor)

    def forward(self, events: AnyEvents) -> AnyEvents:
        """Downscale one whole recording. Keeps no state, and never changes its input."""
        form = Form.of(events)
        columns = form.columns(events)
        if len(columns.t) == 0:
            return form.empty()
        grid = self._grid_for(self._sensor or extent(columns))
        threads = self._threads_for(len(columns.t))
        try:
            return self._open(grid)._push_and_flush(form, columns, threads)
        except Rejected:
            pass  # Outside the handler, so that an error about the events stands alone.
        columns = checked_and_sorted(columns, grid.sensor_size)
        return self._open(grid)._push_and_flush(form, columns, threads)

    def stream(self) -> Stream:
        """A stream with a copy of the present settings, for live data or very large files."""
        self._check_can_stream()
        return self._open(self.grid)

    def to_sensor(self, events: AnyEvents) -> AnyEvents:
        """A copy of output events, each moved to the sensor's pixel at the middle of its cell."""
        grid, form = self.grid, Form.of(events)
        columns = form.columns(events)
        if len(columns.t) == 0:
            return form.empty()
        check_events(columns, (grid.width, grid.height))
        arrays, out = form.allocate(len(columns.t))
        out.t[:], out.p[:] = columns.t, columns.p
        for name, centres in zip("xy", grid.centres, strict=True):
            pixels = centres[getattr(columns, name)]
            if (pixels.astype(form.dtype[name]) != pixels).any():
                raise OverflowError(
                    f"{name} reaches {pixels.max()} on the sensor, which does not fit its type, "
                    f"{form.dtype[name]}; give {name} as int16"
                )
            getattr(out, name)[:] = pixels
        return form.finish(arrays, len(columns.t))

    def calibrate(
        self, samples: Any, keep: float | None = None, *, rate: float | None = None
    ) -> Self:
        """Set the method's threshold or weight to meet a budget, and return this module.

        It lands within 2% on the samples, or else warns and takes the nearest value it found.
        `calibration` then holds what it reached. A call that fails changes nothing.

        Args:
            samples: A recording, or an iterable of recordings or of `(events, label)` pairs.
            keep: The wanted output events over input events, such as 0.05.
            rate: In place of `keep`: the wanted mean of output events per second.
        """
        knob, trial = self._knob(), copy.deepcopy(self)
        trial_knob = trial._knob()
        if knob is None or trial_knob is None:
            raise TypeError(
                f"{type(self).__name__} has no threshold or weight to calibrate; choose a method "
                "that has one, or chain this one with RandomSample"
            )
        trial._prefer_speed()
        found = find_calibration(trial, trial_knob, samples, keep, rate)
        if not found.is_on_target:
            unit, target = ("keep", keep) if rate is None else ("rate", rate)
            warnings.warn(
                f"the event count steps over {unit}={target:g}; the nearest is "
                f"{unit}={getattr(found, unit):.4g}, at {knob.name}={found.value:.6g}",
                stacklevel=2,
            )
        setattr(knob.owner, knob.name, found.value)
        self.calibration = found
        return self

    def extra_repr(self) -> str:
        geometry = {"factor": self._factor} if self._factor else {"target_size": self._target}
        fovea = {"fovea": self._fovea} if self._fovea else {}
        settings = {"sensor_size": self.sensor_size, **geometry, **fovea, **self._settings()}
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())

    def _open(self, grid: Grid) -> Stream:
        raise NotImplementedError

    def _check_can_stream(self) -> None:
        """Raise if the method needs the whole recording."""

    def _settings(self) -> dict[str, Any]:
        """The method's own constructor arguments, at their present values."""
        return {}

    def _knob(self) -> Knob | None:
        """The parameter that `calibrate` turns."""
        return None

    def _prefer_speed(self) -> None:
        """Switch to the fastest way to the same events. Called on the copy that is calibrated."""

    def _grid_for(self, sensor_size: Size) -> Grid:
        return make_grid(sensor_size, self._factor, self._target, self._fovea)

    def _threads_for(self, event_count: int) -> int:
        return max(1, min(event_count // EVENTS_PER_THREAD, torch.get_num_threads(), MOST_THREADS))

    def _add_tunable(self, name: str, value: Any, learnable: bool = False) -> None:
        tensor = torch.as_tensor(value, dtype=torch.float64, device="cpu")
        if learnable:
            self.register_parameter(name, torch.nn.Parameter(tensor))
        else:
            self.register_buffer(name, tensor)

    def __setattr__(self, name: str, value: Any) -> None:
        # Lets `down.threshold = 0.5` work, as it would on a plain attribute.
        if isinstance(value, Real) and isinstance(getattr(self, name, None), torch.Tensor):
            getattr(self, name).data.fill_(float(value))
        else:
            super().__setattr__(name, value)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """Follow `.to()` to another device, but keep the precision that the events depend on."""

        def move_only(tensor: torch.Tensor) -> torch.Tensor:
            device = fn(torch.empty(0, device=tensor.device)).device
            can_hold_doubles = device.type not in ("meta", "mps")
            return tensor.to(device) if can_hold_doubles else tensor

        return super()._apply(move_only, recurse)

import math
from typing import Any

from torchevdown.downscalers.base import Downscaler
from torchevdown.downscalers.calibration import Knob
from torchevdown.events import Columns, Form
from torchevdown.grid import Grid, Size, composed
from torchevdown.streams import Stream


class Chain(Downscaler):
    """Downscalers one after another, as one downscaler.

    A later stage with `sensor_size=None` takes the output size of the one before it. `grid` is the
    composed map, and `calibrate` turns the last stage that has a threshold or the like.

    See `Downscaler` for the shapes.
    """

    def __init__(self, *stages: Downscaler) -> None:
        if not stages:
            raise ValueError("a Chain needs at least one downscaler")
        for stage in stages:
            if not isinstance(stage, Downscaler):
                raise TypeError(f"{type(self).__name__} takes downscalers, got {stage!r}")
        super().__init__(stages[0].sensor_size, 1)
        self.stages = stages
        for index, stage in enumerate(stages):
            self.add_module(str(index), stage)
        factors = [stage.factor for stage in stages if stage.factor and not stage.fovea]
        across, down = (math.prod(factor[axis] for factor in factors) for axis in (0, 1))
        self._factor = (across, down) if len(factors) == len(stages) else None
        self._output = self._checked_output()

    @property
    def output_size(self) -> tuple[int, int, int] | None:
        return None if self._output is None else (*self._output, 2)

    def __repr__(self) -> str:
        return f"Chain({', '.join(map(repr, self.stages))})"

    def _checked_output(self) -> Size | None:
        size: Size | None = None
        for stage in self.stages:
            if size and stage._sensor not in (None, size):
                raise _misfit(stage, size)
            if size:
                grid = stage._grid_for(size)
                size = grid.width, grid.height
            elif stage.output_size:
                size = stage.output_size[:2]
        return size

    def _stage_grids(self, size: Size) -> tuple[Grid, ...]:
        grids = []
        for stage in self.stages:
            if stage._sensor and any(map(int.__gt__, size, stage._sensor)):
                raise _misfit(stage, size)
            grids.append(stage._grid_for(stage._sensor or size))
            size = grids[-1].width, grids[-1].height
        return tuple(grids)

    def _grid_for(self, sensor_size: Size) -> Grid:
        return composed(self._stage_grids(sensor_size))

    def _open(self, grid: Grid) -> Stream:
        pairs = zip(self.stages, self._stage_grids(grid.sensor_size), strict=True)
        return _ChainStream(grid, [(stage, stage._open(own_grid)) for stage, own_grid in pairs])

    def _check_can_stream(self) -> None:
        for stage in self.stages:
            stage._check_can_stream()

    def _knob(self) -> Knob | None:
        return next(filter(None, (stage._knob() for stage in reversed(self.stages))), None)

    def _prefer_speed(self) -> None:
        for stage in self.stages:
            stage._prefer_speed()


def _misfit(stage: Downscaler, size: Size) -> ValueError:
    return ValueError(
        f"{type(stage).__name__} has sensor_size={stage.sensor_size}, but the stage before it "
        f"gives {size[0]}x{size[1]}; give it that stage's output_size, or None"
    )


class _ChainStream(Stream):
    def __init__(self, grid: Grid, stages: list[tuple[Downscaler, Stream]]) -> None:
        super().__init__(grid)
        self._stages = stages

    def _process(self, form: Form, columns: Columns, threads: int, is_last: bool) -> Any:
        return self._pass_along(form, columns, threads > 1, is_last)

    def _release(self, form: Form, is_last: bool) -> Any:
        return self._pass_along(form, form.columns(form.empty()), False, is_last)

    def _pass_along(self, form: Form, columns: Columns, may_thread: bool, is_last: bool) -> Any:
        horizon, events = self._horizon, None
        for stage, stream in self._stages:
            if events is not None:
                form = Form.of(events)
                columns = form.columns(events)
            threads = stage._threads_for(len(columns.t)) if may_thread else 1
            events = stream._follow(form, columns, horizon, self._polarities, threads, is_last)
            horizon, self._polarities = stream._output_horizon(), stream._polarities
        return events

    def _output_horizon(self) -> int:
        return self._stages[-1][1]._output_horizon()

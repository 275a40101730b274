import dataclasses
import math
from collections.abc import Iterator

from torchevdown._coordinates import Step
from torchevdown._geometry import Geometry
from torchevdown._grid import Grid, Size, composed
from torchevdown._streams import ChainStage, Stage
from torchevdown.methods._base import Method
from torchevdown.methods._settings import Tunable


class Chain(Method):
    """Downscalers one after another, as one downscaler.

    `grid` is the composed map, and `calibrate` turns the last stage that has a threshold or the
    like. `factor`, `target_size`, `fovea` and `crop` describe the whole.

    Args:
        stages: A later one with `sensor_size=None` takes the output size of the one before it.

    Raises:
        TypeError: A stage is not a downscaler.
        ValueError: There is no stage, or one does not fit the output of the one before it.

    Example:
        >>> small = Chain(DensitySample((128, 128), threshold=5), LIFPool(None, factor=4))(events)
    """

    def __init__(self, *stages: Method) -> None:
        if not stages:
            raise ValueError("a Chain needs at least one downscaler")
        for stage in stages:
            if not isinstance(stage, Method):
                raise TypeError(f"{type(self).__name__} takes downscalers, got {stage!r}")
        self._stages = stages
        self._output = self._checked_output()
        self._set_geometry(self._whole_geometry())

    @property
    def stages(self) -> tuple[Method, ...]:
        """The downscalers, in their order."""
        return self._stages

    @property
    def output_size(self) -> tuple[int, int, int] | None:
        return None if self._output is None else (*self._output, 2)

    @property
    def grid(self) -> Grid:
        return self._grid_for(self.geometry.sensor_size or self.geometry.grid.sensor_size)

    def open(self, grid: Grid) -> Stage:
        return ChainStage(grid, [stage._stage(own) for stage, own in self._with_grids(grid)])

    def bytes_needed(self, event_count: int) -> int:
        return sum(stage.bytes_needed(event_count) for stage in self.stages)

    def __repr__(self) -> str:
        return f"Chain({', '.join(map(repr, self.stages))})"

    def _checked_output(self) -> Size | None:
        size: Size | None = None
        for stage in self.stages:
            if size and stage.geometry.sensor_size not in (None, size):
                raise _misfit(stage, size)
            if size:
                grid = stage._grid_for(size)
                size = grid.width, grid.height
            elif stage.output_size:
                size = stage.output_size[:2]
        return size

    def _whole_geometry(self) -> Geometry:
        sensor = self.stages[0].geometry.sensor_size
        parts = [stage.geometry for stage in self.stages if not stage.geometry.keeps_pixels]
        if len(parts) == 1:
            return dataclasses.replace(parts[0], sensor_size=sensor)
        crop = self._grid_for(sensor).crop if sensor else None
        factors = [part.factor for part in parts if part.factor and not part.fovea]
        if len(factors) < len(parts):
            return Geometry(sensor, target_size=self._output, crop=crop)
        across, down = (math.prod(factor[axis] for factor in factors) for axis in (0, 1))
        return Geometry(sensor, (across, down), crop=crop)

    def _stage_grids(self, size: Size) -> tuple[Grid, ...]:
        grids = []
        for stage in self.stages:
            own_size = stage.geometry.sensor_size
            if own_size and any(map(int.__gt__, size, own_size, strict=True)):
                raise _misfit(stage, size)
            grids.append(stage.grid if own_size else stage._grid_for(size))
            size = grids[-1].width, grids[-1].height
        return tuple(grids)

    def _grid_for(self, sensor_size: Size) -> Grid:
        return composed(self._stage_grids(sensor_size))

    def _steps(self, grid: Grid) -> list[Step]:
        return [step for stage, own in self._with_grids(grid) for step in stage._steps(own)]

    def _with_grids(self, grid: Grid) -> Iterator[tuple[Method, Grid]]:
        return zip(self.stages, self._stage_grids(grid.sensor_size), strict=True)

    def _stage(self, grid: Grid) -> Stage:
        return self.open(grid)  # Each stage does its own cropping.

    def _where_settings_are(self) -> str:
        return "each stage's are on its entry in `stages`"

    def _check_can_stream(self) -> None:
        for stage in self.stages:
            stage._check_can_stream()

    def _tunable(self) -> tuple[Method, str, Tunable] | None:
        return next(filter(None, (stage._tunable() for stage in reversed(self.stages))), None)

    def _prefer_speed(self) -> None:
        for stage in self.stages:
            stage._prefer_speed()


def _misfit(stage: Method, size: Size) -> ValueError:
    return ValueError(
        f"{type(stage).__name__} has sensor_size={stage.sensor_size}, but the stage before it "
        f"gives {size[0]}x{size[1]}; give it that stage's output_size, or None"
    )

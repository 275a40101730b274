import numpy as np

from torchevdown._events import Columns, EventFormat
from torchevdown._grid import Grid, make_grid
from torchevdown._kernels.hot_pixels import drop_hot_pixels
from torchevdown._streams import ChainStage, FunnelStage, Stage, run_on
from torchevdown.methods._samplers import Sampler
from torchevdown.methods._settings import real, setting


class HotPixelFilter(Sampler):
    """Drops the events of hot pixels, which it finds as it goes. Chain it before any method.

    A pixel is hot while it is over 20 events ahead of `rate`, and most of its neighbours are far
    quieter. So a flickering lamp stays, and a pixel that calms down comes back. `factor` is 1
    unless given.

    Example:
        >>> small = Chain(HotPixelFilter((128, 128)), EventCount(None, factor=4))(events)
    """

    rate: float = setting(
        default=400.0,
        check=real(0.01, 100_000, "events per second"),
        doc="In events per second. A pixel that stays under it is never hot.",
    )

    def open(self, grid: Grid) -> Stage:
        stage = _HotPixelStage(make_grid(grid.sensor_size, (1, 1), None), round(1e6 / self.rate))
        if (grid.width, grid.height) == grid.sensor_size:
            return stage
        return ChainStage(grid, [stage, FunnelStage(grid, merge=False)])


class _HotPixelStage(FunnelStage):
    def __init__(self, grid: Grid, period: int) -> None:
        super().__init__(grid, merge=False)
        pitch = grid.width + 2
        self._arguments = period, np.zeros(pitch * (grid.height + 2), np.int64), pitch

    def thin(self, form: EventFormat, moved: Columns, count: int) -> int:
        return run_on(drop_hot_pixels, moved, *self._arguments)

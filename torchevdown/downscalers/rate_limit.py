import numpy as np

from torchevdown.arguments import number, whole_number
from torchevdown.downscalers.base import Downscaler
from torchevdown.downscalers.chain import Chain
from torchevdown.downscalers.funnel import FunnelStream, run_on
from torchevdown.downscalers.samplers import LARGEST_SETTING, Sampler
from torchevdown.events import LATEST_TIME, Columns, Form
from torchevdown.grid import Grid
from torchevdown.kernels.rate_limit import keep_strongest
from torchevdown.streams import Stream

# The time of each event in the last window is kept.
LARGEST_CAP = 2**26


class RateLimit(Chain):
    """Holds any downscaler's output to a rate, and spends the budget on the strongest signal.

    No stretch of `window` microseconds holds more than `cap = rate * window / 1e6` events. While no
    stretch would hold more than half of that, the output is `down`'s own. As the scene gets busy,
    a cell needs more and more net events from `down` to send one, and as it calms down, fewer.

    Args:
        down: The downscaler, which is not changed. `calibrate` turns its threshold or weight.
        rate: In events per second.
        window: In microseconds. A longer one lets longer bursts through, and reacts more slowly.

    See `Downscaler` for the shapes.
    """

    def __init__(self, down: Downscaler, rate: float, *, window: int = 10_000) -> None:
        limiter = _Limiter(rate, window)
        super().__init__(down, limiter)
        self._rate, self._window, self._cap = limiter.rate, limiter.window, limiter.cap

    @property
    def down(self) -> Downscaler:
        return self.stages[0]

    @property
    def rate(self) -> float:
        return self._rate

    @property
    def window(self) -> int:
        return self._window

    @property
    def cap(self) -> int:
        """The most events in any one window."""
        return self._cap

    def __repr__(self) -> str:
        return f"RateLimit({self.down!r}, rate={self.rate!r}, window={self.window})"


class _Limiter(Sampler):
    def __init__(self, rate: float, window: int) -> None:
        super().__init__(None)
        self.rate = number("rate (in events per second)", rate, 0, LARGEST_SETTING)
        self.window = whole_number("window (in microseconds)", window, 1, LARGEST_SETTING)
        self.cap = int(round(self.rate * self.window / 1e6, 6))
        if not 1 <= self.cap <= LARGEST_CAP:
            raise ValueError(
                f"rate={rate:g} allows {self.cap:,} events in a window of {window} microseconds, "
                f"but that must be from 1 to {LARGEST_CAP:,}; change the rate or the window"
            )

    def _open(self, grid: Grid) -> Stream:
        return _LimitedStream(grid, self.window, self.cap)


class _LimitedStream(FunnelStream):
    def __init__(self, grid: Grid, window: int, cap: int) -> None:
        super().__init__(grid, merge=False)
        cells = grid.width * grid.height
        self._arguments = (
            window, grid.width, np.array([0.0, 1.0, 0.0]), np.array([-LATEST_TIME, 0], np.int64),
            np.empty(cap, np.int64), np.zeros(cells, np.float32), np.zeros(cells, np.int64),
        )  # fmt: skip

    def _thin(self, form: Form, moved: Columns, count: int) -> int:
        return run_on(keep_strongest, moved, *self._arguments)

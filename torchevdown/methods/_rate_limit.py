import numpy as np

from torchevdown.events import LATEST_TIME, Columns, EventFormat
from torchevdown.grid import Grid
from torchevdown.kernels.rate_limit import keep_strongest
from torchevdown.methods._base import Method
from torchevdown.methods._chain import Chain
from torchevdown.methods._samplers import LARGEST_SETTING, Sampler
from torchevdown.methods._settings import real, setting, whole
from torchevdown.streams import FunnelStage, Stage, run_on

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

    Raises:
        ValueError: The cap would be under 1 or over 2**26.

    Example:
        >>> small = RateLimit(Funnel((128, 128), factor=4), rate=10_000)(events)
    """

    def __init__(self, down: Method, rate: float, *, window: int = 10_000) -> None:
        limiter = _Limiter(None, rate=rate, window=window)
        super().__init__(down, limiter)
        self._limiter = limiter

    @property
    def down(self) -> Method:
        """The downscaler whose output is limited."""
        return self.stages[0]

    @property
    def rate(self) -> float:
        """In events per second."""
        return self._limiter.rate

    @property
    def window(self) -> int:
        """In microseconds."""
        return self._limiter.window

    @property
    def cap(self) -> int:
        """The most events in any one window."""
        return self._limiter.cap

    def __repr__(self) -> str:
        return f"RateLimit({self.down!r}, rate={self.rate!r}, window={self.window})"

    def _where_settings_are(self) -> str:
        return "the inner method's are on its `down`"


class _Limiter(Sampler):
    rate: float = setting(check=real(0, LARGEST_SETTING, "events per second"), is_fixed=True)
    window: int = setting(check=whole(1, LARGEST_SETTING, "microseconds"), is_fixed=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cap = int(round(self.rate * self.window / 1e6, 6))
        if not 1 <= self.cap <= LARGEST_CAP:
            raise ValueError(
                f"rate={self.rate:g} allows {self.cap:,} events in a window of {self.window} "
                f"microseconds, but that must be from 1 to {LARGEST_CAP:,}; change the rate or "
                "the window"
            )

    def open(self, grid: Grid) -> Stage:
        return _LimitedStage(grid, self.window, self.cap)


class _LimitedStage(FunnelStage):
    def __init__(self, grid: Grid, window: int, cap: int) -> None:
        super().__init__(grid, merge=False)
        cells = grid.width * grid.height
        self._arguments = (
            window, grid.width, np.array([0.0, 1.0, 0.0]), np.array([-LATEST_TIME, 0], np.int64),
            np.empty(cap, np.int64), np.zeros(cells, np.float32), np.zeros(cells, np.int64),
        )  # fmt: skip

    def thin(self, form: EventFormat, moved: Columns, count: int) -> int:
        return run_on(keep_strongest, moved, *self._arguments)

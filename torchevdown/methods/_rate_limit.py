from typing import Any

import numpy as np

from torchevdown._events import LATEST_TIME, Columns, EventFormat
from torchevdown._grid import Grid
from torchevdown._kernels.rate_limit import CELL, STATE, keep_strongest
from torchevdown._streams import FunnelStage, Stage, run_on
from torchevdown.methods._base import Method
from torchevdown.methods._chain import Chain
from torchevdown.methods._samplers import LARGEST_SETTING, Sampler
from torchevdown.methods._settings import real, setting, whole

# The time of each event in the last window is kept.
LARGEST_CAP = 2**26
# In microseconds. Each divides a millisecond, so packets of that length end with a slot.
_SLOTS = 1000, 500, 200, 100, 50, 20, 10, 5, 2


class RateLimit(Chain):
    """Holds any downscaler's output to a rate, and spends the budget on the strongest signal.

    No stretch of `window` microseconds holds more than `cap = rate * window / 1e6` events. While no
    stretch would hold more than half of that, the output is `down`'s own. As the scene gets busy,
    a cell needs more and more net events from `down` to send one, and as it calms down, fewer.
    The busiest cells yield first. Output waits for up to 1 ms, so that a flash is thinned evenly.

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
    """Holds back the events of the slot that is not over yet."""

    def __init__(self, grid: Grid, window: int, cap: int) -> None:
        super().__init__(grid, merge=False)
        slot = next((slot for slot in _SLOTS if 10 * slot <= window), 1)
        state = np.array([(window, slot, grid.width, -LATEST_TIME, 0, 0, 0, 0)], STATE)
        cells = np.zeros(grid.width * grid.height, CELL)
        self._arguments = state, cells, np.empty(cap, np.int64)
        self._held = Columns(*np.empty((4, 0), np.int64))

    def process(self, form: EventFormat, columns: Columns, threads: int, is_last: bool) -> Any:
        held, total = len(self._held.t), len(self._held.t) + len(columns.t)
        arrays, out = form.allocate(total)
        for column, values in zip(out, self._held, strict=True) if held else ():
            column[:held] = values
        if total > held:
            self.note_polarities(form, self.move(columns, out.select(slice(held, None)))[1])
        until = 2 * LATEST_TIME if is_last else self.watermark
        kept, done = run_on(keep_strongest, out, until, *self._arguments, np.empty(total, np.int8))
        self._held = Columns(*(column[done:].copy() for column in out))
        return form.finish(arrays, kept)

    def release(self, form: EventFormat, is_last: bool) -> Any:
        if len(self._held.t) == 0:
            return form.empty()
        return self.process(form, self._held.select(slice(0)), 1, is_last)

    def output_watermark(self) -> int:
        return self._held.t.item(0) if len(self._held.t) else self.watermark

"""A live camera's clock, which may be a 32-bit counter that wraps around."""

import numpy as np

_PERIOD = 2**32
# In microseconds. In a 64-bit column, only a step back of nearly a whole period is a wrap.
_LONGEST_PAUSE = 60_000_000


def unwrapped(times: np.ndarray, now: int | None, has_32_bits: bool) -> np.ndarray:
    """int64 times, each moved on by the whole periods that bring it near `now` or the first."""
    if not -_PERIOD // 2 <= times.min() <= times.max() < _PERIOD:
        return times
    now = int(times[0]) if now is None else now
    nearest = now + (times - now + _PERIOD // 2) % _PERIOD - _PERIOD // 2
    is_wrap = nearest > times
    if not has_32_bits:
        is_wrap &= abs(nearest - now) <= _LONGEST_PAUSE
    return np.where(is_wrap, nearest, times)

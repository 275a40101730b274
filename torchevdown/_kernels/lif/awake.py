"""The awake cells, side by side in blocks of sixteen.

Events are first counted, by cell and step. Then each block goes through a whole period of steps in
the processor's registers. Only the few steps with a spike or a held neuron pay for those.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, uint64

from torchevdown._kernels import simd
from torchevdown._kernels.compiler import inline
from torchevdown._kernels.lif.step import TRACE_FLOOR, Rule, integrate, step_gain
from torchevdown._kernels.simd import WIDTH

# In steps. Cells fall asleep only at its end.
PERIOD = 32
# The rows of a block. Each of the first four has an OFF row, then an ON row. A neuron is held until
# its step READY, and a cell's traces until its step START. Both count from the period's beginning.
V, EXC, INH, READY, START = (row * WIDTH for row in range(0, 10, 2))
GAIN = START + WIDTH
BLOCK = GAIN + WIDTH
# A block's counts are an OFF and an ON row of bytes for each step. The padding spreads the blocks
# over the sets of the cache.
COUNTS_BLOCK = (2 * PERIOD + 4) * WIDTH
FULL = 255
MOST_SPIKES = 2 * WIDTH * PERIOD


@inline
def place_of(slot: int) -> int:
    return (slot >> 4) * BLOCK + (slot & (WIDTH - 1))


@inline
def counter_of(slot: int) -> int:
    """Where the cell's OFF count of the first step lies. The block before the first is FULL."""
    return ((slot >> 4) + 1) * COUNTS_BLOCK + (slot & (WIDTH - 1))


@inline
def slot_of(counter: int) -> int:
    return (counter // COUNTS_BLOCK - 1) * WIDTH + (counter & (WIDTH - 1))


@inline
def inh_row(on: int, is_tied: bool) -> int:
    return EXC + (1 - on) * WIDTH if is_tied else INH + on * WIDTH


@inline
def lanes_in_use(block: int, awake: int) -> int:
    return (1 << min(awake - block * WIDTH, WIDTH)) - 1


@inline
def _load_pair(pool: np.ndarray, at: int) -> tuple[Any, Any]:
    return simd.load(pool, at), simd.load(pool, at + WIDTH)


@inline
def _store_pair(pool: np.ndarray, at: int, pair: tuple[Any, Any]) -> None:
    simd.store(pool, at, pair[0])
    simd.store(pool, at + WIDTH, pair[1])


@inline
def _decayed(traces: tuple[Any, Any], decay: float) -> tuple[Any, Any]:
    return traces[0] * decay + TRACE_FLOOR, traces[1] * decay + TRACE_FLOOR


@inline
def _where(bits: tuple[int, int], chosen: Any, otherwise: Any) -> tuple[Any, Any]:
    return (
        simd.where(bits[0], chosen[0], otherwise[0]),
        simd.where(bits[1], chosen[1], otherwise[1]),
    )


@inline
def _above(pair: tuple[Any, Any], limit: float) -> tuple[int, int]:
    return pair[0] > limit, pair[1] > limit


@inline
def _any_above(pair: tuple[Any, Any], limit: float) -> bool:
    return (simd.where(pair[0] > pair[1], pair[0], pair[1]) > limit) != 0


@inline
def _gain(rule: Rule, traces: Any) -> tuple[Any, Any]:
    return step_gain(rule, traces, simd.where(traces < 1e3, traces, 1e3))


@inline
def _stepped(rule: Rule, v: Any, exc: Any, inh: Any, is_tied: bool) -> tuple[Any, Any]:
    inh = (exc[1], exc[0]) if is_tied else inh
    off_gain = _gain(rule, exc[0] + inh[0])
    on_gain = off_gain if is_tied else _gain(rule, exc[1] + inh[1])
    off = integrate(rule, v[0], exc[0], inh[0], off_gain)
    return off, integrate(rule, v[1], exc[1], inh[1], on_gain)


@inline
def run_block(
    rule: Rule, state: Any, block: int, steps: Any, out: Any, count: int, is_tied: bool
) -> int:
    """Run some steps of the period that `began`, and return the output's new length."""
    (pool, counts, cell_in, exc_kick, inh_kick), (first, stop, began, dt) = state, steps
    at = block * BLOCK
    v, exc, inh = _load_pair(pool, at + V), _load_pair(pool, at + EXC), _load_pair(pool, at + INH)
    gain = simd.load(pool, at + GAIN)
    any_is_held = _any_above(_load_pair(pool, at + READY), float32(first))
    for step in range(first, stop):
        counter = counter_of(block * WIDTH) + 2 * WIDTH * step
        off, on = simd.take_bytes(counts, counter), simd.take_bytes(counts, counter + WIDTH)
        exc = exc[0] + off * (gain * exc_kick), exc[1] + on * (gain * exc_kick)
        inh = inh[0] + on * (gain * inh_kick), inh[1] + off * (gain * inh_kick)
        new_v = _stepped(rule, v, exc, inh, is_tied)
        new_exc, new_inh = _decayed(exc, rule.exc_decay), _decayed(inh, rule.inh_decay)
        if any_is_held:
            ready, waits = _load_pair(pool, at + READY), simd.load(pool, at + START) > step
            new_v = _where(_above(ready, float32(step)), v, new_v)
            new_exc = _where((waits, waits), exc, new_exc)
            new_inh = _where((waits, waits), inh, new_inh)
            any_is_held = _any_above(ready, float32(step + 1))
        v, exc, inh = new_v, new_exc, new_inh
        if _any_above(v, rule.threshold):
            fired, end = _above(v, rule.threshold), float32(step + 1) + rule.hold
            v, any_is_held = _where(fired, (rule.reset, rule.reset), v), True
            _store_pair(pool, at + READY, _where(fired, (end, end), _load_pair(pool, at + READY)))
            bits = fired[0] | fired[1] << WIDTH
            while bits:
                bit, bits = trailing_zeros(bits), bits & (bits - 1)
                cell = cell_in[uint64(block * WIDTH + (bit & (WIDTH - 1)))]
                out[0][uint64(count)] = 2 * cell + (bit >> 4)
                out[1][uint64(count)] = began + (step + 1) * dt
                count += 1
    _store_pair(pool, at + V, v)
    _store_pair(pool, at + EXC, exc)
    if not is_tied:
        _store_pair(pool, at + INH, inh)
    return count

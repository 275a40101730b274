"""LIF pooling, at a cost that follows the events.

Only awake cells are stepped. They are packed side by side in a pool, sixteen to a vector. A cell
sleeps while it cannot fire without new input, and jumps over the gap at its next event. Whether a
cell sleeps depends only on its own events, so neither chunks nor threads change the output.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy import float32, uint64

from torchevdown._kernels import simd
from torchevdown._kernels.cells import Block, Cells
from torchevdown._kernels.compiler import inline, kernel_variant
from torchevdown._kernels.lif_step import (
    TRACE_FLOOR,
    Rule,
    can_sleep,
    cannot_fire,
    integrate,
    jump,
    jump_table,
    step_gain,
)
from torchevdown._kernels.simd import WIDTH

# The pool is blocks of rows of WIDTH cells. Each of the first four has an OFF row, then an ON row.
_V, _EXC, _INH, _HOLD, _IDLE = (row * WIDTH for row in range(0, 10, 2))
_BLOCK = _IDLE + WIDTH
# A sleeping cell's neurons, OFF then ON, as they were at the start of the step `since`.
_SLEEPER = np.dtype(
    [("v", "f4", 2), ("exc", "f4", 2), ("inh", "f4", 2), ("since", "i8")], align=True
)
_PROGRESS = np.dtype([("step", "i8"), ("awake", "i8")], align=True)

# Waking a cell and putting it back costs about as much as this many of its steps.
_PATIENCE = 32
_NO_MORE_EVENTS = 2**62
_NO_EVENTS = np.empty(0, np.int64)
_RULE_LENGTH = len(Rule._fields)


class CompiledRule:
    """A rule and its jump table, as the loop takes them."""

    def __init__(self, rule: Rule) -> None:
        self.constants = np.array(rule, np.float32)
        self.table = jump_table(rule)
        self.has_one_decay = rule.exc_decay == rule.inh_decay


class LIFCells(Cells):
    """An event adds `gains[cell]` times `exc_kick` or `inh_kick` to a trace."""

    def __init__(
        self,
        rule: CompiledRule,
        gains: np.ndarray,
        exc_kick: float,
        inh_kick: float,
        dt: int,
        origin: int,
    ) -> None:
        super().__init__()
        # In the paper's mutual network, one neuron's inhibition is the other's excitation.
        is_tied = exc_kick == inh_kick and rule.has_one_decay
        self._kernel = _run_tied if is_tied else _run_free
        count = len(gains)
        pool = np.zeros((count // WIDTH + 2) * _BLOCK, np.float32)
        # Vectors that straddle cache lines take twice as long.
        pool = pool[-pool.__array_interface__["data"][0] // 4 % WIDTH :]
        self._arguments = (
            rule.constants, rule.table, gains, exc_kick, inh_kick, dt, origin // dt * dt,
            np.zeros(1, _PROGRESS), pool,
            np.zeros(count, np.int32), np.empty(count, np.int32), np.zeros(count, _SLEEPER),
        )  # fmt: skip

    def feed(self, blocks: Iterable[Block]) -> None:
        for keys, times in blocks:
            if len(keys):
                self._run(keys, times, times[-1])

    def settle(self, watermark: int) -> int:
        self._run(_NO_EVENTS, _NO_EVENTS, watermark)
        return watermark + 1

    def finish(self, watermark: int) -> None:
        self._run(_NO_EVENTS, _NO_EVENTS, _NO_MORE_EVENTS)

    def _run(self, keys: np.ndarray, times: np.ndarray, watermark: int) -> None:
        out, done = self.output, 0
        while True:
            done, out.count, room_needed = self._kernel(
                keys, times, done, watermark, *self._arguments, out.keys, out.times, out.count
            )
            if not room_needed:
                return
            out.grow(room_needed)


@inline
def _place(slot: int) -> int:
    return (slot >> 4) * _BLOCK + (slot & (WIDTH - 1))


@inline
def _inh_row(on: int, is_tied: bool) -> int:
    return _EXC + (1 - on) * WIDTH if is_tied else _INH + on * WIDTH


@inline
def _gain(rule: Rule, exc: Any, inh: Any) -> tuple[Any, Any]:
    conductance = rule.shunt * (exc + inh)
    capped = simd.where(conductance < 1e3, conductance, 1e3)
    return conductance, step_gain(rule, conductance, capped)


@inline
def _step_neurons(rule: Rule, pool: np.ndarray, at: int, exc: Any, inh: Any, gain: Any) -> int:
    """Step one row of neurons, and return a bit for each that fired."""
    v, hold = simd.load(pool, at + _V), simd.load(pool, at + _HOLD)
    v = simd.where(hold > 0.0, rule.reset, integrate(rule, v, exc, inh, gain[0], gain[1]))
    fired = v > rule.threshold
    simd.store(pool, at + _V, simd.where(fired, rule.reset, v))
    simd.store(pool, at + _HOLD, simd.where(fired, rule.hold, hold - 1.0))
    simd.store(pool, at + _EXC, exc * rule.exc_decay + TRACE_FLOOR)
    return fired


@inline
def _step_block(rule: Rule, pool: np.ndarray, at: int, is_tied: bool) -> int:
    """Returns a bit for each OFF neuron that fired, and above them one for each ON neuron."""
    off_exc, on_exc = simd.load(pool, at + _EXC), simd.load(pool, at + _EXC + WIDTH)
    off_inh = simd.load(pool, at + _inh_row(0, is_tied))
    on_inh = simd.load(pool, at + _inh_row(1, is_tied))
    off_gain = on_gain = _gain(rule, off_exc, off_inh)
    if not is_tied:
        on_gain = _gain(rule, on_exc, on_inh)
        simd.store(pool, at + _INH, off_inh * rule.inh_decay + TRACE_FLOOR)
        simd.store(pool, at + _INH + WIDTH, on_inh * rule.inh_decay + TRACE_FLOOR)
    fired = _step_neurons(rule, pool, at, off_exc, off_inh, off_gain)
    return fired | _step_neurons(rule, pool, at + WIDTH, on_exc, on_inh, on_gain) << WIDTH


@inline
def _may_rest(rule: Rule, pool: np.ndarray, at: int, on: int, is_over: bool, is_tied: bool) -> int:
    row = at + on * WIDTH
    v, exc = simd.load(pool, row + _V), simd.load(pool, row + _EXC)
    if is_over:
        return cannot_fire(rule, v, exc)
    is_free = simd.load(pool, row + _HOLD) < 1.0
    return is_free & can_sleep(rule, v, exc, simd.load(pool, at + _inh_row(on, is_tied)))


@inline
def _put_to_sleep(
    rule: Rule, state: Any, awake: int, step: int, is_over: bool, is_tied: bool
) -> int:
    """Take the cells that have been idle since the last time out of the pool."""
    pool, place_of, cell_in, sleepers = state
    for block in range((awake - 1) >> 4, -1, -1):
        at = block * _BLOCK
        idle = simd.load(pool, at + _IDLE)
        simd.store(pool, at + _IDLE, idle + 1.0)
        leaving = (idle > 0.0) & ((1 << min(awake - block * WIDTH, WIDTH)) - 1)
        for on in range(2):
            leaving &= _may_rest(rule, pool, at, on, is_over, is_tied)
        while leaving:
            lane = 63 - leading_zeros(leaving)
            leaving ^= 1 << lane
            awake -= 1
            slot, place, last = block * WIDTH + lane, at + lane, _place(awake)
            cell, moved = uint64(cell_in[uint64(slot)]), cell_in[uint64(awake)]
            sleeper = sleepers[cell]
            sleeper.since = step
            for on in range(2):
                sleeper.v[on] = pool[uint64(place + _V + on * WIDTH)]
                sleeper.exc[on] = pool[uint64(place + _EXC + on * WIDTH)]
                sleeper.inh[on] = pool[uint64(place + _inh_row(on, is_tied))]
            for row in range(0, _BLOCK, WIDTH):
                pool[uint64(place + row)] = pool[uint64(last + row)]
                pool[uint64(last + row)] = 0
            cell_in[uint64(slot)], place_of[uint64(moved)] = moved, place + 1
            place_of[cell] = 0
    return awake


@inline
def _catch_up(rule: Rule, table: np.ndarray, sleeper: Any, steps: int) -> None:
    while True:
        length = min(steps, len(table) - 1)
        row, largest = table[uint64(length)], float32(0)
        for on in range(2):
            v, exc, inh = jump(rule, row, sleeper.v[on], sleeper.exc[on], sleeper.inh[on])
            sleeper.v[on], sleeper.exc[on], sleeper.inh[on] = v, exc, inh
            largest = max(largest, max(exc, inh))
        steps -= length
        if steps == 0:
            return
        if largest * max(rule.exc_tail, rule.inh_tail) < 1e-7:
            leak = rule.leak * float32(steps)
            keep = math.exp(-leak) if leak < 30 else float32(0)
            for on in range(2):
                sleeper.v[on] *= keep
                sleeper.exc[on] = sleeper.inh[on] = 0
            return


@inline
def _wake(state: Any, cell: int, slot: int) -> None:
    pool, place_of, cell_in, sleepers = state
    place, sleeper = _place(slot), sleepers[uint64(cell)]
    place_of[uint64(cell)], cell_in[uint64(slot)] = place + 1, cell
    pool[uint64(place + _IDLE)] = 0
    for on in range(2):
        pool[uint64(place + _V + on * WIDTH)] = sleeper.v[on]
        pool[uint64(place + _EXC + on * WIDTH)] = sleeper.exc[on]
        pool[uint64(place + _INH + on * WIDTH)] = sleeper.inh[on]


def _run_for(is_tied: bool) -> Any:
    @kernel_variant("tied" if is_tied else "free")
    def run(
        keys: np.ndarray,
        times: np.ndarray,
        index: int,
        watermark: int,
        constants: np.ndarray,
        table: np.ndarray,
        gains: np.ndarray,
        exc_kick: float,
        inh_kick: float,
        dt: int,
        origin: int,
        progress: np.ndarray,
        pool: np.ndarray,
        place_of: np.ndarray,
        cell_in: np.ndarray,
        sleepers: np.ndarray,
        out_keys: np.ndarray,
        out_times: np.ndarray,
        count: int,
    ) -> tuple[int, int, int]:
        """Take the events from `index` on, and run every step that ends by `watermark`.

        `place_of` is one more than a cell's place in the pool, or 0 while it sleeps. Returns how
        far it got, the output's length, and how much room it needs to go on (0 when done).
        """
        rule = Rule(*to_fixed_tuple(constants, _RULE_LENGTH))
        state = pool, place_of, cell_in, sleepers
        step, awake = progress[0].step, progress[0].awake
        room_needed = 0
        while True:
            if awake == 0:
                if index == len(keys):
                    break
                step = (times[uint64(index)] - origin) // dt
            end = origin + (step + 1) * dt
            while index < len(keys) and times[uint64(index)] < end:
                cell, on = keys[uint64(index)] >> 1, keys[uint64(index)] & 1
                index += 1
                gain = gains[uint64(cell)]
                exc, inh = gain * float32(exc_kick), gain * float32(inh_kick)
                place = place_of[uint64(cell)] - 1
                if place >= 0:
                    pool[uint64(place + _EXC + on * WIDTH)] += exc
                    if not is_tied:
                        pool[uint64(place + _INH + (1 - on) * WIDTH)] += inh
                    pool[uint64(place + _IDLE)] = 0
                    continue
                sleeper = sleepers[uint64(cell)]
                gap, sleeper.since = step - sleeper.since, step
                _catch_up(rule, table, sleeper, gap)
                sleeper.exc[uint64(on)] += exc
                sleeper.inh[uint64(1 - on)] += inh
                is_quiet = gap >= _PATIENCE
                for side in range(2):
                    is_quiet &= can_sleep(
                        rule, sleeper.v[side], sleeper.exc[side], sleeper.inh[side]
                    )
                if not is_quiet:
                    _wake(state, cell, awake)
                    awake += 1
            if end > watermark:
                break
            if count + 2 * awake > len(out_keys):
                room_needed = 2 * awake
                break
            for block in range((awake + WIDTH - 1) >> 4):
                at = block * _BLOCK
                fired = _step_block(rule, pool, at, is_tied)
                while fired:
                    bit = trailing_zeros(fired)
                    fired &= fired - 1
                    cell = cell_in[uint64(block * WIDTH + (bit & (WIDTH - 1)))]
                    out_keys[uint64(count)], out_times[uint64(count)] = 2 * cell + (bit >> 4), end
                    count += 1
            step += 1
            if step & (_PATIENCE - 1) == 0:
                awake = _put_to_sleep(
                    rule, state, awake, step, watermark == _NO_MORE_EVENTS, is_tied
                )
        progress[0].step, progress[0].awake = step, awake
        return index, count, room_needed

    return run


_run_tied, _run_free = _run_for(True), _run_for(False)

"""The sleeping cells: how they take an event, wake up and fall asleep."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy import float32, uint64

from torchevdown._kernels import simd
from torchevdown._kernels.compiler import inline
from torchevdown._kernels.lif.awake import (
    BLOCK,
    COUNTS_BLOCK,
    EXC,
    GAIN,
    INH,
    PERIOD,
    READY,
    START,
    V,
    counter_of,
    inh_row,
    lanes_in_use,
    place_of,
)
from torchevdown._kernels.lif.step import Rule, can_sleep, cannot_fire, jump
from torchevdown._kernels.simd import WIDTH

# A cell's neurons, OFF then ON, as they were at the start of the step `since`.
SLEEPER = np.dtype(
    [("v", "f4", 2), ("exc", "f4", 2), ("inh", "f4", 2), ("since", "i8")], align=True
)


@inline
def _caught_up(rule: Rule, table: np.ndarray, sleeper: Any, steps: int, is_tied: bool) -> Any:
    """The potential and the traces of both neurons, so many steps on."""
    off = sleeper.v[0], sleeper.exc[0], sleeper.exc[1] if is_tied else sleeper.inh[0]
    on = sleeper.v[1], sleeper.exc[1], sleeper.exc[0] if is_tied else sleeper.inh[1]
    while True:
        length = min(steps, len(table) - 1)
        row = table[uint64(length)]
        off, on = jump(rule, row, off, is_tied), jump(rule, row, on, is_tied)
        steps -= length
        if steps == 0:
            return off, on
        if (off[1] + off[2] + on[1] + on[2]) * max(rule.exc_tail, rule.inh_tail) < 1e-7:
            leak, zero = rule.leak * float32(steps), float32(0)
            keep = math.exp(-leak) if leak < 30 else zero
            return (off[0] * keep, zero, zero), (on[0] * keep, zero, zero)


@inline
def take_event(
    rule: Rule, table: np.ndarray, sleeper: Any, step: int, on: int, kicks: Any, is_tied: bool
) -> bool:
    """Returns whether the cell sleeps on."""
    (off_v, off_exc, off_inh), (on_v, on_exc, on_inh) = _caught_up(
        rule, table, sleeper, step - sleeper.since, is_tied
    )
    (exc, inh), is_on, is_off = kicks, float32(on), float32(1 - on)
    is_quiet = off_exc + on_exc < exc * rule.quiet_trace
    off_exc, on_exc = off_exc + is_off * exc, on_exc + is_on * exc
    off_inh, on_inh = (
        (on_exc, off_exc) if is_tied else (off_inh + is_on * inh, on_inh + is_off * inh)
    )
    sleeper.since, sleeper.v[0], sleeper.v[1] = step, off_v, on_v
    sleeper.exc[0], sleeper.exc[1] = off_exc, on_exc
    if not is_tied:
        sleeper.inh[0], sleeper.inh[1] = off_inh, on_inh
    is_quiet &= can_sleep(rule, off_v, off_exc, off_inh)
    return is_quiet & can_sleep(rule, on_v, on_exc, on_inh)


@inline
def wake(
    pool: np.ndarray, counts: np.ndarray, sleeper: Any, slot: int, gain: float, is_tied: bool
) -> None:
    place, start = place_of(slot), float32(sleeper.since & (PERIOD - 1))
    if slot & (WIDTH - 1) == 0:
        pool[place : place + BLOCK] = 0
        counts[counter_of(slot) : counter_of(slot) + COUNTS_BLOCK] = 0
    pool[uint64(place + START)], pool[uint64(place + GAIN)] = start, gain
    for on in range(2):
        row = place + on * WIDTH
        pool[uint64(row + V)], pool[uint64(row + READY)] = sleeper.v[on], start
        pool[uint64(row + EXC)] = sleeper.exc[on]
        if not is_tied:
            pool[uint64(row + INH)] = sleeper.inh[on]


@inline
def _end_period(
    rule: Rule, pool: np.ndarray, at: int, exc_kick: float, is_over: bool, is_tied: bool
) -> int:
    """Set a block's clocks back, and return a bit for each cell that may sleep."""
    excitation = simd.load(pool, at + EXC) + simd.load(pool, at + EXC + WIDTH)
    is_quiet = excitation < simd.load(pool, at + GAIN) * (exc_kick * rule.quiet_trace)
    may_sleep = -1 if is_over else is_quiet
    simd.store(pool, at + START, excitation * 0.0)
    for on in range(2):
        row = at + on * WIDTH
        v, exc = simd.load(pool, row + V), simd.load(pool, row + EXC)
        ready = simd.load(pool, row + READY) - PERIOD
        simd.store(pool, row + READY, ready)
        if is_over:
            may_sleep &= cannot_fire(rule, v, exc)
        else:
            inh = simd.load(pool, at + inh_row(on, is_tied))
            may_sleep &= (ready < 1.0) & can_sleep(rule, v, exc, inh)
    return may_sleep


@inline
def put_to_sleep(
    rule: Rule, state: Any, awake: int, step: int, exc_kick: float, is_over: bool, is_tied: bool
) -> int:
    """End a period, and fill the places of the cells that leave. Returns how many stay."""
    pool, counters, cell_in, sleepers = state
    for block in range((awake - 1) >> 4, -1, -1):
        leaving = _end_period(rule, pool, block * BLOCK, exc_kick, is_over, is_tied)
        leaving &= lanes_in_use(block, awake)
        while leaving:
            lane = 63 - leading_zeros(leaving)
            leaving ^= 1 << lane
            awake -= 1
            slot, place, last = block * WIDTH + lane, block * BLOCK + lane, place_of(awake)
            cell, moved = uint64(cell_in[uint64(slot)]), cell_in[uint64(awake)]
            sleeper = sleepers[cell]
            sleeper.since = step
            for on in range(2):
                sleeper.v[on] = pool[uint64(place + V + on * WIDTH)]
                sleeper.exc[on] = pool[uint64(place + EXC + on * WIDTH)]
                if not is_tied:
                    sleeper.inh[on] = pool[uint64(place + INH + on * WIDTH)]
            for row in range(0, BLOCK, WIDTH):
                if row != START and not (is_tied and INH <= row < READY):
                    pool[uint64(place + row)] = pool[uint64(last + row)]
                    pool[uint64(last + row)] = 0  # An empty lane is still stepped.
            cell_in[uint64(slot)], counters[uint64(moved)] = moved, counter_of(slot)
            counters[cell] = 0
    return awake

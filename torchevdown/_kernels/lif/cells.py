"""The loop that hands each event to its cell, awake or asleep, and runs the steps."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy import float32, uint64

from torchevdown._kernels.cells import Block, Cells
from torchevdown._kernels.compiler import fixed_types, inline, kernel_variant
from torchevdown._kernels.lif.asleep import SLEEPER, put_to_sleep, take_event, wake
from torchevdown._kernels.lif.awake import (
    BLOCK,
    COUNTS_BLOCK,
    EXC,
    FULL,
    INH,
    MOST_SPIKES,
    PERIOD,
    counter_of,
    place_of,
    run_block,
    slot_of,
)
from torchevdown._kernels.lif.step import Rule, jump_table
from torchevdown._kernels.simd import WIDTH

# `block` is the next to go on from `step`. The events from `first` to `last` are set aside.
_PROGRESS = np.dtype([(name, "i8") for name in ("step", "awake", "block", "first", "last")])
_MOST_SET_ASIDE = 1024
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
        blocks = count // WIDTH + 2
        pool = np.empty(blocks * BLOCK, np.float32)
        counts = np.empty(blocks * COUNTS_BLOCK, np.uint8)
        counts[:COUNTS_BLOCK] = FULL
        self._arguments = (
            rule.constants, rule.table, gains, exc_kick, inh_kick, dt, origin // dt * dt,
            np.zeros(1, _PROGRESS), pool, counts, np.empty(_MOST_SET_ASIDE, np.int64),
            np.zeros(count, np.int32), np.empty(count, np.int32), np.zeros(count, SLEEPER),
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
            done, out.count, is_done = self._kernel(
                keys, times, done, watermark, *self._arguments, out.keys, out.times, out.count
            )
            if is_done:
                return
            out.grow()


@inline
def _step_of(time: int, dt: int) -> int:
    """`time // dt` within a period, by a multiplication."""
    return time * ((1 << 45) // dt + 1) >> 45


@inline
def _first_from(times: np.ndarray, start: int, stop: int, time: int) -> int:
    """A binary search with no branch on the times."""
    span = stop - start
    while span > 1:
        half = span >> 1
        start, span = start + (half & times[uint64(start + half - 1)] - time >> 63), span - half
    return start + (times[uint64(start)] < time)


@inline
def _count_events(
    keys: np.ndarray,
    times: np.ndarray,
    index: int,
    began: int,
    dt: int,
    counters: np.ndarray,
    counts: np.ndarray,
    aside: np.ndarray,
) -> tuple[int, Any]:
    """Count the period's events. Those of a sleeping cell, or a FULL count, are set aside.

    Returns how far it got, and how many it set aside, as `key * PERIOD + step`.
    """
    stop, last = min(len(keys), index + len(aside)), uint64(0)
    stop = _first_from(times, index, stop, began + PERIOD * dt)
    for at in range(uint64(index), uint64(stop)):
        key, step = keys[at], _step_of(times[at] - began, dt)
        counter = uint64(counters[uint64(key >> 1)] + (2 * step + (key & 1)) * WIDTH)
        count = counts[counter]
        is_full = np.uint8(count == FULL)
        counts[counter], aside[last] = count + 1 - is_full, at
        last += uint64(is_full)
    for place in range(last):
        event = uint64(aside[place])
        aside[place] = keys[event] * PERIOD + _step_of(times[event] - began, dt)
    return stop, np.int64(last)


def _run_for(is_tied: bool) -> Any:
    @fixed_types
    @kernel_variant("tied" if is_tied else "free")
    def run(
        keys: np.ndarray,
        times: np.ndarray,
        index: int,
        watermark: int,
        constants: np.ndarray,
        table: np.ndarray,
        gains: np.ndarray,
        exc_kick: Any,
        inh_kick: Any,
        dt: int,
        origin: int,
        progress: np.ndarray,
        pool: np.ndarray,
        counts: np.ndarray,
        aside: np.ndarray,
        counters: np.ndarray,
        cell_in: np.ndarray,
        sleepers: np.ndarray,
        out_keys: np.ndarray,
        out_times: np.ndarray,
        count: int,
    ) -> tuple[int, int, bool]:
        """Take the events from `index` on, and run every step that ends by `watermark`.

        Returns how far it got, the output's length, and False if that needs more room to go on.
        """
        rule, at = Rule(*to_fixed_tuple(constants, _RULE_LENGTH)), progress[0]
        pool = pool[-np.int64(pool.ctypes.data) // 4 & (WIDTH - 1) :]
        exc_kick, inh_kick = float32(exc_kick), float32(inh_kick)
        last_step = (watermark - origin) // dt
        while True:
            if at.awake == 0 and at.first == at.last:
                if index == len(keys):
                    return index, count, True
                at.step = (times[uint64(index)] - origin) // dt
            period, now = at.step & -PERIOD, at.step & (PERIOD - 1)
            began, stop = origin + period * dt, min(last_step - period, PERIOD)
            first, last, awake = at.first, at.last, at.awake
            while True:
                if first == last:
                    if index == len(keys) or times[uint64(index)] >= began + PERIOD * dt:
                        break
                    first = 0
                    index, last = _count_events(
                        keys, times, index, began, dt, counters, counts, aside
                    )
                    continue
                entry = aside[uint64(first)]
                cell, on, step = uint64(entry >> 6), entry >> 5 & 1, entry & (PERIOD - 1)
                gain, counter = gains[cell], counters[cell]
                if counter == 0:
                    kicks = gain * exc_kick, gain * inh_kick
                    if not take_event(
                        rule, table, sleepers[cell], period + step, on, kicks, is_tied
                    ):
                        wake(pool, counts, sleepers[cell], awake, gain, is_tied)
                        counters[cell], cell_in[uint64(awake)] = counter_of(awake), cell
                        awake += 1
                elif counts[uint64(counter + (2 * step + on) * WIDTH)] < FULL:
                    counts[uint64(counter + (2 * step + on) * WIDTH)] += 1
                elif step == now:
                    place = place_of(slot_of(counter))
                    pool[uint64(place + EXC + on * WIDTH)] += gain * exc_kick
                    pool[uint64(place + INH + (1 - on) * WIDTH)] += gain * inh_kick
                else:
                    stop = step
                    break
                first += 1
            at.first, at.last, at.awake = first, last, awake
            if stop <= now:
                return index, count, True
            for block in range(at.block, (awake + WIDTH - 1) >> 4):
                if count + MOST_SPIKES > len(out_keys):
                    at.block = block
                    return index, count, False
                state, steps = (pool, counts, cell_in, exc_kick, inh_kick), (now, stop, began, dt)
                count = run_block(rule, state, block, steps, (out_keys, out_times), count, is_tied)
            at.step, at.block = period + stop, 0
            if stop == PERIOD:
                at.awake = put_to_sleep(
                    rule, (pool, counters, cell_in, sleepers), awake, at.step, exc_kick,
                    watermark == _NO_MORE_EVENTS, is_tied,
                )  # fmt: skip

    return run


_run_tied, _run_free = _run_for(True), _run_for(False)

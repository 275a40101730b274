"""Neurons that inhibit their surroundings. They have no clock: only events and spikes touch them.

A neuron holds the inhibition from its neighbours, and reads that of its surroundings from its tile.

An inhibitory current is nearly the same arithmetic. The membrane is linear, so its response to the
tile's current can be kept with the tile, and stand in the threshold.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int64, uint32, uint64

from torchevdown._kernels.compiler import inline, prefetch
from torchevdown._kernels.curves import greater
from torchevdown._kernels.keys import one_pass_loop

# `tile` is 0 until the first event. A running majority vote finds a hot pixel: `leader` is the
# low bits of its key, and `lead` how far it is ahead of the cell's other pixels together.
_NEURON = np.dtype(
    [
        *[("time", "i8"), ("v", "f4"), ("near", "f4"), ("floor", "f4")],
        *[("tile", "u4"), ("leader", "u4"), ("lead", "u4")],
    ],
    align=True,
)
# What a neuron starts with.
_CELL = np.dtype([("floor", "f4"), ("tile", "u4"), ("lead", "u4"), ("number", "u4")], align=True)
# Spikes summed with the decay of the membrane, and with that of the inhibition.
_TILE = np.dtype([("time", "i8"), ("fast", "f4"), ("slow", "f4")], align=True)
_RULE = np.dtype(
    [
        *((name, "f4") for name in ("own", "neighbour", "wide", "rate")),
        *((name, "i8") for name in ("pitch", "tile_pitch")),
    ],
    align=True,
)

HOT_LEAD, LONGEST_LEAD = 8, 16
# The lead, for good, of a neuron that holds no vote.
_NO_VOTE = LONGEST_LEAD + 1
# A decay is the product of two table entries, for the low and the high bits of the time.
_LOW_BITS, _LOW_ENTRIES, _HIGH_ENTRIES = 9, 512, 8192
_LONGEST_DECAY = _LOW_ENTRIES * _HIGH_ENTRIES - 1
# Added to what decays, since denormal numbers are slow.
_TRIFLE = np.float32(1e-15)
_AHEAD, _NEURONS_IN_CACHE = 24, 2**14


def _vote(lead: int, is_leader: bool) -> tuple[float, int]:
    """What the event adds, and the new lead."""
    if lead in (0, _NO_VOTE):
        return 1, lead or 1
    rise = _TRIFLE if is_leader and lead >= HOT_LEAD else 1
    return float(rise), min(lead + 1, LONGEST_LEAD) if is_leader else lead - 1


# As a table, because the processor cannot foresee a branch on a vote.
_VOTES = np.array(
    [(*_vote(at // 2, at % 2 == 1), -(at < 2)) for at in range(2 * _NO_VOTE + 2)],
    np.dtype([("rise", "f4"), ("lead", "u2"), ("takes_over", "i2")], align=True),
)


class Wiring(NamedTuple):
    """What the loop reads, and never changes. Cells and tiles have a margin of one all round."""

    rule: np.ndarray
    cells: np.ndarray
    decays: np.ndarray
    tile_count: int


def make_wiring(
    taus: tuple[float, float],
    weights: tuple[float, float, float],
    tile: int,
    floors: np.ndarray,
    ignores_hot_pixels: np.ndarray,
    is_current: bool,
) -> Wiring:
    """`taus` are the membrane's and the inhibition's. The arrays are `[height, width]`."""
    (tau_m, tau_inh), (height, width) = taus, floors.shape
    # A membrane's response to a decaying current is this times the difference of the two decays.
    scale = tau_inh / (tau_inh - tau_m) if is_current else 1.0
    tile_pitch, (rows, columns) = width // tile + 3, np.ogrid[:height, :width]
    cells = np.zeros((height + 2, width + 2), _CELL)
    inner = cells[1:-1, 1:-1]
    inner["floor"], inner["lead"] = floors, ~ignores_hot_pixels * _NO_VOTE
    inner["tile"] = (rows // tile + 1) * tile_pitch + columns // tile + 1
    inner["number"] = rows * width + columns
    scaled = (scale * weight for weight in weights)
    rule = np.array([(*scaled, 1 / tau_inh, 2 * (width + 2), tile_pitch)], _RULE)
    return Wiring(rule, cells.ravel(), _decay_table(taus), tile_pitch * (height // tile + 3))


@lru_cache(maxsize=8)
def _decay_table(taus: tuple[float, float]) -> np.ndarray:
    times = np.append(np.arange(_LOW_ENTRIES), np.arange(_HIGH_ENTRIES) << _LOW_BITS)
    decays = np.exp(-times[:, None] / taus)
    return np.where(decays < 1e-9, 0, decays).astype(np.float32).ravel()


def new_state(wiring: Wiring) -> tuple[np.ndarray, ...]:
    """What the loops take, before the first event."""
    rule, cells, decays, tile_count = wiring
    # Many neurons are aligned, so that none straddles two cache lines.
    words = np.zeros(8 * len(cells) + 8, np.int64)
    start = -words.ctypes.data // 8 % 8 if 2 * len(cells) > _NEURONS_IN_CACHE else 0
    neurons = words[start : start + 8 * len(cells)].view(_NEURON)
    return rule, cells, decays, neurons, np.zeros(tile_count, _TILE)


@inline
def _decays(table: np.ndarray, elapsed: int) -> tuple[float32, float32]:
    """Of the membrane and the inhibition. `elapsed` is negative only for a state that is zero."""
    one, time = uint64(1), min(uint64(elapsed), uint64(_LONGEST_DECAY))
    low = (time & uint64(_LOW_ENTRIES - 1)) << one
    high = (uint64(_LOW_ENTRIES) + (time >> uint64(_LOW_BITS))) << one
    return table[low] * table[high], table[low + one] * table[high + one]


@inline
def _advance(
    neuron: Any, now: int, rise: float32, inhibition: float32, table: np.ndarray, is_current: bool
) -> tuple[float32, float32]:
    """Bring a neuron up to date, and add to its potential and its inhibition."""
    fast, slow = _decays(table, now - neuron.time)
    v, near = neuron.v * fast + rise, neuron.near * slow + inhibition
    if is_current:
        v -= neuron.near * (slow - fast)
    neuron.time, neuron.v, neuron.near = now, v, near
    return v, near


@inline
def _inhibit(
    number: int, now: int, rule: Any, table: np.ndarray, neurons: Any, tiles: Any, is_current: bool
) -> None:
    own_tile = int64(neurons[uint64(number)].tile)
    for down in range(-1, 2):
        for across in range(-1, 2):
            weight = rule.own if down == 0 and across == 0 else rule.neighbour
            neuron = neurons[uint64(number + down * rule.pitch + 2 * across)]
            _advance(neuron, now, _TRIFLE, weight, table, is_current)
            tile = tiles[uint64(own_tile + down * rule.tile_pitch + across)]
            fast, slow = _decays(table, now - tile.time)
            tile.time = now
            tile.fast, tile.slow = tile.fast * fast + rule.wide, tile.slow * slow + rule.wide


def _loop_for(is_current: bool) -> Any:
    @inline
    def pool(
        keys: np.ndarray, times: np.ndarray, state: Any, out_keys: Any, out_times: Any, count: int
    ) -> tuple[int, int]:
        """The keys are those of pixels, and count the cells with their margin."""
        shift, rules, cells, table, neurons, tiles = state
        is_large, rate = len(neurons) > _NEURONS_IN_CACHE, rules[0].rate
        for index in range(len(keys)):
            if is_large:
                prefetch(neurons, keys[uint64(min(index + _AHEAD, len(keys) - 1))] >> shift << 1)
            key, now = keys[index], times[index]
            number = key >> shift << 1 | key & 1
            neuron = neurons[uint64(number)]
            if neuron.tile == 0:
                cell = cells[uint64(number >> 1)]
                neuron.floor, neuron.tile, neuron.lead = cell.floor, cell.tile, cell.lead
            rise = float32(1)
            if not is_current:
                difference = uint32(key) ^ neuron.leader
                vote = _VOTES[uint64(2 * neuron.lead + (difference == 0))]
                neuron.leader ^= difference & vote.takes_over
                neuron.lead, rise = vote.lead, vote.rise
            v, near = _advance(neuron, now, rise, _TRIFLE, table, is_current)
            tile = tiles[neuron.tile]
            if not is_current:
                # A straight line stays under the tile's decay, and settles most events cheaply.
                left = greater(float32(0.9999) - float32(now - tile.time) * rate, float32(0))
                if v < greater((near + tile.slow * left) ** 2, neuron.floor):
                    continue
            fast, slow = _decays(table, now - tile.time)
            wide = tile.slow * slow - tile.fast * fast if is_current else tile.slow * slow
            if v >= (neuron.floor + wide if is_current else (near + wide) ** 2):
                neuron.v = wide if is_current else 0
                _inhibit(number, now, rules[0], table, neurons, tiles, is_current)
                out_keys[uint64(count)] = 2 * cells[uint64(number >> 1)].number + (key & 1)
                out_times[uint64(count)] = now
                count += 1
        return len(keys), count

    return one_pass_loop(pool, "pool_currents" if is_current else "pool_thresholds")


pool_by_thresholds, pool_by_currents = _loop_for(False), _loop_for(True)

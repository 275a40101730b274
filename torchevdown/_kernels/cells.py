"""What every method that computes new events has in common."""

from collections.abc import Iterable

import numpy as np
from numpy import uint64

from torchevdown._kernels.compiler import kernel

# Keys and times of events in time order. The arrays are reused for the next block.
Block = tuple[np.ndarray, np.ndarray]


class OutputBuffer:
    """Events that wait to be released, keyed `cell << 1 | on`, in any order."""

    def __init__(self, capacity: int = 2048) -> None:
        self.keys = np.empty(capacity, np.int64)
        self.times = np.empty(capacity, np.int64)
        self.count = 0

    def grow(self, room: int = 0) -> None:
        capacity = max(2 * len(self.keys), self.count + room)
        keys, times = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
        keys[: self.count], times[: self.count] = self.contents()
        self.keys, self.times = keys, times

    def contents(self) -> Block:
        return self.keys[: self.count], self.times[: self.count]

    def add(self, keys: np.ndarray, times: np.ndarray) -> None:
        stop = self.count + len(keys)
        if stop > len(self.keys):
            self.grow(len(keys))
        self.keys[self.count : stop], self.times[self.count : stop] = keys, times
        self.count = stop

    def drop_first(self, count: int) -> None:
        is_all = count == self.count
        self.count = 0 if is_all else _drop_first(self.keys, self.times, self.count, count)

    def sort(self) -> None:
        """By time, then by key."""
        if _sort_if_nearly_sorted(self.keys, self.times, self.count):
            return
        keys, times = self.contents()
        earliest, key_bits = _pack(keys, times)
        if key_bits >= 0:
            times.sort()  # NumPy's vectorised sort of plain integers is far ahead of lexsort.
            _unpack(keys, times, earliest, key_bits)
        else:
            order = np.lexsort((keys, times))
            keys[:], times[:] = keys[order], times[order]


@kernel
def _drop_first(keys: np.ndarray, times: np.ndarray, count: int, dropped: int) -> int:
    for index in range(dropped, count):
        keys[index - dropped], times[index - dropped] = keys[index], times[index]
    return count - dropped


@kernel
def _sort_if_nearly_sorted(keys: np.ndarray, times: np.ndarray, count: int) -> bool:
    """An insertion sort, which gives up as soon as it falls behind a general one."""
    moves = 0
    for index in range(1, count):
        key, time, at = keys[uint64(index)], times[uint64(index)], uint64(index)
        while at > 0:
            before = at - uint64(1)
            if (times[before] < time) | ((times[before] == time) & (keys[before] <= key)):
                break
            keys[at], times[at] = keys[before], times[before]
            keys[before], times[before] = key, time
            at, moves = before, moves + 1
        if moves > 1000 + index // 4:
            return False
    return True


@kernel
def _pack(keys: np.ndarray, times: np.ndarray) -> tuple[int, int]:
    """Fold each key into its time, if 63 bits hold both. Otherwise the key's width is -1."""
    earliest, latest, any_key = times[0], times[0], 0
    for index in range(len(keys)):
        earliest, latest = min(earliest, times[index]), max(latest, times[index])
        any_key |= keys[index]
    key_bits = 0
    while any_key >> key_bits:
        key_bits += 1
    if (latest - earliest) >> (63 - key_bits):
        return 0, -1
    for index in range(len(keys)):
        times[index] = (times[index] - earliest) << key_bits | keys[index]
    return earliest, key_bits


@kernel
def _unpack(keys: np.ndarray, times: np.ndarray, earliest: int, key_bits: int) -> None:
    for index in range(len(keys)):
        keys[index] = times[index] & ((1 << key_bits) - 1)
        times[index] = (times[index] >> key_bits) + earliest


class Cells:
    """The state of a run of cells under one method. It puts what they fire in `output`."""

    def __init__(self) -> None:
        self.output = OutputBuffer()

    def feed(self, blocks: Iterable[Block]) -> None:
        """Take events. `blocks` can be gone through more than once."""
        raise NotImplementedError

    def settle(self, watermark: int) -> int:
        """No event before `watermark` will come. Returns the time before which output is final."""
        return watermark

    def finish(self, watermark: int) -> None:
        """No event will come, and `watermark` is the latest time seen."""

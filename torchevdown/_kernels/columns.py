"""Read and write events in the caller's own types. Every value is checked as it is read."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload
from numpy import int64, uint64

from torchevdown._kernels.compiler import inline, kernel_variant, prefetch

# A contiguous structured array, or the four contiguous arrays x, y, t and p.
EventColumns = Any
# The dtype of the one, or the four dtypes of the other.
Layout = np.dtype | tuple[np.dtype, ...]

# Which values of p a loop met, as bits, and whether it stopped at a bad or out-of-order event.
SAW_MINUS_ONE, SAW_ZERO, SAW_ONE, REJECTED = 1, 2, 4, 8
ALL_KEYS = 2**62
_AHEAD = 40


@lru_cache(maxsize=1024)
def compiled_for(loop: FunctionType, *arguments: Layout | str) -> Callable[..., Any]:
    """`loop` for events of these layouts, `"array"`s of int64, `"int"`s and `"float"`s.

    It checks no types. With the layout known, each field is at a constant offset, which halves the
    cost of reading. Left to itself, Numba would compile again for a read-only chunk in the middle
    of a live stream.
    """
    signature = tuple(map(_numba_type, arguments))
    copy = FunctionType(loop.__code__, loop.__globals__, loop.__name__, None, loop.__closure__)
    name = hashlib.sha256(str(signature).encode()).hexdigest()[:16]
    return kernel_variant(name)(copy).compile(signature)


def _numba_type(argument: Layout | str) -> Any:
    if isinstance(argument, str):
        return {"array": types.int64[::1], "int": types.int64, "float": types.float64}[argument]
    if isinstance(argument, tuple):
        return types.Tuple([_numba_type(dtype) for dtype in argument])
    if argument.fields and "x" in argument.fields:  # Other fields can be of types that Numba lacks.
        fields = {name: argument.fields[name][:2] for name in "xytp"}
        formats, offsets = map(list, zip(*fields.values(), strict=True))
        layout: Any = {"names": list(fields), "formats": formats, "offsets": offsets}
        argument = np.dtype(layout | {"itemsize": argument.itemsize})
    return types.Array(numba.from_dtype(argument), 1, "C", aligned=False)


def length(columns: EventColumns) -> Any:
    """The number of events. Like the next two, it exists only in compiled code."""


def _fields(columns: EventColumns, index: Any) -> Any: ...


def write(columns: EventColumns, index: int, x: Any, y: Any, t: int, p: int) -> None: ...


_OVERLOAD: dict[str, Any] = {"strict": False, "jit_options": {"forceinline": True, "_nrt": False}}


@overload(length, **_OVERLOAD)
def _length(columns: Any) -> Any:
    return (lambda c: len(c)) if isinstance(columns, types.Array) else (lambda c: len(c[0]))


@overload(_fields, **_OVERLOAD)
def _read(columns: Any, index: Any) -> Any:
    if isinstance(columns, types.Array):
        return lambda c, i: (c[i].x, c[i].y, c[i].t, c[i].p)
    return lambda c, i: (c[0][i], c[1][i], c[2][i], c[3][i])


@overload(write, **_OVERLOAD)
def _write(columns: Any, index: Any, x: Any, y: Any, t: Any, p: Any) -> Any:
    def to_record(columns: Any, index: int, x: int, y: int, t: int, p: int) -> None:
        event = columns[uint64(index)]
        event.x, event.y, event.t, event.p = x, y, t, p

    def to_arrays(columns: Any, index: int, x: int, y: int, t: int, p: int) -> None:
        i = uint64(index)
        columns[0][i], columns[1][i], columns[2][i], columns[3][i] = x, y, t, p

    return to_record if isinstance(columns, types.Array) else to_arrays


@inline
def read(columns: EventColumns, index: int) -> tuple[uint64, uint64, int64, int64]:
    """Negative coordinates come out huge, so one comparison bounds each."""
    x, y, t, p = _fields(columns, uint64(index))
    return uint64(int64(x)), uint64(int64(y)), int64(t), int64(p)


@inline
def is_outside(x: uint64, y: uint64, of_x: np.ndarray, of_y: np.ndarray) -> np.bool_:
    return x >= uint64(len(of_x)) or y >= uint64(len(of_y))


@inline
def polarity_bit(columns: EventColumns, p: int64) -> int64:
    if isinstance(_fields(columns, 0)[3], bool):
        return int64(0)
    return int64(1) << int64(min(uint64(p + 1), uint64(3)))


@inline
def prefetch_state(
    columns: EventColumns, index: int, of_x: np.ndarray, of_y: np.ndarray, state: Any, shift: int
) -> None:
    """Start loading `state[key >> shift]` for an event a little after this one."""
    if index + _AHEAD < length(columns):
        x, y, _, _ = read(columns, index + _AHEAD)
        if not is_outside(x, y, of_x, of_y):
            prefetch(state, (of_x[x] + of_y[y]) >> shift)


def survey(columns: EventColumns, of_x: np.ndarray, of_y: np.ndarray, previous: int) -> int:
    """The polarity bits of the events, or REJECTED."""
    seen = 0
    for index in range(length(columns)):
        x, y, t, p = read(columns, index)
        if is_outside(x, y, of_x, of_y) or t < previous:
            return REJECTED
        previous = t
        seen |= polarity_bit(columns, p)
    return seen


def locate(
    columns: EventColumns,
    start: int,
    stop: int,
    of_x: np.ndarray,
    of_y: np.ndarray,
    first_key: int,
    key_count: int,
    keys: np.ndarray,
    times: np.ndarray,
) -> tuple[int, int]:
    """Fill `keys` and `times` with the events in a range of keys, counted from `first_key`.

    Returns how many there are, and the polarity bits or REJECTED.
    """
    seen = 0
    previous = read(columns, max(start - 1, 0))[2]
    for index in range(start, stop):
        x, y, t, p = read(columns, index)
        if is_outside(x, y, of_x, of_y) or t < previous:
            return 0, REJECTED
        previous = t
        seen |= polarity_bit(columns, p)
        at = uint64(index - start)
        keys[at], times[at] = of_x[x] + of_y[y] + (p > 0), t
    count = stop - start
    if key_count < ALL_KEYS:
        found, count = count, 0
        for index in range(found):
            key = keys[index] - first_key
            keys[uint64(count)], times[uint64(count)] = key, times[index]
            count += int(uint64(key) < uint64(key_count))
    return count, seen


def unpack_events(
    out: EventColumns, keys: np.ndarray, times: np.ndarray, width: int, off: int
) -> None:
    """Write events keyed `cell << 1 | on` as x, y, t and p, with `off` for the darker polarity."""
    for index in range(len(keys)):
        key = keys[index]
        row, column = divmod(np.uint32(key >> 1), np.uint32(width))
        write(out, index, column, row, times[index], 1 if key & 1 else off)

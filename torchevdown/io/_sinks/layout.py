"""Events as the values of a table that is laid out like another file's."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchevdown.io._blocks import Size, Storage
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.stamp import make_stamp

_MICROSECONDS = {"s": 1_000_000, "ms": 1_000}
_MOST_NANOSECONDS = (1 << 63) // 1000


class Template(NamedTuple):
    """A file whose layout an output takes. ``wide_times`` gives up its type of ``t``."""

    path: Path
    storage: Storage
    wide_times: bool = False


class TimesDoNotFit(EventFileError):
    """The template's type of ``t`` would change a time."""


class Coding:
    """The template's types, time unit, origin and polarities.

    Attributes:
        types: Those of x, y, t and p, widened where the output needs it.
    """

    def __init__(self, template: Template, types: list[np.dtype], size: Size) -> None:
        self._storage, self._size = template.storage, size
        self.types = list(types)
        for axis, side in enumerate(size):
            if side - 1 + self._storage.origin > _largest_whole_number(types[axis]):
                self.types[axis] = np.promote_types(types[axis], np.uint16)
        if template.wide_times:
            has_fractions = self._storage.time_unit in _MICROSECONDS or types[2].kind == "f"
            self.types[2] = np.dtype(np.float64 if has_fractions else np.int64)

    def columns(self, events: np.ndarray) -> list[np.ndarray]:
        """x, y, t and p as they are stored."""
        x, y, p = (events[name].astype(self.types["xytp".index(name)]) for name in "xyp")
        if self._storage.origin:
            x += 1
            y += 1
        if self._storage.off_value:
            p[...] = 2 * p - 1 if self._storage.off_value == -1 else p + 1
        return [x, y, self._times(events["t"]), p]

    def stamp(self, columns: str | None = None) -> str:
        storage = self._storage
        return make_stamp(
            self._size, storage.time_unit, storage.origin, columns, storage.transposed,
            one_is_off=storage.off_value == 1,
        )  # fmt: skip

    def _times(self, times: np.ndarray) -> np.ndarray:
        unit, dtype = self._storage.time_unit, self.types[2]
        times = times - self._storage.time_offset
        with np.errstate(over="ignore", invalid="ignore"):
            if unit == "us" and dtype.kind != "f":
                stored = times.astype(dtype)
                fit = all(int(stored[end]) == int(times[end]) for end in (0, -1))
            elif unit == "ns":
                stored = (times * 1000).astype(dtype)
                fit = max(-times[0], times[-1]) < _MOST_NANOSECONDS and np.array_equal(
                    (stored.astype(np.int64) + 500) // 1000, times
                )
            else:
                scale = _MICROSECONDS.get(unit, 1)
                stored = (times / scale).astype(dtype)
                fit = np.array_equal(np.rint(stored.astype(np.float64) * scale), times)
        if not fit:
            raise TimesDoNotFit(
                f"its times cannot be held as {dtype.name} in {unit}, as the input's are: "
                "use another format"
            )
        return stored


class Table:
    """One array with a row for each event: records, or plain columns.

    Attributes:
        dtype: The array's.
        row_shape: ``()`` for records, else the number of columns.
        stamp: What a reader needs to know of it.
    """

    def __init__(self, template: Template, dtype: np.dtype, width: int, size: Size) -> None:
        self._indices = list(template.storage.indices)
        self._fields = [dtype.names[index] for index in self._indices] if dtype.names else []
        types = [dtype[field] for field in self._fields] or [dtype] * 4
        self._coding = Coding(template, types, size)
        roles = dict(zip(self._indices, "xytp", strict=True))
        self.dtype = dtype
        self.row_shape: tuple[int, ...] = () if dtype.names else (width,)
        if dtype.names:
            # A field that is not carried is dropped, so that asking for it fails.
            if len(dtype.names) > 4 or self._coding.types != types:
                fields = sorted(zip(self._indices, self._fields, self._coding.types, strict=True))
                self.dtype = np.dtype([field[1:] for field in fields])
            order = "".join(roles[index] for index in sorted(roles))
            self.stamp = self._coding.stamp(None if self._fields == list("xytp") else order)
        else:
            if self._coding.types != types:
                self.dtype = np.result_type(*self._coding.types)
                self._coding.types = [self.dtype] * 4
            self.stamp = self._coding.stamp("".join(roles.get(i, "_") for i in range(width)))

    def rows(self, events: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(events), *self.row_shape), self.dtype)
        if self.dtype.kind == "f" and self.row_shape != (4,):
            rows[...] = np.nan
        places: list[Any] = [*self._fields] or [(slice(None), index) for index in self._indices]
        for place, column in zip(places, self._coding.columns(events), strict=True):
            rows[place] = column
        return rows


def _largest_whole_number(dtype: np.dtype) -> int:
    if dtype.kind == "f":
        return 2 << np.finfo(dtype).nmant
    return 1 if dtype.kind == "b" else int(np.iinfo(dtype).max)

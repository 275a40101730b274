"""The event contract: what counts as events, and how the output mirrors the input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    import torch

FIELDS = ("x", "y", "t", "p")
# What dv-processing and faery call them.
_OTHER_NAMES = {"timestamp": "t", "polarity": "p", "on": "p"}
TONIC_DTYPE = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", np.bool_)])
# Leaves room in 64 bits for the difference of two times, and for output after the last event.
LATEST_TIME = 2**61


@dataclass(frozen=True, eq=False)
class Events:
    """Events as four 1-D tensors of one length on one device. It can be sliced and masked.

    Args:
        x: The column of each event's pixel.
        y: Its row.
        t: Its time in microseconds.
        p: Its polarity: bool, 0/1 or -1/+1.

    Raises:
        TypeError: A field is not a tensor.
        ValueError: The fields differ in length or device, or are not 1-D.
    """

    x: torch.Tensor
    y: torch.Tensor
    t: torch.Tensor
    p: torch.Tensor

    def __post_init__(self) -> None:
        import torch

        fields = self.x, self.y, self.t, self.p
        if not all(isinstance(field, torch.Tensor) for field in fields):
            raise TypeError("Events holds four tensors; for an array, use Events.from_numpy(array)")
        if self.x.ndim != 1 or len({(field.shape, field.device) for field in fields}) > 1:
            found = ", ".join(f"{tuple(field.shape)} on {field.device}" for field in fields)
            raise ValueError(f"x, y, t and p must be 1-D, of one length, on one device: {found}")

    @classmethod
    def from_numpy(cls, events: np.ndarray) -> Events:
        """Copy a structured array into tensors.

        Args:
            events: With the fields x, y, t and p. Others are left out.

        Returns:
            The events, on the CPU and in the array's types.

        Raises:
            TypeError, ValueError: The array does not hold events.
        """
        import torch

        fields = EventFormat.of(events).fields(events)
        copies = (np.array(field, field.dtype.newbyteorder("=")) for field in fields)
        return cls(*map(torch.from_numpy, copies))

    def numpy(self) -> np.ndarray:
        """Copy the events into a structured array.

        Returns:
            An array with the fields x, y, t and p, in the tensors' types.
        """
        events = np.empty(len(self), EventFormat.of(self).dtype)
        for name in FIELDS:
            events[name] = getattr(self, name).numpy(force=True)
        return events

    def to(self, device: torch.device | str) -> Events:
        """Move the events to a device.

        Args:
            device: As for a tensor.

        Returns:
            The events on that device.
        """
        return Events(*(getattr(self, name).to(device) for name in FIELDS))

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, index: slice | torch.Tensor) -> Events:
        return Events(*(getattr(self, name)[index] for name in FIELDS))


AnyEvents = TypeVar("AnyEvents", np.ndarray, Events)


class Columns:
    """The four fields as integer arrays in native byte order, often views of the caller's."""

    def __init__(self, x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray) -> None:
        self.x, self.y, self.t, self.p = x, y, t, p

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.x, self.y, self.t, self.p))

    def select(self, index: slice | np.ndarray) -> Columns:
        """By a slice, or by an array of positions."""
        return Columns(self.x[index], self.y[index], self.t[index], self.p[index])

    def with_times(self, t: np.ndarray) -> Columns:
        return Columns(self.x, self.y, t, self.p)

    def for_loops(self) -> tuple[Any, Any]:
        """These events as the compiled loops take them, and their layout."""
        return tuple(map(np.ascontiguousarray, self)), tuple(column.dtype for column in self)


def _view_on_demand(name: str) -> Any:
    return property(lambda columns: columns.records[name])


class _RecordColumns(Columns):
    """The fields of one structured array, which the loops take whole."""

    # Most calls never look at these, and making them would show in a short one.
    x, y, p = _view_on_demand("x"), _view_on_demand("y"), _view_on_demand("p")

    def __init__(self, records: np.ndarray) -> None:
        self.records, self.t = records, records["t"]

    def select(self, index: slice | np.ndarray) -> Columns:
        # On records, `take` is many times faster than indexing with an array.
        records = self.records
        return _RecordColumns(records[index] if isinstance(index, slice) else records.take(index))

    def for_loops(self) -> tuple[Any, Any]:
        return np.ascontiguousarray(self.records), self.records.dtype


class EventFormat:
    """How a caller holds events: the container, and the names, order and types of the fields.

    `dtype` has those fields under the names x, y, t and p.
    """

    def __init__(self, dtype: np.dtype, device: torch.device | None) -> None:
        self.device, self._given_dtype = device, dtype
        self.is_on_gpu = device is not None and device.type == "cuda"
        self.has_other_fields = len(dtype.names or ()) > len(FIELDS)
        self._renamed = _with_standard_names(dtype)
        self.dtype = dtype_out = _event_fields(dtype if self._renamed is None else self._renamed)
        if self._renamed is not None:
            pairs = zip(dtype.names or (), self._renamed.names or (), strict=True)
            kept = [(given, dtype[given]) for given, name in pairs if name in FIELDS]
            dtype_out = np.dtype(kept) if self.has_other_fields else dtype
        self.output_dtype, dtype = dtype_out, self.dtype
        self._working_dtype = self.dtype
        if not all(dtype[name].kind != "f" and dtype[name].isnative for name in FIELDS):
            names = self.dtype.names or ()
            self._working_dtype = np.dtype([(name, _working_type(dtype[name])) for name in names])
        self.column_types = tuple(self._working_dtype[name] for name in FIELDS)
        is_padded = self._working_dtype.itemsize > sum(t.itemsize for t in self.column_types)
        self._allocate = np.zeros if is_padded else np.empty
        self.has_short_clock = dtype["t"].kind in "iu" and dtype["t"].itemsize == 4
        self._holds_any_time = dtype["t"] == np.int64
        limits = np.iinfo(self._working_dtype["t"])
        self._time_range = limits.min, limits.max

    @staticmethod
    def of(events: Any) -> EventFormat:
        if isinstance(events, Events):
            types = (getattr(events, name).dtype for name in FIELDS)
            return _format_of_tensors(events.t.device, *types)
        if not isinstance(events, np.ndarray) or events.dtype.names is None:
            raise TypeError(_not_events(events))
        if events.ndim != 1:
            raise ValueError(f"events must be 1-D, got shape {events.shape}; use events.ravel()")
        return _format(events.dtype, None)

    def __str__(self) -> str:
        container = "an array" if self.device is None else f"Events on {self.device}"
        return f"{container} {self.output_dtype}"

    @cached_property
    def with_long_clock(self) -> EventFormat:
        """The format of the output, but with 64 bits for a time that has 32."""
        if not self.has_short_clock:
            return _format(self.output_dtype, self.device)
        fields = [(name, np.int64 if name == "t" else self.dtype[name]) for name in FIELDS]
        return _format(np.dtype(fields), self.device)

    def fields(self, events: Any) -> Columns:
        """The four fields in the caller's own types."""
        if self.device is None:
            return _RecordColumns(events if self._renamed is None else events.view(self._renamed))
        return Columns(*(getattr(events, name).numpy(force=True) for name in FIELDS))

    def columns(self, events: Any) -> Columns:
        """The four fields as the loops can read them."""
        columns = self.fields(events)
        if self._working_dtype is self.dtype:
            return columns
        return Columns(*map(_as_integers, FIELDS, columns, strict=True))

    def allocate_for_loops(self, length: int) -> tuple[list[np.ndarray], Any, Any]:
        """Room for output: the arrays to hand to `finish`, and the same as a loop takes them."""
        if self.device is None:
            array = self._allocate(length, self._working_dtype)
            return [array], array, self._working_dtype
        arrays = [np.empty(length, column_type) for column_type in self.column_types]
        return arrays, tuple(arrays), self.column_types

    def allocate(self, length: int) -> tuple[list[np.ndarray], Columns]:
        """Room for output: the arrays to hand to `finish`, and their columns to write to."""
        arrays = self.allocate_for_loops(length)[0]
        return arrays, _RecordColumns(arrays[0]) if self.device is None else Columns(*arrays)

    def finish(self, arrays: list[np.ndarray], length: int) -> Any:
        """The first `length` events of `allocate`'s arrays, whose columns are then invalid."""
        if length < len(arrays[0]):
            for array in arrays:
                array.resize(length, refcheck=False)
        if self.device is None:
            array = arrays[0] if self._working_dtype is self.dtype else arrays[0].astype(self.dtype)
            return array if self._renamed is None else array.view(self.output_dtype)
        import torch

        typed = (a.astype(self.dtype[n], copy=False) for n, a in zip(FIELDS, arrays, strict=True))
        return Events(*(torch.from_numpy(array).to(self.device) for array in typed))

    def events_of(self, columns: Columns) -> Any:
        """A copy of columns whose values fit this format."""
        arrays, out = self.allocate(len(columns.t))
        for column, values in zip(out, columns, strict=True):
            column[:] = values
        return self.finish(arrays, len(columns.t))

    def zeros(self, length: int) -> Any:
        """Events just as the caller holds them, other fields included."""
        array = np.zeros(length, self._given_dtype)
        return array if self.device is None else Events.from_numpy(array).to(self.device)

    def empty(self) -> Any:
        return self.finish(self.allocate_for_loops(0)[0], 0)

    def check_times_fit(self, times: np.ndarray) -> None:
        """Refuse sorted output times that the type of `t` would change."""
        if self._holds_any_time:
            return
        time_type = self.dtype["t"]
        if time_type.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                misfits = times[times.astype(time_type).astype(np.int64) != times]
        else:
            least, most = self._time_range
            misfits = (
                times[-1:] if len(times) and not least <= int(times[-1]) <= most else times[:0]
            )
        if len(misfits):
            raise OverflowError(
                f"the output time {misfits[0]} does not fit the type of t, {time_type}; "
                "give t as int64"
            )


_format = lru_cache(maxsize=256)(EventFormat)


@lru_cache(maxsize=256)
def _format_of_tensors(device: torch.device, *types: torch.dtype) -> EventFormat:
    import torch

    if torch.bfloat16 in types:
        raise TypeError("bfloat16 cannot hold events exactly; use integer tensors")
    numpy_types = (torch.empty(0, dtype=dtype, device="cpu").numpy().dtype for dtype in types)
    return _format(np.dtype(list(zip(FIELDS, numpy_types, strict=True))), device)


def _with_standard_names(dtype: np.dtype) -> np.dtype | None:
    """The same records with another library's field names changed to ours, if it has any."""
    given, fields = dtype.names or (), dict(dtype.fields or {})
    names = list(given)
    for other, name in _OTHER_NAMES.items():
        if other in names and name not in names:
            names[names.index(other)] = name
    if tuple(names) == given:
        return None
    layout: Any = {"formats": [dtype[n] for n in given], "offsets": [fields[n][1] for n in given]}
    return np.dtype(layout | {"names": names, "itemsize": dtype.itemsize})


def _event_fields(dtype: np.dtype) -> np.dtype:
    names = dtype.names or ()
    if missing := [name for name in FIELDS if name not in names]:
        raise ValueError(
            f"events have no field {', '.join(missing)} (found {', '.join(names)}); name the "
            "fields x, y, t and p, for example with numpy.lib.recfunctions.rename_fields"
        )
    for name in FIELDS:
        if dtype[name].kind not in ("biuf" if name == "p" else "iuf"):
            raise TypeError(f"field {name} has type {dtype[name]}; convert it to an integer type")
    if len(names) == len(FIELDS):
        return dtype
    return np.dtype([(name, dtype[name]) for name in names if name in FIELDS])


def _working_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.int64) if dtype.kind == "f" else dtype.newbyteorder("=")


def _as_integers(name: str, column: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        integers = column.astype(_working_type(column.dtype), copy=False)
    if column.dtype.kind == "f" and (inexact := integers != column).any():
        index = int(inexact.argmax())
        remedy = (
            "t is in whole microseconds: from seconds use np.round(t * 1e6), from milliseconds "
            "np.round(t * 1e3), and from fractions of a microsecond np.round(t)"
            if name == "t"
            else f"round it first, with np.round({name})"
        )
        raise ValueError(
            f"event {index} has {name} = {column[index]}, not a whole number; {remedy}"
        )
    return integers


def _not_events(value: Any) -> str:
    if not hasattr(value, "shape"):
        return (
            "events must be a NumPy structured array with fields x, y, t and p, or "
            f"torchevdown.Events, got {type(value).__name__}"
        )
    if len(value.shape) > 2:
        return (
            f"a {type(value).__name__} of shape {tuple(value.shape)} looks like frames; "
            "put the downscaler before the step that makes frames, or use LIFPool.layer()"
        )
    return (
        f"a plain {type(value).__name__} of shape {tuple(value.shape)} does not say which column "
        "is which; name them with numpy.lib.recfunctions.unstructured_to_structured(array, "
        'names=["x", "y", "t", "p"]) or torchevdown.Events(x, y, t, p)'
    )

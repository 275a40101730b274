"""Finding the events among the named arrays of a NumPy or HDF5 file."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from torchevdown.io._blocks import Size, Source
from torchevdown.io._errors import EventFileError, NotEvents
from torchevdown.io._options import TableOptions
from torchevdown.io._tables import Layout, Rows, choose_layout, layout_from_names, table_source

MAX_COLUMNS = 16


class StoredArray(NamedTuple):
    """An array on disk. ``runs`` yields ``BLOCK_EVENTS`` rows at a time, at least 1-D."""

    shape: tuple[int, ...]
    dtype: np.dtype
    runs: Callable[[], Iterator[np.ndarray]]


class _Table(NamedTuple):
    length: int
    layout: Layout
    columns: Callable[[], Iterator[list[np.ndarray]]]


def array_source(
    format_name: str,
    arrays: Mapping[str, StoredArray],
    options: TableOptions,
    size: Size | None = None,
    stamped: bool = False,
) -> Source:
    """``arrays`` is keyed by path, as in "events/x"."""
    place = _choose_place(arrays, options.group)
    if place in arrays:
        table = _one_array(arrays[place], options)
    else:
        table = _array_per_column(_members(arrays, place))

    def rows() -> Iterator[Rows]:
        done = 0
        for columns in table.columns():
            x, y, t, p = (columns[index] for index in table.layout.indices)
            done += len(t)
            yield Rows(x, y, t, p, done / table.length)

    width, height = _whole_number(arrays, "width"), _whole_number(arrays, "height")
    if size is None and width is not None and height is not None:
        size = width, height
    layout = table.layout._replace(stamped=stamped)
    offset = _whole_number(arrays, "t_offset") or 0
    return table_source(format_name, size, rows, layout, options, offset)


def _members(arrays: Mapping[str, StoredArray], group: str) -> dict[str, StoredArray]:
    return {
        posixpath.basename(name): array
        for name, array in arrays.items()
        if posixpath.dirname(name) == group and len(array.shape) == 1
    }


def _choose_place(arrays: Mapping[str, StoredArray], wanted: str | None) -> str:
    """The group of columns, or the single array, that holds the events."""
    groups = sorted({posixpath.dirname(name) for name in arrays})
    named = [group for group in groups if layout_from_names(list(_members(arrays, group)))]
    records = [name for name, a in arrays.items() if a.dtype.names and len(a.shape) == 1]
    named += [name for name in records if layout_from_names(arrays[name].dtype.names or ())]
    unnamed = [name for name in records if name not in named] + [
        name
        for name, array in arrays.items()
        if len(array.shape) == 2 and 4 <= array.shape[1] <= MAX_COLUMNS and not array.dtype.names
    ]
    prefix = (wanted or "").strip("/")
    for places in (named, unnamed):
        places = [place for place in places if not prefix or f"{place}/".startswith(f"{prefix}/")]
        if len(places) == 1:
            return places[0]
        if places:
            listed = ", ".join(places)[:200]
            raise EventFileError(f"holds several recordings ({listed})", group=places[-1])
    found = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())[:200]
    raise NotEvents(
        f"holds no events{f' under {wanted!r}' if wanted else ''}: neither arrays or fields named "
        f"x, y, t and p nor a table with a row for each event, only {found or 'nothing'}"
    )


def _array_per_column(members: dict[str, StoredArray]) -> _Table:
    layout = layout_from_names(list(members))
    assert layout is not None
    chosen: tuple[StoredArray, ...] = itemgetter(*layout.indices)(list(members.values()))
    lengths = [array.shape[0] for array in chosen]
    if len(set(lengths)) > 1:
        raise EventFileError(f"is truncated or corrupt: x, y, t and p have lengths {lengths}")

    def columns() -> Iterator[list[np.ndarray]]:
        return map(list, zip(*(array.runs() for array in chosen), strict=True))

    return _Table(lengths[0], layout._replace(indices=[0, 1, 2, 3]), columns)


def _one_array(array: StoredArray, options: TableOptions) -> _Table:
    names = array.dtype.names
    if names is None and array.dtype.kind not in "iuf":
        raise EventFileError(f"holds {array.dtype}, not numbers")
    if names and any(array.dtype[name].shape for name in names):
        raise EventFileError("has fields that are arrays themselves, not one value an event")

    def columns() -> Iterator[list[np.ndarray]]:
        for run in array.runs():
            yield [run[name] for name in names] if names else list(run.T)

    width = len(names) if names else array.shape[1]
    layout = choose_layout(names, width, lambda: next(columns(), [np.empty(0)] * width), options)
    return _Table(array.shape[0], layout, columns)


def _whole_number(arrays: Mapping[str, StoredArray], name: str) -> int | None:
    if name not in arrays:
        return None
    if arrays[name].shape in ((), (1,)) and arrays[name].dtype.kind in "iuf":
        value = next(arrays[name].runs()).item()
        if abs(value) < 2**62 and value == int(value):
            return int(value)
    raise EventFileError(f"its {name} is not one whole number")

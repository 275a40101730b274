"""Finding the events among the named arrays of a NumPy, HDF5 or MATLAB file."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, Findings
from torchevdown.io._errors import EventFileError, NotEvents
from torchevdown.io._formats.stamp import stamp_says_transposed
from torchevdown.io._options import Options, choose_recording, in_group
from torchevdown.io._tables.columns import (
    ColumnMap,
    could_be_events,
    map_columns,
    map_from_names,
    names_boxes,
    parse_name,
)
from torchevdown.io._tables.rows import Rows, Table, with_stamp
from torchevdown.io._tables.stated import Stated, fact_named, stated_in
from torchevdown.io._tables.units import parse_unit

MAX_COLUMNS = 16
_MOST_LISTED = 8
# A table of up to this many rows is not worth a separate pass over x and y.
_FEW_ROWS = 1 << 18
_METADATA_GROUPS = ("calib", "meta", "metadata", "info", "header")
_INDEXES = ("ms_to_idx", "indexes", "ms_map_idx")

Attributes = Callable[[str], Mapping[str, Any]]


class StoredArray(NamedTuple):
    """An array on disk. `runs(axis)` yields all of it, in slices along that axis, at least 1-D."""

    shape: tuple[int, ...]
    dtype: np.dtype
    runs: Callable[[int], Iterator[np.ndarray]]

    @property
    def is_column(self) -> bool:
        """MATLAB has no 1-D arrays, so one row or one column counts too."""
        return len(self.shape) == 1 or (len(self.shape) == 2 and min(self.shape) <= 1)

    def column(self) -> Iterator[np.ndarray]:
        runs = self.runs(int(self.shape[0] == 1 and len(self.shape) == 2))
        return _in_blocks(run.reshape(-1) for run in runs)

    def is_transposed(self, stamp: str = "") -> bool:
        if len(self.shape) != 2 or stamp:
            return stamp_says_transposed(stamp)
        return 4 <= self.shape[0] <= MAX_COLUMNS < self.shape[1]

    def columns(self, stamp: str = "") -> Iterator[list[np.ndarray]]:
        """The fields of records, or the columns of a plain table, a block of rows at a time."""
        if names := self.dtype.names:
            return ([run[name] for name in names] for run in self.column())
        runs = (run.T for run in self.runs(1)) if self.is_transposed(stamp) else self.runs(0)
        return (list(run.T) for run in _in_blocks(runs))


def _in_blocks(runs: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """The same rows, `BLOCK_EVENTS` at a time, so that columns stored in any way stay in step."""
    rest = None
    for run in runs:
        if rest is not None and len(rest):
            needed = BLOCK_EVENTS - len(rest)
            rest, run = np.concatenate([rest, run[:needed]]), run[needed:]
            if len(rest) < BLOCK_EVENTS:
                continue
            yield rest
        whole = len(run) - len(run) % BLOCK_EVENTS
        yield from (run[start : start + BLOCK_EVENTS] for start in range(0, whole, BLOCK_EVENTS))
        rest = run[whole:]
    if rest is not None and len(rest):
        yield rest


def find_table(
    format_name: str,
    arrays: Mapping[str, StoredArray],
    options: Options,
    stamp: str = "",
    attributes: Attributes = lambda _: {},
) -> Table:
    """`arrays` is keyed by path, as in "events/x", and `attributes` takes such a path."""
    options = with_stamp(options, stamp)
    place = _choose_place(arrays, options, stamp)
    paths: tuple[str, ...]
    if place in arrays:
        array, paths = arrays[place], (place,)
        stated = _stated(arrays, attributes, place, None)
        column_map, length, extras = _one_array(array, stated, options, stamp)
        transposed = array.is_transposed(stamp)

        def columns(roles: Sequence[int]) -> Iterator[Sequence[np.ndarray]]:
            return (
                [run[column_map.indices[role]] for role in roles] for run in array.columns(stamp)
            )

    else:
        members = _members(arrays, place)
        named = map_from_names([posixpath.basename(path) for path in members])
        assert named is not None
        paths = tuple(members[index] for index in named.indices)
        column_map, extras, transposed = named._replace(indices=[0, 1, 2, 3]), [], False
        stated = _stated(arrays, attributes, place, paths[2])
        length, *lengths = (math.prod(arrays[path].shape) for path in paths)
        if set(lengths) != {length}:
            raise EventFileError(
                f"is truncated or corrupt: x, y, t and p have lengths {[length, *lengths]}"
            )

        def columns(roles: Sequence[int]) -> Iterator[Sequence[np.ndarray]]:
            return zip(*(arrays[paths[role]].column() for role in roles), strict=True)

    def rows(_: Findings) -> Iterator[Rows]:
        done = 0
        for x, y, t, p in columns(range(4)):
            done += len(t)
            yield Rows(x, y, t, p, done / length)

    def pixels() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((x, y) for x, y in columns(range(2)))

    return Table(
        format_name, rows, column_map, stated, stamp, (*extras, *_other_arrays(arrays, paths)),
        pixels if length > _FEW_ROWS else None, paths, transposed,
    )  # fmt: skip


def _members(arrays: Mapping[str, StoredArray], group: str) -> list[str]:
    return [
        path
        for path, array in arrays.items()
        if posixpath.dirname(path) == group and array.is_column
    ]


def _choose_place(arrays: Mapping[str, StoredArray], options: Options, stamp: str) -> str:
    """The group of columns, or the single array, that holds the events."""
    groups: dict[str, list[str]] = {}
    tables = []
    for path, array in arrays.items():
        if array.dtype.names:
            tables += [path] * array.is_column
        elif (
            len(array.shape) == 2
            and 4 <= array.shape[not array.is_transposed(stamp)] <= MAX_COLUMNS
        ):
            tables.append(path)
        if array.is_column:
            groups.setdefault(posixpath.dirname(path), []).append(posixpath.basename(path))
    named = [group for group, names in groups.items() if map_from_names(names)]
    named += [path for path in tables if map_from_names(arrays[path].dtype.names or ())]

    def is_likely(path: str) -> bool:
        array = arrays[path]
        if names_boxes(array.dtype.names or ()) or not math.prod(array.shape):
            return False
        return could_be_events(next(array.columns(stamp)))

    def choices() -> Iterator[list[str]]:
        yield sorted(named)
        yield [path for path in tables if "event" in posixpath.basename(path).lower()]
        yield [
            path for path in tables if len(tables) == 1 or path == (options.group or "").strip("/")
        ]
        yield list(filter(is_likely, tables))

    elsewhere: list[str] = []
    for places in choices():
        if chosen := in_group(places, options.group):
            # Orchard's MATLAB files keep an ATIS's exposure measurements beside its events.
            return "TD" if chosen == ["EM", "TD"] else choose_recording(chosen, None)
        elsewhere = elsewhere or places
    if elsewhere:
        choose_recording(elsewhere, options.group)
    found = ", ".join(f"{path} {array.shape}" for path, array in arrays.items())[:200]
    is_near_miss = any(
        len({parse_name(name)[0] for name in names} - {None}) >= 3 and not names_boxes(names)
        for names in groups.values()
    )
    raise (EventFileError if is_near_miss else NotEvents)(
        "holds no events: neither arrays or fields named x, y, t and p nor a table with a row "
        f"for each event, only {found or 'nothing'}"
    )


def _one_array(
    array: StoredArray, stated: Stated, options: Options, stamp: str
) -> tuple[ColumnMap, int, list[str]]:
    """Its columns, its number of rows, and the columns that are left out."""
    names: Sequence[str] | None = array.dtype.names
    if names is None and array.dtype.kind not in "iuf":
        raise EventFileError(f"holds {array.dtype}, not numbers")
    if names:
        length, width = math.prod(array.shape), len(names)
    else:
        length, width = array.shape[:: -1 if array.is_transposed(stamp) else 1]
        names = stated.columns if len(stated.columns or ()) == width else None
    empty = [np.empty(0)] * width
    column_map = map_columns(names, width, lambda: next(array.columns(stamp), empty), options)
    if array.dtype.names and any(array.dtype[index].shape for index in column_map.indices):
        raise EventFileError("has fields that are arrays themselves, not one value an event")
    return column_map, length, other_columns(names or [""] * width, column_map)


def other_columns(names: Sequence[str], column_map: ColumnMap) -> list[str]:
    return [
        f"the column {name[:40] or index + 1}"
        for index, name in enumerate(names)
        if index not in column_map.indices
    ]


def _stated(
    arrays: Mapping[str, StoredArray], attributes: Attributes, place: str, time_path: str | None
) -> Stated:
    """What the file says on the times themselves, in the events' group, or in one above it."""
    facts: dict[str, dict[str, Any]] = {}

    def scope(group: str) -> dict[str, Any]:
        return {**attributes(group), **{path: read(path) for path in facts.get(group, ())}}

    def read(path: str) -> np.ndarray:
        return np.concatenate([run.ravel() for run in arrays[path].runs(0)])

    for path, array in arrays.items():
        is_small = 0 < math.prod(array.shape) <= MAX_COLUMNS and array.dtype.kind != "V"
        if fact_named(path) == "offset" or (is_small and fact_named(path)):
            if not is_small:
                raise EventFileError("its t_offset is not one number")
            facts.setdefault(posixpath.dirname(path), {})[path] = None
    scopes = []
    if time_path is not None:
        own = attributes(time_path)
        scopes.append({"time_unit" if fact_named(key) == "unit" else key: own[key] for key in own})
    while True:
        scopes += [scope(place), *(scope(posixpath.join(place, name)) for name in _METADATA_GROUPS)]
        if not place:
            break
        place = posixpath.dirname(place)
    stated = stated_in(scopes)
    if stated.offset_name is not None and stated.offset_name in arrays:
        own_unit = stated_in([attributes(stated.offset_name)]).time_unit
        stated.offset_unit = stated.offset_unit or parse_unit(own_unit or "")
    else:
        stated.offset_name = None
    return stated


def _other_arrays(arrays: Mapping[str, StoredArray], used: Sequence[str]) -> list[str]:
    """Their paths, with numbered ones, such as a frame each, as one."""
    others = Counter(
        re.sub(r"\d{3,}", "*", path)
        for path, array in arrays.items()
        if path not in used
        and math.prod(array.shape) > (MAX_COLUMNS if fact_named(path) else 1)
        and posixpath.basename(path) not in _INDEXES
    )
    listed = [
        f"{count:,} arrays {path}" if count > 1 else f"the array {path}"
        for path, count in others.items()
    ]
    more = len(listed) - _MOST_LISTED
    return listed[:_MOST_LISTED] + [f"{more:,} more arrays"] * (more > 0)

"""A table's rows become events."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchevdown.io._blocks import Block, Decoder, Findings, Size, Storage, make_block
from torchevdown.io._errors import EventFileError, Note
from torchevdown.io._formats.stamp import read_stamp, stamp_says_one_is_off, stamped_options
from torchevdown.io._options import Options
from torchevdown.io._tables.columns import ColumnMap
from torchevdown.io._tables.stated import Stated
from torchevdown.io._tables.units import (
    UNIT_NAMES,
    GuessedUnit,
    guess_unit,
    has_fractions,
    parse_unit,
    to_microseconds,
    unknown_unit,
)


class Rows(NamedTuple):
    """Some rows, never none, and the fraction of the table read after them."""

    x: np.ndarray
    y: np.ndarray
    t: np.ndarray
    p: np.ndarray
    progress: float


class Table(NamedTuple):
    """What a format has found out about its table."""

    format: str
    rows: Callable[[Findings], Iterator[Rows]]
    columns: ColumnMap
    stated: Stated
    stamp: str = ""  # text that holds our stamp, if the file has one
    extras: tuple[str, ...] = ()
    pixels: Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]] | None = None
    arrays: tuple[str, ...] = ()
    transposed: bool = False


def with_stamp(options: Options, stamp: str) -> Options:
    """The options, with what our stamp states in place of those that the caller left open."""
    stated = stamped_options(stamp)
    return replace(options, **{k: v for k, v in stated.items() if getattr(options, k) is None})


def table_decoder(table: Table, options: Options) -> Decoder:
    """Settle the unit and the polarity's coding from the first rows, and hold the rest to them."""
    stamped_size = read_stamp(table.stamp)
    must_be_whole = options.time_unit is None
    options = with_stamp(options, table.stamp)
    notes, origin = [], options.origin or 0
    if table.columns.guessed:
        order = " ".join(table.columns.guessed)
        notes.append(Note(f"does not name its columns: took them as {order}", "columns"))

    first, off_value = _first_rows(table, is_ours=stamped_size is not None)
    off_value = 1 if stamp_says_one_is_off(table.stamp) else off_value
    extent = _rough_extent(first, origin)
    size = stamped_size or table.stated.size_for(extent)
    unit = options.time_unit or table.columns.time_unit or _stated_unit(table.stated)
    is_guess = unit is None and first is not None
    if unit is None and first is not None:
        is_usual = table.format == "text" and not table.columns.named
        is_usual &= table.columns.indices == [1, 2, 0, 3]
        unit = guess_unit(first.t, extent[0] * extent[1], is_usual)
        notes.append(Note(f"states no time unit: took {UNIT_NAMES[unit]}", "time_unit"))
    unit = unit or "us"
    must_be_whole &= unit == "us" and (is_guess or stamped_size is not None)
    offset = table.stated.offset_in_microseconds(unit)

    def convert(rows: Rows) -> Block:
        x, y, t, p, progress = rows
        microseconds = to_microseconds(t, unit, offset)
        if must_be_whole and has_fractions(t):
            cause = "has fractions among times that should be whole microseconds"
            if stamped_size:
                raise EventFileError(f"{cause}: it was saved with separators for thousands")
            raise EventFileError(cause, time_unit="ms")
        x, y = _from_origin(x, origin), _from_origin(y, origin)
        return make_block(x, y, microseconds, _is_on(p, off_value), progress)

    def blocks(findings: Findings) -> Iterator[Block]:
        guess = GuessedUnit(unit, options.sensor_size or size, extent)
        for rows in _rows(table, findings, is_ours=stamped_size is not None):
            block = convert(rows)
            if is_guess:
                guess.add(block)
            if options.origin is None:
                _track_lowest(block, findings)
            yield block
        if objection := guess.objection():
            raise objection

    if is_guess and first is not None:
        # The first rows may be a burst or a lull, so they only decide whether to look at the rest.
        guess = GuessedUnit(unit, options.sensor_size or size, extent)
        guess.add(convert(first))
        if guess.objection():
            deque(blocks(Findings()), maxlen=0)

    storage = None
    if table.arrays:
        storage = Storage(
            table.arrays, table.columns.indices, unit, offset, table.stated.offset_name,
            off_value, origin, table.transposed,
        )  # fmt: skip
    return Decoder(
        table.format, size, blocks, is_table=True, notes=tuple(notes), extras=table.extras,
        pixels=None if origin else table.pixels, storage=storage,
    )  # fmt: skip


def _rows(table: Table, findings: Findings, is_ours: bool) -> Iterator[Rows]:
    """The rows, less any of nothing but zeros at the end: room that a writer never filled."""
    has_started, padding = False, 0
    for rows in table.rows(findings):
        for name, column in zip("xytp", rows[:4], strict=True):
            if column.dtype.kind not in "biuf":
                raise EventFileError(f"{name} holds {column.dtype}, not numbers")
        if not is_ours and (padding or rows.t[-1] == 0):
            filled = np.flatnonzero((rows.x != 0) | (rows.y != 0) | (rows.t != 0) | (rows.p != 0))
            end = int(filled[-1]) + 1 if len(filled) else 0
            if padding and end:
                raise EventFileError("is corrupt: it has rows of zeros among its events")
            if padding or (end < len(rows.t) and (rows.t[end - 1] > 0 if end else has_started)):
                padding += len(rows.t) - end
                findings.cut = f"it ends in {padding:,} rows of zeros"
                rows = Rows(rows.x[:end], rows.y[:end], rows.t[:end], rows.p[:end], rows.progress)
        if len(rows.t):
            has_started = bool(rows.t[-1] > 0)
            yield rows


def _first_rows(table: Table, is_ours: bool) -> tuple[Rows | None, int]:
    """The first rows, and the value of p that means OFF."""
    first = None
    for rows in _rows(table, Findings(), is_ours):
        first = first or rows
        # A 1 is ON beside 0 or -1, and OFF beside 2: read on until another value shows which.
        if (is_other := rows.p != 1).any():
            return first, {-1: -1, 2: 1}.get(rows.p[is_other.argmax()].item(), 0)
    return first, 0


def _rough_extent(rows: Rows | None, origin: int) -> Size:
    """The extent of the first rows, less a few of them, which may be strays."""
    if rows is None:
        return 1, 1
    rank = len(rows.t) - 1 - min(len(rows.t) // 100, 10)
    width, height = (
        int(np.clip(np.nan_to_num(float(np.partition(values, rank)[rank])), origin, 1 << 16))
        for values in (rows.x, rows.y)
    )
    return width + 1 - origin, height + 1 - origin


def _stated_unit(stated: Stated) -> str | None:
    if stated.time_unit is None:
        return None
    if (unit := parse_unit(stated.time_unit)) is None:
        named = stated.time_unit[:40]
        raise unknown_unit(f"what it says instead, {named!r}, is not one of those", "us")
    return unit


def _track_lowest(block: Block, findings: Findings) -> None:
    if findings.lowest is None or min(findings.lowest):
        x, y = (int(block.events[name].view(np.uint16).min()) for name in "xy")
        before = findings.lowest or (x, y)
        findings.lowest = min(x, before[0]), min(y, before[1])


def _from_origin(coordinates: np.ndarray, origin: int) -> np.ndarray:
    if origin and coordinates.min() < origin:
        raise EventFileError(
            f"holds the coordinate {coordinates.min():g}, so it does not count from 1", origin=0
        )
    return coordinates - origin if origin else coordinates


def _is_on(p: np.ndarray, off_value: int) -> np.ndarray:
    if p.dtype == bool:
        return p
    on_value, p = 2 if off_value == 1 else 1, np.ascontiguousarray(p)
    on, off = p == on_value, p == off_value
    if np.count_nonzero(on) + np.count_nonzero(off) < len(p):
        raise EventFileError(
            f"the polarity {p[~on & ~off][0]:g} is neither {off_value} nor {on_value}; "
            "a file must keep to one of 0/1, -1/+1, 1/2 and false/true"
        )
    return on

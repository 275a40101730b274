"""Downscaling chunk by chunk. A plain call is a stream that gets one chunk."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from torchevdown.arguments import whole_number
from torchevdown.checks import check_time, checked_and_sorted, refuse_polarities
from torchevdown.events import LATEST_TIME, TONIC_DTYPE, AnyEvents, Columns, Form
from torchevdown.grid import Grid, KeyTables
from torchevdown.kernels import columns as column_loops
from torchevdown.kernels.cells import Block, Cells, Outbox
from torchevdown.kernels.columns import REJECTED, SAW_MINUS_ONE, SAW_ZERO, compiled_for
from torchevdown.kernels.threads import run_in_threads

# Small enough to stay in the processor's cache between the loop that reads and the one that works.
BLOCK_LENGTH = 2**14


class Rejected(Exception):
    """A compiled loop met an event that is bad or out of order."""


class Stream(ABC):
    """Downscales a recording that arrives in chunks. Made by `Downscaler.stream()`.

    However the recording is cut, the outputs of `push`, `advance` and `flush`, joined, are the
    events that one call on the whole of it gives. A chunk that is refused changes nothing.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._form: Form | None = None
        self._horizon = -LATEST_TIME
        self._polarities = 0
        self._is_flushed = False

    def push(self, events: AnyEvents) -> AnyEvents:
        """Take the next chunk, and return the output that is now final."""
        self._check_open()
        form = Form.of(events)
        if self._form is not None and (form.dtype, form.device) != self._form_key():
            raise ValueError(f"this chunk is {form}, but the stream began with {self._form}")
        columns = form.columns(events)
        if len(columns.t) == 0:
            self._form = form
            return form.empty()
        columns = self._vetted(form, columns)
        self._form = form
        return self._take(form, columns, threads=1, is_last=False)

    def advance(self, t: int) -> Any:
        """Promise that no event before `t` will come, and return the output that is now final."""
        self._check_open()
        self._horizon = max(self._horizon, whole_number("t", t, -LATEST_TIME, LATEST_TIME))
        return self._release(self._output_form(), is_last=False)

    def flush(self) -> Any:
        """End the stream, and return the rest of its output."""
        if self._is_flushed:
            return self._output_form().empty()
        self._is_flushed = True
        return self._release(self._output_form(), is_last=True)

    def _push_and_flush(self, form: Form, columns: Columns, threads: int) -> Any:
        """Raises `Rejected` and is then spoilt, which spares a pass that only checks."""
        first, last = int(columns.t[0]), int(columns.t[-1])
        if not -LATEST_TIME <= first <= last <= LATEST_TIME:
            raise Rejected
        return self._take(form, columns, threads, is_last=True)

    def _take(self, form: Form, columns: Columns, threads: int, is_last: bool) -> Any:
        self._horizon = int(columns.t[-1])
        return self._process(form, columns, threads, is_last)

    def _follow(
        self,
        form: Form,
        columns: Columns,
        horizon: int,
        polarities: int,
        threads: int,
        is_last: bool,
    ) -> Any:
        """Take events, or none, from a stream that has reached `horizon` and seen `polarities`."""
        self._polarities |= polarities
        self._horizon = max(self._horizon, horizon)
        if len(columns.t) == 0:
            return self._release(form, is_last)
        self._horizon = max(self._horizon, int(columns.t[-1]))
        return self._process(form, columns, threads, is_last)

    def _output_horizon(self) -> int:
        """No output before this time will come."""
        return self._horizon

    @abstractmethod
    def _process(self, form: Form, columns: Columns, threads: int, is_last: bool) -> Any:
        """Work through non-empty events, and return the output that is final."""

    def _release(self, form: Form, is_last: bool) -> Any:
        """The output that has become final with no new events."""
        return form.empty()

    def _note_polarities(self, form: Form, seen: int) -> None:
        if not _is_one_coding(form, self._polarities | seen):
            raise Rejected
        self._polarities |= seen

    def _vetted(self, form: Form, columns: Columns) -> Columns:
        seen = self._survey(columns)
        if not _is_one_coding(form, seen):
            columns = checked_and_sorted(columns, self._grid.sensor_size)
            if int(columns.t[0]) < self._horizon:
                raise ValueError(
                    f"this chunk goes back to t = {columns.t[0]}, but the stream has reached "
                    f"t = {self._horizon}; push chunks in time order, or start a new stream()"
                )
            seen = self._survey(columns)
        check_time(int(columns.t[0]))
        check_time(int(columns.t[-1]))
        if not _is_one_coding(form, self._polarities | seen):
            refuse_polarities([-1, 0, 1])
        return columns

    def _survey(self, columns: Columns) -> int:
        events, layout = columns.for_loops()
        survey = compiled_for(column_loops.survey, layout, "array", "array", "int")
        return survey(events, self._grid.column_of, self._grid.row_of, self._horizon)

    def _form_key(self) -> tuple[np.dtype, Any]:
        form = self._output_form()
        return form.dtype, form.device

    def _output_form(self) -> Form:
        return self._form or Form.of(np.empty(0, TONIC_DTYPE))

    def _check_open(self) -> None:
        if self._is_flushed:
            raise RuntimeError("this stream has been flushed; start a new one with stream()")


def _is_one_coding(form: Form, seen: int) -> bool:
    if seen & SAW_MINUS_ONE:
        return not seen & (SAW_ZERO | REJECTED) and form.column_types[3].kind == "i"
    return not seen & REJECTED


class CellStream(Stream):
    """The stream of every method that computes new events.

    `make_cells(cells, origin)` gives the state of a slice of the cells, for a recording whose
    first timestamp is `origin`.
    """

    def __init__(
        self, grid: Grid, tables: KeyTables, make_cells: Callable[[slice, int], Cells]
    ) -> None:
        super().__init__(grid)
        self._tables, self._make_cells = tables, make_cells
        self._cells: Cells | None = None

    def _process(self, form: Form, columns: Columns, threads: int, is_last: bool) -> Any:
        if threads > 1:
            return self._process_in_bands(form, columns, threads)
        everything = slice(0, self._grid.width * self._grid.height)
        if self._cells is None:
            self._cells = self._make_cells(everything, int(columns.t[0]))
        blocks = _Blocks(columns, self._tables, None)
        self._cells.feed(blocks)
        self._note_polarities(form, blocks.polarities)
        return self._release(form, is_last)

    def _process_in_bands(self, form: Form, columns: Columns, threads: int) -> Any:
        def run(band: slice) -> tuple[Block, int]:
            cells = self._make_cells(band, int(columns.t[0]))
            blocks = _Blocks(columns, self._tables, band)
            cells.feed(blocks)
            cells.finish(self._horizon)
            keys, times = cells.outbox.contents()
            keys += 2 * band.start
            return (keys, times), blocks.polarities

        bands = _equally_busy_bands(self._grid, columns, threads)
        results = run_in_threads([partial(run, band) for band in bands])
        outbox = Outbox(sum(len(keys) for (keys, _), _ in results))
        while results:
            block, polarities = results.pop()
            self._note_polarities(form, polarities)
            outbox.add(*block)
        return self._send(form, outbox, None)

    def _release(self, form: Form, is_last: bool) -> Any:
        if self._cells is None:
            return form.empty()
        if is_last:
            self._cells.finish(self._horizon)
            return self._send(form, self._cells.outbox, None)
        return self._send(form, self._cells.outbox, self._cells.settle(self._horizon))

    def _output_horizon(self) -> int:
        if self._cells is None or self._cells.outbox.count == 0:
            return self._horizon
        return min(self._horizon, int(self._cells.outbox.times[0]))

    def _send(self, form: Form, outbox: Outbox, before: int | None) -> Any:
        if outbox.count == 0:
            return form.empty()
        outbox.sort()
        keys, times = outbox.contents()
        if before is not None:
            count = int(times.searchsorted(before))
            if form.column_types[3].kind == "i" and not self._polarities & (
                SAW_ZERO | SAW_MINUS_ONE
            ):
                # The input has yet to show whether OFF is 0 or -1, so an OFF output has to wait.
                count = int(np.append(keys[:count] & 1, 0).argmin())
            keys, times = keys[:count], times[:count]
        events = spell_out(form, self._grid, keys, times, bool(self._polarities & SAW_MINUS_ONE))
        outbox.drop_first(len(keys))
        return events


def spell_out(form: Form, grid: Grid, keys: np.ndarray, times: np.ndarray, signed: bool) -> Any:
    """Sorted int64 times and keys `cell << 1 | on` as events. With `signed`, OFF is -1."""
    form.check_times_fit(times)
    arrays, out = form.allocate(len(keys))
    events, layout = out.for_loops()
    loop = compiled_for(column_loops.spell_out, layout, "array", "array", "int", "int")
    loop(events, keys, times, grid.width, -1 if signed else 0)
    return form.finish(arrays, len(keys))


class _Blocks:
    """The events of a run of cells, or of all, checked and keyed, a block at a time."""

    def __init__(self, columns: Columns, tables: KeyTables, cells: slice | None) -> None:
        self._events, layout = columns.for_loops()
        self._locate = compiled_for(
            column_loops.locate, layout, *("int", "int", "array", "array") * 2
        )
        self._columns, self._tables, self._cells = columns, tables, cells
        self.polarities = 0

    def __iter__(self) -> Iterator[Block]:
        tables, length = self._tables, len(self._columns.t)
        first_key, key_count = 0, column_loops.ALL_KEYS
        if self._cells is not None:
            first_key = self._cells.start << tables.shift
            key_count = (self._cells.stop << tables.shift) - first_key
        keys = np.empty(min(length, BLOCK_LENGTH), np.int64)
        times = np.empty_like(keys)
        latest = int(self._columns.t[-1])
        for start in range(0, length, BLOCK_LENGTH):
            stop = min(start + BLOCK_LENGTH, length)
            count, seen = self._locate(
                self._events, start, stop, tables.of_x, tables.of_y, first_key, key_count,
                keys, times,
            )  # fmt: skip
            # A block can be in order and still lie past the end, and so past the limit on times.
            if seen & REJECTED or (count and times[count - 1] > latest):
                raise Rejected
            self.polarities |= seen
            yield keys[:count], times[:count]


def _equally_busy_bands(grid: Grid, columns: Columns, count: int) -> list[slice]:
    sample = columns.select(slice(None, None, len(columns.t) // 2048 + 1))
    columns_hit = grid.column_of.take(sample.x.astype(np.int64), mode="clip")
    rows_hit = grid.row_of.take(sample.y.astype(np.int64), mode="clip")
    cells = np.sort(rows_hit * grid.width + columns_hit)
    cuts = {int(cells[len(cells) * part // count]) for part in range(1, count)}
    return [slice(*ends) for ends in pairwise(sorted({0, *cuts, grid.width * grid.height}))]

"""The stream of the methods that keep state in each cell, and compute new events."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from torchevdown.events import Columns, Form
from torchevdown.grid import Grid, KeyTables
from torchevdown.kernels import columns as column_loops
from torchevdown.kernels.cells import Block, Cells, Outbox
from torchevdown.kernels.columns import REJECTED, SAW_MINUS_ONE, SAW_ZERO, compiled_for
from torchevdown.kernels.threads import run_in_threads
from torchevdown.streams import Rejected, Stream

# Small enough to stay in the processor's cache between the loop that reads and the one that works.
BLOCK_LENGTH = 2**14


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

"""The stage of the methods that keep state in each cell, and compute new events."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from torchevdown._events import Columns, EventFormat
from torchevdown._grid import Grid, Keys
from torchevdown._kernels import columns as column_loops
from torchevdown._kernels.cells import Block, Cells, OutputBuffer
from torchevdown._kernels.columns import REJECTED, SAW_MINUS_ONE, SAW_ZERO, compiled_for
from torchevdown._kernels.keys import ALL_KEYS, locate
from torchevdown._kernels.threads import run_in_threads
from torchevdown._streams.stage import Rejected, Stage

# Small enough to stay in the processor's cache between the loop that reads and the one that works.
BLOCK_LENGTH = 2**14
# By loop, layout and variant. Hashing the types of a whole state would slow a short call.
_ONE_PASS_LOOPS: dict[tuple[Any, ...], Callable[..., Any]] = {}


class CellStage(Stage):
    """The stage of every method that computes new events.

    `make_cells(cells, origin)` gives the state of a slice of the cells, for a recording whose
    first timestamp is `origin`. Threads take a slice each, unless cells affect each other.
    """

    def __init__(
        self,
        grid: Grid,
        keys: Keys,
        make_cells: Callable[[slice, int], Cells],
        can_split: bool = True,
    ) -> None:
        super().__init__(grid)
        self._keys, self._make_cells, self._can_split = keys, make_cells, can_split
        self._cells: Cells | None = None

    def process(self, form: EventFormat, columns: Columns, threads: int, is_last: bool) -> Any:
        if threads > 1 and self._can_split:
            return self._process_in_bands(form, columns, threads)
        everything = slice(0, self.grid.width * self.grid.height)
        if self._cells is None:
            self._cells = self._make_cells(everything, columns.t.item(0))
        blocks = _Blocks(columns, self._keys, None)
        # A lone block is kept, in case the cells go through it twice.
        self._cells.feed([*blocks] if len(columns.t) <= BLOCK_LENGTH else blocks)
        self.note_polarities(form, blocks.polarities)
        return self.release(form, is_last)

    def _process_in_bands(self, form: EventFormat, columns: Columns, threads: int) -> Any:
        def run(band: slice) -> tuple[Block, int]:
            cells = self._make_cells(band, columns.t.item(0))
            blocks = _Blocks(columns, self._keys, band)
            cells.feed(blocks)
            cells.finish(self.watermark)
            keys, times = cells.output.contents()
            keys += 2 * band.start
            return (keys, times), blocks.polarities

        bands = _equally_busy_bands(self.grid, columns, threads)
        results = run_in_threads([partial(run, band) for band in bands])
        output = OutputBuffer(sum(len(keys) for (keys, _), _ in results))
        while results:
            block, polarities = results.pop()
            self.note_polarities(form, polarities)
            output.add(*block)
        return self._send(form, output, None)

    def release(self, form: EventFormat, is_last: bool) -> Any:
        if self._cells is None:
            return form.empty()
        if is_last:
            self._cells.finish(self.watermark)
            return self._send(form, self._cells.output, None)
        return self._send(form, self._cells.output, self._cells.settle(self.watermark))

    def output_watermark(self) -> int:
        if self._cells is None or self._cells.output.count == 0:
            return self.watermark
        return min(self.watermark, int(self._cells.output.times[0]))

    def warm_up(self, form: EventFormat, columns: Columns) -> None:
        super().warm_up(form, columns)
        output = OutputBuffer()
        output.add(np.ones(100, np.int64), np.arange(100, 0, -1))  # Unsorted, to need every loop.
        self._send(form, output, 50)

    def _send(self, form: EventFormat, output: OutputBuffer, before: int | None) -> Any:
        if output.count == 0:
            return form.empty()
        output.sort()
        keys, times = output.contents()
        if before is not None:
            count = int(times.searchsorted(before))
            if form.column_types[3].kind == "i" and not self.polarities & (
                SAW_ZERO | SAW_MINUS_ONE
            ):
                # The input has yet to show whether OFF is 0 or -1, so an OFF output has to wait.
                count = int(np.append(keys[:count] & 1, 0).argmin())
            keys, times = keys[:count], times[:count]
        events = unpack_events(form, self.grid, keys, times, bool(self.polarities & SAW_MINUS_ONE))
        output.drop_first(len(keys))
        return events


class OnePassStage(CellStage):
    """The stage of a method so quick that a separate pass to key the events would show.

    `loop` is made by `one_pass_loop`. Its state is ints and 1-D arrays. If their types can vary,
    `variant` tells the cases apart.
    """

    _cells: Cells

    def __init__(
        self, grid: Grid, keys: Keys, loop: Any, state: tuple[Any, ...], variant: Hashable = None
    ) -> None:
        super().__init__(grid, keys, lambda *_: Cells())
        self._cells = Cells()
        self._loop, self._state, self._variant = loop, state, variant

    def process(self, form: EventFormat, columns: Columns, threads: int, is_last: bool) -> Any:
        events, layout = columns.for_loops()
        key = self._loop, layout, self._variant
        if (run := _ONE_PASS_LOOPS.get(key)) is None:
            types = tuple(getattr(value, "dtype", "int") for value in self._state)
            run = compiled_for(self._loop, layout, "int", "array", types, ("array",) * 2, "int")
            _ONE_PASS_LOOPS[key] = run
        out, done = self._cells.output, 0
        while True:
            done, out.count, seen = run(
                events, done, self._keys.table, self._state, (out.keys, out.times), out.count
            )
            self.note_polarities(form, seen)
            if done == len(columns.t):
                return self.release(form, is_last)
            out.grow()


class FiringStage(CellStage):
    """The stage of a method in which an input event either makes its cell fire, or does not.

    Args:
        grid: The one that `Method.open` was given.
        fires: Takes the next events as two int64 arrays, and returns a bool for each. The first
            holds the keys `2 * cell + on`, and the second the times.
    """

    def __init__(self, grid: Grid, fires: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        super().__init__(grid, grid.cell_keys, lambda *_: _FiringCells(fires), can_split=False)


class _FiringCells(Cells):
    def __init__(self, fires: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        super().__init__()
        self._fires = fires

    def feed(self, blocks: Iterable[Block]) -> None:
        for keys, times in blocks:
            fired = self._fires(keys, times)
            self.output.add(keys[fired], times[fired])


def unpack_events(
    form: EventFormat, grid: Grid, keys: np.ndarray, times: np.ndarray, signed: bool
) -> Any:
    """Sorted int64 times and keys `cell << 1 | on` as events. With `signed`, OFF is -1."""
    form.check_times_fit(times)
    arrays, events, layout = form.allocate_for_loops(len(keys))
    loop = compiled_for(column_loops.unpack_events, layout, "array", "array", "int", "int")
    loop(events, keys, times, grid.width, -1 if signed else 0)
    return form.finish(arrays, len(keys))


class _Blocks:
    """The events of a run of cells, or of all, checked and keyed, a block at a time."""

    def __init__(self, columns: Columns, keys: Keys, cells: slice | None) -> None:
        self._events, layout = columns.for_loops()
        self._locate = compiled_for(
            locate, layout, "int", "int", "array", "int", "int", "array", "array"
        )
        self._columns, self._keys, self._cells = columns, keys, cells
        self.polarities = 0

    def __iter__(self) -> Iterator[Block]:
        table, shift, length = self._keys.table, self._keys.shift, len(self._columns.t)
        first_key, key_count = 0, ALL_KEYS
        if self._cells is not None:
            first_key = self._cells.start << shift
            key_count = (self._cells.stop << shift) - first_key
        room = min(length, BLOCK_LENGTH)
        keys, times = np.empty(room, np.int64), np.empty(room, np.int64)
        latest = self._columns.t.item(-1)
        for start in range(0, length, BLOCK_LENGTH):
            stop = min(start + BLOCK_LENGTH, length)
            count, seen = self._locate(
                self._events, start, stop, table, first_key, key_count, keys, times
            )
            # A block can be in order and still lie past the end, and so past the limit on times.
            if seen & REJECTED or (count and times.item(count - 1) > latest):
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

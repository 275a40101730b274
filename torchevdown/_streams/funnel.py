"""The stages that move events to their cells, and compute no new ones."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from torchevdown._events import Columns, EventFormat
from torchevdown._grid import Grid, make_grid, placed
from torchevdown._kernels import funnel
from torchevdown._kernels.columns import compiled_for
from torchevdown._kernels.threads import run_in_threads
from torchevdown._streams.stage import Rejected, Stage


class FunnelStage(Stage):
    """Moves events to their cells. A sampler's stage then drops some, in `thin`."""

    def __init__(self, grid: Grid, merge: bool) -> None:
        super().__init__(grid)
        self._merge = merge
        self._state: tuple[np.ndarray, np.ndarray] | None = None

    def process(self, form: EventFormat, columns: Columns, threads: int, is_last: bool) -> Any:
        arrays, out = form.allocate(len(columns.t))
        if threads == 1:
            count, polarities = self.move(columns, out)
            self.note_polarities(form, polarities)
            return form.finish(arrays, self.thin(form, out, count))
        spans = _spans_of_whole_instants(columns.t, threads)
        parts = [(columns.select(span), out.select(span)) for span in spans]
        jobs = [partial(FunnelStage(self.grid, self._merge).move, *p) for p in parts]
        total = 0
        for span, (count, polarities) in zip(spans, run_in_threads(jobs), strict=True):
            self.note_polarities(form, polarities)
            for array in arrays if total < span.start else ():
                # As bytes, NumPy closes the gap in place; as records it would make a copy.
                rows, size = array.view(np.uint8), array.itemsize
                rows[total * size :][: count * size] = rows[span.start * size :][: count * size]
            total += count
        return form.finish(arrays, self.thin(form, out, total))

    def thin(self, form: EventFormat, moved: Columns, count: int) -> int:
        """Put the events to keep first, and count them. Unmerged, all of `moved` is events."""
        return count

    def move(self, columns: Columns, out: Columns) -> tuple[int, int]:
        (events, layout), (moved, moved_layout) = columns.for_loops(), out.for_loops()
        grid, types = self.grid, (layout, moved_layout, "array", "array")
        if not self._merge:
            loop = funnel.move if grid.crop is None else funnel.move_inside
            return compiled_for(loop, *types)(events, moved, grid.column_of, grid.row_of)
        if self._state is None:
            stamps = np.zeros(2 * grid.width * grid.height, funnel.STAMP)
            self._state = stamps, np.array((columns.t.item(0), 1), np.int64)
        move = compiled_for(funnel.move_and_merge, *types, "int", funnel.STAMP, "array")
        return move(events, moved, grid.column_of, grid.row_of, grid.width, *self._state)


class CropStage(FunnelStage):
    """Drops the events outside a grid's crop, and counts the others' pixels from its corner."""

    def __init__(self, grid: Grid) -> None:
        x, y, width, height = grid.region
        pixels = make_grid((width, height), (1, 1), None)
        super().__init__(placed(pixels, grid.sensor_size, x, y), merge=False)


def run_on(loop: Callable[..., Any], columns: Columns, *arguments: Any) -> Any:
    """Run a loop that changes contiguous events in place. It takes ints, floats and 1-D arrays."""
    events, layout = columns.for_loops()
    types = [getattr(argument, "dtype", type(argument).__name__) for argument in arguments]
    return compiled_for(loop, layout, *types)(events, *arguments)


def _spans_of_whole_instants(times: np.ndarray, count: int) -> list[slice]:
    """Cut where the time changes, since only simultaneous events merge."""
    cuts = {bisect_left(times, times[len(times) * part // count]) for part in range(1, count)}
    inner = sorted(cuts - {0, len(times)})
    if any(not times[0] <= times[cut - 1] < times[cut] <= times[-1] for cut in inner):
        raise Rejected
    return [slice(*ends) for ends in pairwise([0, *inner, len(times)])]

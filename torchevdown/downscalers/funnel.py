from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from torchevdown.arguments import one_of
from torchevdown.downscalers.base import Downscaler, Factor
from torchevdown.events import Columns, Form
from torchevdown.grid import Grid
from torchevdown.kernels import funnel
from torchevdown.kernels.columns import compiled_for
from torchevdown.kernels.threads import run_in_threads
from torchevdown.streams import Rejected, Stream


class Funnel(Downscaler):
    """Moves each event to its cell, and keeps its time, polarity and place in the order.

    Args:
        merge: Events that then agree in all four fields become one.

    See `Downscaler` for the other arguments and the shapes.
    """

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        merge: bool = True,
    ) -> None:
        super().__init__(sensor_size, factor, target_size, fovea)
        self.merge = one_of("merge", merge, (True, False))

    def _open(self, grid: Grid) -> Stream:
        return FunnelStream(grid, self.merge)

    def _settings(self) -> dict[str, Any]:
        return {"merge": self.merge}


class FunnelStream(Stream):
    """Moves events to their cells. A sampler's stream then drops some, in `_thin`."""

    def __init__(self, grid: Grid, merge: bool) -> None:
        super().__init__(grid)
        self._merge = merge
        self._state: tuple[np.ndarray, np.ndarray] | None = None

    def _process(self, form: Form, columns: Columns, threads: int, is_last: bool) -> Any:
        arrays, out = form.allocate(len(columns.t))
        if threads == 1:
            count, polarities = self._move(columns, out)
            self._note_polarities(form, polarities)
            return form.finish(arrays, self._thin(form, out, count))
        spans = _spans_of_whole_instants(columns.t, threads)
        parts = [(columns.select(span), out.select(span)) for span in spans]
        jobs = [partial(FunnelStream(self._grid, self._merge)._move, *p) for p in parts]
        total = 0
        for span, (count, polarities) in zip(spans, run_in_threads(jobs), strict=True):
            self._note_polarities(form, polarities)
            for array in arrays if total < span.start else ():
                # As bytes, NumPy closes the gap in place; as records it would make a copy.
                rows, size = array.view(np.uint8), array.itemsize
                rows[total * size :][: count * size] = rows[span.start * size :][: count * size]
            total += count
        return form.finish(arrays, self._thin(form, out, total))

    def _thin(self, form: Form, moved: Columns, count: int) -> int:
        """Put the events to keep first, and count them. Unmerged, all of `moved` is events."""
        return count

    def _move(self, columns: Columns, out: Columns) -> tuple[int, int]:
        (events, layout), (moved, moved_layout) = columns.for_loops(), out.for_loops()
        grid, types = self._grid, (layout, moved_layout, "array", "array")
        if not self._merge:
            return compiled_for(funnel.move, *types)(events, moved, grid.column_of, grid.row_of)
        if self._state is None:
            stamps = np.zeros(2 * grid.width * grid.height, funnel.STAMP)
            self._state = stamps, np.array([int(columns.t[0]), 1], np.int64)
        move = compiled_for(funnel.move_and_merge, *types, "int", funnel.STAMP, "array")
        return move(events, moved, grid.column_of, grid.row_of, grid.width, *self._state)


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

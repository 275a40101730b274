"""Live data: chunks that can be late, wrapped or bad, put in order for a stage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from torchevdown._arguments import whole_number
from torchevdown._checks import check_events, refuse_polarities
from torchevdown._events import LATEST_TIME, TONIC_DTYPE, AnyEvents, Columns, EventFormat
from torchevdown._kernels import columns as column_loops
from torchevdown._kernels.columns import compiled_for
from torchevdown._streams.clock import unwrapped
from torchevdown._streams.stage import Stage, is_one_coding, one_event

# In microseconds. An event that is later than this shows a fault, not jitter.
MOST_LATENESS = 10_000
# A few events that jump further ahead than this wait to see whether the clock follows them.
LONGEST_TRUSTED_JUMP, MOST_STRAYS = 1_000_000, 10
LONGEST_DISORDER = 60_000_000

_NO_EVENTS = Columns(*np.empty((4, 0), np.int64))


class Stream:
    """Downscales a recording that arrives in chunks. Made by `Downscaler.stream()`.

    However the recording is cut, the outputs of `push`, `advance` and `flush`, joined, are the
    events that one call on the whole of it gives. A chunk that is refused changes nothing.

    Attributes:
        late_events: How many events came too late for their own time, and got the stream's.
        dropped_events: How many lay far in the future of those that followed, and were dropped.
    """

    def __init__(
        self, stage: Stage, warm_up: Callable[[EventFormat], None], max_disorder: int
    ) -> None:
        self._stage, self._warm_up = stage, warm_up
        self._max_disorder = whole_number("max_disorder", max_disorder, 0, LONGEST_DISORDER)
        self._form = EventFormat.of(np.empty(0, TONIC_DTYPE))
        self._has_form = self._is_flushed = False
        # Sorted int64 columns: what `max_disorder` holds back, and the events after a jump.
        self._waiting = self._strays = _NO_EVENTS
        self._latest: int | None = None
        self._polarities = self.late_events = self.dropped_events = 0

    def push(self, events: AnyEvents) -> AnyEvents:
        """Take the next chunk.

        Args:
            events: Of the same type as the first chunk. It may be empty or unsorted.

        Returns:
            The output that is now final.

        Raises:
            ValueError: An event is bad, or over 10 ms older than the stream can still take.
            RuntimeError: The stream has been flushed.
        """
        self._check_open()
        form = EventFormat.of(events)
        if form is not self._form or not self._has_form:
            self._adopt(form)
        columns = form.columns(events)
        if len(columns.t) == 0:
            self._has_form = True
            return form.empty()
        seen = survey(self._stage, columns, self._stage.watermark)
        if not (self._is_plain(columns.t) and is_one_coding(form, self._polarities | seen)):
            return self._push_with_care(columns)
        self._has_form, self._latest = True, columns.t.item(-1)
        self._polarities |= seen
        if form.has_short_clock:
            return self._send_copy(columns, is_last=False)
        return self._stage.take(form, columns, 1, is_last=False)

    def advance(self, t: int) -> Any:
        """Promise that no event before a time will come.

        Args:
            t: On the camera's clock, in microseconds.

        Returns:
            The output that is now final.

        Raises:
            RuntimeError: The stream has been flushed.
        """
        self._check_open()
        t = self._unwrapped(np.array([whole_number("t", t, -LATEST_TIME, LATEST_TIME)])).item()
        self._latest = t if self._latest is None else max(self._latest, t)
        if len(self._strays.t) and self._strays.t[0] - t <= MOST_LATENESS:
            self._waiting, self._strays = _sorted(_joined(self._waiting, self._strays)), _NO_EVENTS
        return self._send_until(t)

    def flush(self) -> Any:
        """End the stream.

        Returns:
            The rest of its output.
        """
        if self._is_flushed:
            return self._form.empty()
        self._is_flushed = True
        return self._send_copy(_joined(self._waiting, self._strays), is_last=True)

    def _adopt(self, form: EventFormat) -> None:
        old = self._form
        if self._has_form and (form.output_dtype, form.device) != (old.output_dtype, old.device):
            raise ValueError(f"this chunk is {form}, but the stream began with {old}")
        self._warm_up(form)
        self._form = form

    def _is_plain(self, times: np.ndarray) -> bool:
        """Whether a sorted chunk can go straight to the stage."""
        if self._max_disorder or len(self._strays.t) or len(self._waiting.t):
            return False
        last = times.item(-1)
        before = times.item(-MOST_STRAYS - 1) if len(times) > MOST_STRAYS else self._latest
        before = times.item(0) if before is None else before
        return 0 <= last - before <= LONGEST_TRUSTED_JUMP and last <= LATEST_TIME

    def _push_with_care(self, columns: Columns) -> Any:
        stage = self._stage
        check_events(columns, stage.grid.sensor_size)
        new = Columns(*(column.astype(np.int64) for column in columns))
        new = _sorted(new.with_times(self._unwrapped(new.t)))
        if new.t[0] < stage.watermark - MOST_LATENESS:
            raise ValueError(
                f"this chunk goes back to t = {new.t[0]}, but the stream has reached "
                f"t = {stage.watermark}; for disorder of over {MOST_LATENESS // 1000} ms give "
                "stream(max_disorder=...), and after a reset of the clock start a new stream()"
            )
        seen = self._polarities
        if self._form.column_types[3].kind != "b":
            seen |= int(np.bitwise_or.reduce(1 << new.p + 1))
        if not is_one_coding(self._form, seen):
            refuse_polarities([-1, 0, 1])

        self._has_form, self._polarities = True, seen
        self.late_events += int(new.t.searchsorted(stage.watermark))
        np.maximum(new.t, stage.watermark, out=new.t)
        self._waiting = _sorted(_joined(self._waiting, self._without_strays(new)))
        if len(self._waiting.t):
            last = self._waiting.t.item(-1)
            self._latest = last if self._latest is None else max(self._latest, last)
        assert self._latest is not None
        return self._send_until(self._latest - self._max_disorder)

    def _without_strays(self, new: Columns) -> Columns:
        """Judge the events that jumped ahead by these new ones, and hold back any that jump now."""
        strays = self._strays
        if len(strays.t):
            # A jump is real if what follows does not go back before it.
            slack = self._max_disorder + MOST_LATENESS
            real = int(strays.t.searchsorted(new.t[0] + slack, "right"))
            self.dropped_events += len(strays.t) - real
            strays = strays.select(slice(real))
        known = [*strays.t[-1:], *([] if self._latest is None else [self._latest])]
        first = max(len(new.t) - MOST_STRAYS, 0)
        times = np.append(max([*known, *new.t[:first][-1:]], default=new.t[0]), new.t[first:])
        jumps = np.flatnonzero(np.diff(np.maximum.accumulate(times)) > LONGEST_TRUSTED_JUMP)
        stop = first + int(jumps[0]) if len(jumps) else len(new.t)
        self._strays = new.select(slice(stop, None))
        return _joined(strays, new.select(slice(stop)))

    def _unwrapped(self, times: np.ndarray) -> np.ndarray:
        return unwrapped(times, self._latest, self._form.has_short_clock)

    def _send_until(self, t: int) -> Any:
        count = int(self._waiting.t.searchsorted(t, "right"))
        ready = self._waiting.select(slice(count))
        self._waiting = self._waiting.select(slice(count, None))
        self._stage.watermark = max(self._stage.watermark, t)
        return self._send_copy(ready, is_last=False)

    def _send_copy(self, columns: Columns, is_last: bool) -> Any:
        """Hand the stage a copy, in a layout whose loops are already loaded."""
        form = self._form.with_long_clock
        if len(columns.t):
            events = form.events_of(columns)
            return self._narrowed(self._stage.take(form, form.columns(events), 1, is_last))
        return self._narrowed(self._stage.release(form, is_last))

    def _narrowed(self, events: Any) -> Any:
        """Output on the camera's own clock, which wraps if it has 32 bits."""
        if not self._form.has_short_clock:
            return events
        return self._form.events_of(EventFormat.of(events).columns(events))

    def _check_open(self) -> None:
        if self._is_flushed:
            raise RuntimeError("this stream has been flushed; start a new one with stream()")


def warm_up(open_stage: Callable[[], Stage], form: EventFormat) -> None:
    """Load every loop that a stream of this format can need."""
    as_given = form.columns(form.zeros(1))
    if not form.has_short_clock:
        (stage := open_stage()).warm_up(form, as_given)
    copied = form.with_long_clock
    if form.has_short_clock or form.has_other_fields:
        (stage := open_stage()).warm_up(copied, copied.columns(one_event(copied)))
    survey(stage, as_given, 0)


def survey(stage: Stage, columns: Columns, previous: int) -> int:
    events, layout = columns.for_loops()
    loop = compiled_for(column_loops.survey, layout, "array", "array", "int")
    return loop(events, stage.grid.column_of, stage.grid.row_of, previous)


def _joined(first: Columns, second: Columns) -> Columns:
    if len(first.t) == 0 or len(second.t) == 0:
        return second if len(second.t) else first
    return Columns(*map(np.append, first, second, strict=True))


def _sorted(columns: Columns) -> Columns:
    if (columns.t[1:] >= columns.t[:-1]).all():
        return columns
    return columns.select(np.argsort(columns.t, kind="stable"))

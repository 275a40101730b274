"""Downscaling chunk by chunk. A plain call is a stream that gets one chunk."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from torchevdown.arguments import whole_number
from torchevdown.checks import check_time, checked_and_sorted, refuse_polarities
from torchevdown.events import LATEST_TIME, TONIC_DTYPE, AnyEvents, Columns, Form
from torchevdown.grid import Grid
from torchevdown.kernels import columns as column_loops
from torchevdown.kernels.columns import REJECTED, SAW_MINUS_ONE, SAW_ZERO, compiled_for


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

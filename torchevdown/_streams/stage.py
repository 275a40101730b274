"""A method's state between chunks. A plain call is a stage that gets one chunk."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from torchevdown._events import LATEST_TIME, Columns, EventFormat
from torchevdown._grid import Grid
from torchevdown._kernels.columns import REJECTED, SAW_MINUS_ONE, SAW_ZERO


class Rejected(Exception):
    """A compiled loop met an event that is bad or out of order. Its stage cannot be used again."""


class Stage(ABC):
    """One method at work on one recording. Made by `Method.open`.

    Its loops check each event as they read it.

    Args:
        grid: The map from the pixels of its input to those of its output.

    Attributes:
        watermark: No input before this time will come.
        polarities: The values of `p` that the input has shown, as bits.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.watermark = -LATEST_TIME
        self.polarities = 0

    def take(self, form: EventFormat, columns: Columns, threads: int, is_last: bool) -> Any:
        """Work through a chunk, and return the output that is final.

        Only a whole recording may be given more than one thread.
        """
        if len(columns.t) == 0:
            return self.release(form, is_last)
        first, last = columns.t.item(0), columns.t.item(-1)
        if not -LATEST_TIME <= first <= last <= LATEST_TIME:
            raise Rejected
        self.watermark = max(self.watermark, last)
        return self.process(form, columns, threads, is_last)

    @abstractmethod
    def process(self, form: EventFormat, columns: Columns, threads: int, is_last: bool) -> Any:
        """`take`, for a chunk that is not empty."""

    def release(self, form: EventFormat, is_last: bool) -> Any:
        """The output that has become final with no new events."""
        return form.empty()

    def output_watermark(self) -> int:
        """No output before this time will come."""
        return self.watermark

    def warm_up(self, form: EventFormat, columns: Columns) -> None:
        """Load every loop that input like this one event can need. It uses the stage up."""
        self.take(form, columns, threads=1, is_last=False)
        self.release(form, is_last=True)

    def note_polarities(self, form: EventFormat, seen: int) -> None:
        """Record what a loop met, and raise `Rejected` if that was bad."""
        if not is_one_coding(form, self.polarities | seen):
            raise Rejected
        self.polarities |= seen


def is_one_coding(form: EventFormat, seen: int) -> bool:
    if seen & SAW_MINUS_ONE:
        return not seen & (SAW_ZERO | REJECTED) and form.column_types[3].kind == "i"
    return not seen & REJECTED


def one_event(form: EventFormat) -> Any:
    """An ON event of the first pixel at time 0."""
    return form.events_of(Columns(*np.array([[0], [0], [0], [1]])))

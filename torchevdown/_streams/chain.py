from collections.abc import Sequence
from typing import Any

from torchevdown._events import Columns, EventFormat
from torchevdown._grid import Grid
from torchevdown._kernels.threads import threads_for
from torchevdown._streams.stage import Stage, one_event


class ChainStage(Stage):
    """Stages one after another. Each learns from the one before how far time has come."""

    def __init__(self, grid: Grid, stages: Sequence[Stage]) -> None:
        super().__init__(grid)
        self._stages = stages

    def process(self, form: EventFormat, columns: Columns, threads: int, is_last: bool) -> Any:
        watermark, events = self.watermark, None
        for stage in self._stages:
            if events is not None:
                form = EventFormat.of(events)
                columns = form.columns(events)
            stage.watermark = max(stage.watermark, watermark)
            stage.polarities |= self.polarities
            events = stage.take(form, columns, threads_for(len(columns.t), threads), is_last)
            watermark, self.polarities = stage.output_watermark(), stage.polarities
        return events

    def release(self, form: EventFormat, is_last: bool) -> Any:
        empty = form.empty()
        form = EventFormat.of(empty)
        return self.process(form, form.columns(empty), 1, is_last)

    def output_watermark(self) -> int:
        return self._stages[-1].output_watermark()

    def warm_up(self, form: EventFormat, columns: Columns) -> None:
        for stage in self._stages:
            stage.warm_up(form, columns)
            events = one_event(form)
            form = EventFormat.of(events)
            columns = form.columns(events)

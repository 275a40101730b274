from functools import lru_cache, partial
from typing import Any

import numpy as np

from torchevdown._arguments import number
from torchevdown._grid import Grid
from torchevdown._kernels.event_count import MOST_OUTPUTS_PER_EVENT, Steps, count_events, steps_for
from torchevdown._streams import OnePassStage, Stage
from torchevdown.methods._base import Method
from torchevdown.methods._settings import Tunable, Tuned, setting

HIGHEST_THRESHOLD = 1e9


class EventCount(Method):
    """Treats each cell as one large event-camera pixel.

    A cell's level is `(ON - OFF) / area`. It fires when the level is `threshold` away from its
    reference, which then moves by `threshold`. The output has the time of the event that caused it.

    Example:
        >>> small = EventCount((128, 128), factor=4, threshold=0.5)(events)
    """

    threshold: Tuned = setting(
        default=1.0,
        tunable=Tunable(fewest_at=HIGHEST_THRESHOLD, most_at=1 / MOST_OUTPUTS_PER_EVENT),
        doc="In steps of one pixel's own threshold. A higher one gives fewer events.",
    )

    def open(self, grid: Grid) -> Stage:
        steps = _steps(grid, self.tuned)
        levels = np.zeros(grid.width * grid.height, steps.of_cell.dtype)
        return OnePassStage(grid, grid.cell_keys, count_events, (levels, *steps), levels.dtype)

    def _on_device(self, events: Any) -> Any:
        from torchevdown._device import crossings, downscale  # Late: it needs torch.

        if type(self).open is not EventCount.open:
            return None
        return downscale(events, self.geometry, partial(crossings, threshold=self.tuned))

    def _checked(self, name: str, value: Any) -> Any:
        if name == "threshold":
            return number(name, value, self._lowest_threshold(), HIGHEST_THRESHOLD)
        return super()._checked(name, value)

    def _tunable(self) -> tuple[Method, str, Tunable]:
        return self, "threshold", Tunable(HIGHEST_THRESHOLD, self._lowest_threshold())

    def _outputs_per_event(self) -> float:
        return 1 / (self.tuned * self._smallest_area())

    def _lowest_threshold(self) -> float:
        return 1 / (MOST_OUTPUTS_PER_EVENT * self._smallest_area())

    def _smallest_area(self) -> int:
        return self.grid.smallest_area if self.sensor_size else 1


@lru_cache(maxsize=16)
def _steps(grid: Grid, threshold: float) -> Steps:
    return steps_for(grid.areas, threshold)

from collections.abc import Sequence
from typing import Any

import torch

from torchevdown.arguments import number
from torchevdown.cell_stream import CellStream
from torchevdown.downscalers.base import Downscaler, Factor
from torchevdown.downscalers.calibration import Knob
from torchevdown.grid import Grid
from torchevdown.kernels.event_count import MOST_OUTPUTS_PER_EVENT, CountingCells
from torchevdown.streams import Stream

HIGHEST_THRESHOLD = 1e9


class EventCount(Downscaler):
    """Treats each cell as one large event-camera pixel.

    A cell's level is `(ON - OFF) / area`. It fires when the level is `threshold` away from its
    reference, which then moves by `threshold`. The output has the time of the event that caused it.

    Args:
        threshold: In steps of one pixel's own threshold. A higher one gives fewer events.

    See `Downscaler` for the other arguments and the shapes.
    """

    threshold: torch.Tensor

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        threshold: float = 1.0,
    ) -> None:
        super().__init__(sensor_size, factor, target_size, fovea)
        self._add_tunable("threshold", number("threshold", threshold, 0, HIGHEST_THRESHOLD))
        self._threshold_for(self._smallest_area())

    def _smallest_area(self) -> int:
        return self.grid.smallest_area if self._sensor else 1

    def _threshold_for(self, smallest_area: int) -> float:
        """Checked on each use, because a loaded state or an assignment can change it."""
        lowest = _lowest_threshold(smallest_area)
        return number("threshold", self.threshold.item(), lowest, HIGHEST_THRESHOLD)

    def _knob(self) -> Knob:
        return Knob(self, "threshold", HIGHEST_THRESHOLD, _lowest_threshold(self._smallest_area()))

    def _open(self, grid: Grid) -> Stream:
        threshold = self._threshold_for(grid.smallest_area)
        return CellStream(
            grid, grid.cell_keys, lambda cells, _: CountingCells(grid.areas[cells], threshold)
        )

    def _settings(self) -> dict[str, Any]:
        return {"threshold": self.threshold.item()}


def _lowest_threshold(smallest_area: int) -> float:
    return 1 / (MOST_OUTPUTS_PER_EVENT * smallest_area)

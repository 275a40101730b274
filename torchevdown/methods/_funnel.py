from typing import Any

from torchevdown._grid import Grid
from torchevdown._streams import FunnelStage, Stage
from torchevdown.methods._base import Method
from torchevdown.methods._settings import setting

MERGE_DOC = "Events that then agree in all four fields become one."


class Funnel(Method):
    """Moves each event to its cell, and keeps its time, polarity and place in the order.

    Example:
        >>> small = Funnel((128, 128), factor=4)(events)
    """

    merge: bool = setting(default=True, doc=MERGE_DOC)

    def open(self, grid: Grid) -> Stage:
        return FunnelStage(grid, self.merge)

    def _on_device(self, events: Any) -> Any:
        from torchevdown._device import downscale, first_of_each  # Late: it needs torch.

        if type(self).open is not Funnel.open:
            return None
        return downscale(events, self.geometry, first_of_each if self.merge else None)

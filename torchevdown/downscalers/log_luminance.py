from collections.abc import Sequence
from typing import Any, Literal

from torchevdown.arguments import one_of
from torchevdown.cell_stream import CellStream
from torchevdown.downscalers.base import Factor
from torchevdown.downscalers.event_count import EventCount
from torchevdown.grid import Grid
from torchevdown.kernels.cells import Cells
from torchevdown.kernels.extrapolation import ExtrapolatingCells
from torchevdown.kernels.interpolation import InterpolatingCells
from torchevdown.streams import Stream


class LogLuminance(EventCount):
    """Rebuilds each pixel's brightness curve, and fires on the mean curve of each cell.

    A pixel's level is 0 at the recording's first timestamp, and moves one step at each of its
    events. A cell fires as in `EventCount`, at the time its mean crosses, rounded up.

    Args:
        interpolation: Straight lines between a pixel's events, or SciPy's PCHIP.
        threshold: In steps of one pixel's own threshold. A higher one gives fewer events.
        mode: `"offline"` draws the curve to each pixel's next event, so it cannot stream.
            `"constant"` holds the level until then, which is `EventCount`. `"extrapolate"`
            continues the last piece of the curve, to just short of one step.

    See `Downscaler` for the other arguments and the shapes.
    """

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        interpolation: Literal["linear", "cubic"] = "linear",
        threshold: float = 1.0,
        mode: Literal["offline", "constant", "extrapolate"] = "offline",
    ) -> None:
        super().__init__(
            sensor_size, factor, target_size=target_size, fovea=fovea, threshold=threshold
        )
        self.interpolation = one_of("interpolation", interpolation, ("linear", "cubic"))
        self.mode = one_of("mode", mode, ("offline", "constant", "extrapolate"))

    def _check_can_stream(self) -> None:
        if self.mode == "offline":
            raise ValueError(
                'mode="offline" needs each pixel\'s next event, so it cannot stream; use '
                'mode="extrapolate" or mode="constant"'
            )

    def _open(self, grid: Grid) -> Stream:
        if self.mode == "constant":
            return super()._open(grid)
        threshold = self._threshold_for(grid.smallest_area)
        is_cubic, is_offline = self.interpolation == "cubic", self.mode == "offline"

        def make_cells(cells: slice, origin: int) -> Cells:
            common = grid.areas[cells], threshold, is_cubic, grid.pixel_keys.shift, origin
            if is_offline:
                return InterpolatingCells(*common)
            return ExtrapolatingCells(*common, grid.first_places[cells.start : cells.stop + 1])

        return CellStream(grid, grid.pixel_keys, make_cells)

    def _settings(self) -> dict[str, Any]:
        return {"interpolation": self.interpolation, **super()._settings(), "mode": self.mode}

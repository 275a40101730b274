from typing import Literal

from torchevdown._grid import Grid
from torchevdown._kernels.cells import Cells
from torchevdown._kernels.extrapolation import ExtrapolatingCells
from torchevdown._kernels.interpolation import InterpolatingCells
from torchevdown._streams import CellStage, Stage
from torchevdown.errors import CannotStream
from torchevdown.methods._event_count import EventCount
from torchevdown.methods._settings import setting


class LogLuminance(EventCount):
    """Rebuilds each pixel's brightness curve, and fires on the mean curve of each cell.

    A pixel's level is 0 at the recording's first timestamp, and moves one step at each of its
    events. A cell fires as in `EventCount`, at the time its mean crosses, rounded up.

    Example:
        >>> small = LogLuminance((128, 128), factor=4, interpolation="cubic")(events)
    """

    interpolation: Literal["linear", "cubic"] = setting(
        default="linear", doc="Straight lines between a pixel's events, or SciPy's PCHIP."
    )
    mode: Literal["offline", "constant", "extrapolate"] = setting(
        default="offline",
        doc='`"offline"` draws the curve to each pixel\'s next event, so it cannot stream. '
        '`"constant"` holds the level until then, which is `EventCount`. `"extrapolate"` '
        "continues the last piece of the curve, to just short of one step.",
    )

    def _check_can_stream(self) -> None:
        if self.mode == "offline":
            raise CannotStream(
                'mode="offline" needs each pixel\'s next event, so it cannot stream; use '
                'mode="extrapolate" or mode="constant"'
            )

    def open(self, grid: Grid) -> Stage:
        if self.mode == "constant":
            return super().open(grid)
        threshold = float(self.tuned)
        is_cubic, is_offline = self.interpolation == "cubic", self.mode == "offline"

        def make_cells(cells: slice, origin: int) -> Cells:
            common = grid.areas[cells], threshold, is_cubic, grid.pixel_keys.shift, origin
            if is_offline:
                return InterpolatingCells(*common)
            return ExtrapolatingCells(*common, grid.first_places[cells.start : cells.stop + 1])

        return CellStage(grid, grid.pixel_keys, make_cells)

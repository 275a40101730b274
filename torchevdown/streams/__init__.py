"""Downscaling chunk by chunk. A method opens a stage, and a `Stream` feeds it live data."""

from torchevdown.streams._cells import CellStage, FiringStage, unpack_events
from torchevdown.streams._chain import ChainStage
from torchevdown.streams._funnel import CropStage, FunnelStage, run_on
from torchevdown.streams._stage import Rejected, Stage
from torchevdown.streams._stream import Stream

__all__ = [
    "CellStage",
    "ChainStage",
    "CropStage",
    "FiringStage",
    "FunnelStage",
    "Rejected",
    "Stage",
    "Stream",
    "run_on",
    "unpack_events",
]

"""Downscaling chunk by chunk. A method opens a stage, and a `Stream` feeds it live data."""

from torchevdown._streams.cells import CellStage, FiringStage, OnePassStage, unpack_events
from torchevdown._streams.chain import ChainStage
from torchevdown._streams.funnel import CropStage, FunnelStage, run_on
from torchevdown._streams.stage import Rejected, Stage
from torchevdown._streams.stream import Stream

__all__ = [
    "CellStage",
    "ChainStage",
    "CropStage",
    "FiringStage",
    "FunnelStage",
    "OnePassStage",
    "Rejected",
    "Stage",
    "Stream",
    "run_on",
    "unpack_events",
]

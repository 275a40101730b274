"""`LIFPool` on PyNN simulators, on SpiNNaker and in NIR. Each is imported only when it is used."""

from torchevdown.export.folder import write_folder
from torchevdown.export.live import LiveLink
from torchevdown.export.nir_graph import to_nir
from torchevdown.export.prediction import predict_board
from torchevdown.export.pynn import PyNNLayer, run_pynn, to_pynn
from torchevdown.export.report import BoardReport, map_to_board

__all__ = [
    "BoardReport",
    "LiveLink",
    "PyNNLayer",
    "map_to_board",
    "predict_board",
    "run_pynn",
    "to_nir",
    "to_pynn",
    "write_folder",
]

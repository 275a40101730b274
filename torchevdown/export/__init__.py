"""Spiking pools on PyNN simulators, on SpiNNaker and in NIR. Each is imported only when used."""

from torchevdown.export._folder import write_folder
from torchevdown.export._live import LiveLink
from torchevdown.export._nir import to_nir
from torchevdown.export._prediction import predict_board
from torchevdown.export._pynn import PyNNLayer, run_pynn, to_pynn
from torchevdown.export._report import BoardReport, map_to_board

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

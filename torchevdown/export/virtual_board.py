"""Mapping on sPyNNaker's virtual board.

It happens in a child process with a home folder of its own. So the user's configuration is
neither read nor written, no real board is reached, and a simulation in progress is left alone.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from torchevdown.export import standalone
from torchevdown.export.folder import save
from torchevdown.export.standalone import Network, Recording, Sizing

_RESULT_FILE = "mapping.json"


class Board(NamedTuple):
    name: str
    version: int
    usable_cores: int


BOARDS = {"spinn3": Board("SpiNN-3", 3, 68), "spinn5": Board("SpiNN-5", 5, 808)}


class Mapping(NamedTuple):
    source_cores: int
    neuron_cores: int
    system_cores: int
    chips: int
    synapses: int
    # Wall-clock time over simulated time.
    slowdown: float
    # The distinct weights of each projection, read back from the data made for the board.
    weights: list[list[float]]


def require_spynnaker() -> None:
    if find_spec("spynnaker") is None:
        raise ImportError(standalone.missing_extra("sPyNNaker", "spinnaker"))


def map_network(
    network: Network, recording: Recording, sizing: Sizing, board: Board, live: bool
) -> Mapping | None:
    """`None` if the board has no room."""
    with TemporaryDirectory(prefix="torchevdown-") as name:
        home = Path(name)
        save(home, network, recording, sizing)
        (home / ".spynnaker.cfg").write_text(
            f"[Machine]\nvirtual_board = True\nversion = {board.version}\n"
        )
        environment = {
            **os.environ,
            **dict.fromkeys(("HOME", "USERPROFILE"), name),
            **dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"), str(home / "nothing")),
            "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path),
        }
        code = f"from {__name__} import _map_here; _map_here(live={bool(live)})"
        child = subprocess.run(
            [sys.executable, "-c", code],
            cwd=home,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if child.returncode:
            cause = (child.stderr.strip().splitlines() or [f"exit status {child.returncode}"])[-1]
            raise ChildProcessError(f"sPyNNaker failed on its virtual board: {cause}")
        result = json.loads((home / _RESULT_FILE).read_text())
    return None if result is None else Mapping(*result)


def _map_here(live: bool) -> None:
    Path(_RESULT_FILE).write_text(json.dumps(_map(*standalone.load(Path.cwd()), live)))


def _map(network: Network, recording: Recording, sizing: Sizing, live: bool) -> Mapping | None:
    from pacman import exceptions
    from spinn_machine.exceptions import SpinnMachineException
    from spynnaker.pyNN.data import SpynnakerDataView

    sim = standalone.load_simulator("spinnaker")
    standalone.set_up(sim, network.dt)
    if live:
        layer = standalone.build_live(sim, network, sizing, notify_port=None)
    else:
        layer = standalone.build(sim, network, recording, sizing)
    try:
        sim.run(layer.duration_ms)
    except (
        exceptions.PacmanPlaceException,
        exceptions.PacmanTooBigToPlace,
        exceptions.MinimisationFailedError,
    ):
        return None
    except SpinnMachineException as error:
        # This is how a SpiNN-3 says that it has too few chips.
        if "multiple boards" in str(error):
            return None
        raise
    placements = list(SpynnakerDataView.iterate_placemements())
    labels = [getattr(placement.vertex.app_vertex, "label", None) for placement in placements]
    cores = Counter(labels)
    sources, neurons = cores[standalone.SOURCE_LABEL], cores[standalone.OUTPUT_LABEL]
    ours = standalone.SOURCE_LABEL, standalone.OUTPUT_LABEL
    chips = {place.xy for place, label in zip(placements, labels, strict=True) if label in ours}
    weights = [
        np.abs(list(projection.get("weight", "list", with_address=False)))
        for projection in layer.projections
    ]
    mapping = Mapping(
        sources,
        neurons,
        len(placements) - sources - neurons,
        len(chips),
        sum(map(len, weights)),
        SpynnakerDataView.get_time_scale_factor(),
        [np.unique(values).tolist() for values in weights],
    )
    sim.end()
    return mapping

"""Mapping on sPyNNaker's virtual board.

It happens in a child process with a home folder of its own. So the user's configuration is
neither read nor written, no real board is reached, and a simulation in progress is left alone.
"""

import json
import os
import subprocess
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from torchevdown.export._folder import save
from torchevdown.export._script import building, simulators
from torchevdown.export._script.command import load_folder
from torchevdown.export._script.partition import partition_for
from torchevdown.export._script.spec import EventArrays, LayerSpec, Sizing

_RESULT_FILE = "mapping.json"
# Of 18, the system takes two.
_CORES_PER_CHIP = 16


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
    # The distinct weights of the excitatory synapses, then of any inhibitory ones, read back from
    # the data made for the board.
    weights: list[list[float]]


class Shortage(NamedTuple):
    """Why a layer does not fit."""

    # "cores", "memory" or "routing".
    resource: str
    detail: str


def require_spynnaker() -> None:
    if find_spec("spynnaker") is None:
        raise ImportError(simulators.missing_extra("sPyNNaker", "spinnaker"))


def map_layer(
    spec: LayerSpec,
    events: EventArrays,
    sizing: Sizing,
    board: Board,
    live: bool,
    per_cell: bool,
    by_polarity: bool,
) -> Mapping | Shortage:
    with TemporaryDirectory(prefix="torchevdown-") as name:
        home = Path(name)
        save(home, spec, events, sizing)
        (home / ".spynnaker.cfg").write_text(
            f"[Machine]\nvirtual_board = True\nversion = {board.version}\n"
        )
        environment = {
            **os.environ,
            **dict.fromkeys(("HOME", "USERPROFILE"), name),
            **dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"), str(home / "nothing")),
            "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path),
        }
        flags = bool(live), bool(per_cell), bool(by_polarity)
        child = subprocess.run(
            [sys.executable, "-c", f"from {__name__} import _map_here; _map_here{flags}"],
            cwd=home,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if not (home / _RESULT_FILE).exists():
            raise ChildProcessError(f"sPyNNaker's virtual board {_how_it_ended(child)}")
        kind, result = json.loads((home / _RESULT_FILE).read_text())
    if kind == "error":
        raise ChildProcessError(f"sPyNNaker failed on its virtual board: {result}")
    return Mapping(*result) if kind == Mapping.__name__ else Shortage(*result)


def _how_it_ended(child: subprocess.CompletedProcess[str]) -> str:
    if child.returncode < 0:
        return f"was killed by signal {-child.returncode}; this computer may be out of memory"
    return f"ended with status {child.returncode}: {child.stderr.strip()[-500:]}"


def _map_here(live: bool, per_cell: bool, by_polarity: bool) -> None:
    # The error goes in the file, because sPyNNaker ends stderr by repeating its warnings.
    try:
        outcome = _map(live, per_cell, by_polarity)
        result: tuple[str, Any] = type(outcome).__name__, outcome
    except Exception as error:
        result = "error", traceback.format_exception_only(error)[0].strip()
    Path(_RESULT_FILE).write_text(json.dumps(result))


def _map(live: bool, per_cell: bool, by_polarity: bool) -> Mapping | Shortage:
    spec, events, sizing = load_folder(Path.cwd())
    partition = partition_for(spec, True, per_cell, by_polarity)
    sim = simulators.load_simulator("spinnaker")
    simulators.start_simulation(sim, spec.dt)
    if live:
        layer = building.build_live(sim, spec, partition, sizing, notify_port=None)
    else:
        layer = building.build_recorded(sim, spec, partition, sizing, events)
    try:
        sim.run(layer.duration_ms)
    except Exception as error:
        if (shortage := _shortage_behind(error)) is None:
            raise
        return shortage
    mapping = _read_mapping(layer)
    sim.end()
    return mapping


def _shortage_behind(error: Exception) -> Shortage | None:
    from pacman import exceptions
    from spynnaker.pyNN.data import SpynnakerDataView

    if isinstance(error, exceptions.MinimisationFailedError):
        return Shortage("routing", "A chip's routing table cannot hold its routes.")
    is_full = isinstance(error, exceptions.PacmanPlaceException | exceptions.PacmanTooBigToPlace)
    # "Multiple boards" is how a SpiNN-3 says that it has too few chips.
    if not (is_full or "multiple boards" in str(error)):
        return None
    cores = list(SpynnakerDataView.iterate_machine_vertices())
    steps = SpynnakerDataView.get_plan_n_timestep()
    sizes = [core.sdram_required.get_total_sdram(steps) for core in cores]
    version = SpynnakerDataView.get_machine_version()
    # Memory is short if these cores would overfill a chip that had them on all its processors.
    if np.mean(sizes) * _CORES_PER_CHIP > version.max_sdram_per_chip or (
        max(sizes) > version.max_sdram_per_chip
    ):
        return Shortage(
            "memory",
            f"Its {len(cores):,} cores need {sum(sizes) / 2**20:,.0f} MB, up to "
            f"{max(sizes) / 2**20:,.0f} MB each, and the cores of a chip share "
            f"{version.max_sdram_per_chip / 2**20:.0f} MB.",
        )
    return Shortage("cores", f"It needs {len(cores):,} cores, and the system takes more.")


def _read_mapping(layer: building.BuiltLayer) -> Mapping:
    from spynnaker.pyNN.data import SpynnakerDataView

    placements = list(SpynnakerDataView.iterate_placemements())

    def chips_of(parts: list[building.Part]) -> list[tuple[int, int]]:
        """One entry a core."""
        labels = {part.population.label for part in parts}
        return [p.xy for p in placements if getattr(p.vertex.app_vertex, "label", None) in labels]

    sources, neurons = chips_of(layer.sources), chips_of(layer.outputs)
    weights: dict[str, list[np.ndarray]] = {}
    for projection in layer.projections:
        blocks = projection.get("weight", "list").connections
        receptor = projection._synapse_information.receptor_type
        weights.setdefault(receptor, []).extend(abs(block["weight"]) for block in blocks)
    stored = [np.concatenate(blocks) for blocks in weights.values()]
    return Mapping(
        len(sources),
        len(neurons),
        len(placements) - len(sources) - len(neurons),
        len({*sources, *neurons}),
        sum(map(len, stored)),
        SpynnakerDataView.get_time_scale_factor(),
        [np.unique(values).tolist() for values in stored],
    )

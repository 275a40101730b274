"""A spiking pooling layer from torchevdown, in PyNN. Needs only NumPy and a PyNN back end.

    python run.py spinnaker     # on the board that sPyNNaker is configured for
    python run.py nest

It reads network.json, network.npz and input.npz from its own folder, and writes output.npz.

Each pixel has an OFF and an ON source, and each cell an OFF and an ON neuron, numbered
`2 * (y * width + x) + on`. A source excites its cell's neuron of the same polarity. In a mutual
network it also inhibits the other one.
"""

# torchevdown both imports this file and exports it as run.py, so it may not import torchevdown.
from __future__ import annotations

import argparse
import importlib
import json
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FORMAT_VERSION = 1
SETTINGS_FILE, ARRAYS_FILE, INPUT_FILE = "network.json", "network.npz", "input.npz"
SOURCE_LABEL, OUTPUT_LABEL = "torchevdown_input", "torchevdown_output"
# Each back end's module, and its packages: this script also runs where torchevdown is absent.
SIMULATORS = {
    "nest": ("pyNN.nest", "PyNN nest-simulator"),
    "spinnaker": ("spynnaker.pyNN", "sPyNNaker"),
}
# NEST drops or refuses input that comes no later than the shortest delay.
LEAD_STEPS = 3
LONGEST_DELAY_STEPS = 100


class Recording(NamedTuple):
    """Events sorted by time, as int64. `t` is in microseconds, and `on` is 0 or 1."""

    x: np.ndarray
    y: np.ndarray
    t: np.ndarray
    on: np.ndarray

    def first_step(self, dt: int) -> int:
        return int(self.t[0]) // dt if len(self.t) else 0

    def steps(self, dt: int) -> np.ndarray:
        """Each event's step, counted from the first event's."""
        return self.t // dt - self.first_step(dt)


@dataclass(frozen=True)
class Network:
    """The layer, in PyNN's names and units but for `dt`, which is in microseconds."""

    cell_type: str
    parameters: dict[str, float]
    dt: int
    mutual: bool
    # Pixel (x, y) feeds cell (column_of[x], row_of[y]).
    column_of: np.ndarray
    row_of: np.ndarray
    # Positive weights, shaped [height, width].
    excitatory: np.ndarray
    inhibitory: np.ndarray

    @property
    def source_count(self) -> int:
        return 2 * len(self.column_of) * len(self.row_of)

    @property
    def neuron_count(self) -> int:
        return 2 * self.excitatory.size

    @property
    def has_conductances(self) -> bool:
        return self.cell_type == "IF_cond_exp"

    def sources_of(self, recording: Recording) -> np.ndarray:
        return 2 * (recording.y * len(self.column_of) + recording.x) + recording.on

    def neurons_of(self, sources: np.ndarray) -> np.ndarray:
        """The neuron that each source excites."""
        y, x = np.divmod(sources // 2, len(self.column_of))
        return 2 * (self.row_of[y] * self.excitatory.shape[1] + self.column_of[x]) + sources % 2


@dataclass(frozen=True)
class Sizing:
    """What depends on the input: the length of the run, and the room it needs on SpiNNaker."""

    steps: int
    # The most excitation and inhibition that one neuron gets in one step.
    summed_weights: list[float]
    sources_per_core: int


@dataclass(frozen=True)
class Layer:
    """A network that has been built in a simulator."""

    sim: Any
    source: Any
    output: Any
    projections: list[Any]
    # How long to run for the whole recording and every spike that it causes.
    duration_ms: float
    dt: int
    first_step: int

    def spikes(self) -> tuple[np.ndarray, np.ndarray]:
        """After a run: the neurons that fired and when, on the recording's clock, in order."""
        refuse_virtual_board(self.sim)
        trains = self.output.get_data("spikes").segments[-1].spiketrains
        times_ms = [np.asarray(train.magnitude) for train in trains]
        neurons = np.repeat(
            [train.annotations["source_index"] for train in trains], list(map(len, times_ms))
        ).astype(np.int64)
        steps = np.rint(np.concatenate(times_ms) * 1000 / self.dt).astype(np.int64)
        # SpiNNaker stamps a spike with the start of its step; NEST and torchevdown with the end.
        steps += self.first_step - LEAD_STEPS - 1 + is_spinnaker(self.sim)
        order = np.lexsort((neurons, steps))
        return neurons[order], steps[order] * self.dt


def load_simulator(name: str) -> Any:
    try:
        with warnings.catch_warnings():
            # PyNN tries to compile NEST models that this network does not use.
            warnings.filterwarnings("ignore", module=r"pyNN\.nest\.simulator")
            return importlib.import_module(SIMULATORS[name][0])
    except ModuleNotFoundError as error:
        raise ImportError(missing_extra(error.name, name)) from error


def missing_extra(module: str | None, simulator: str) -> str:
    return f"{module} is not installed; run: pip install {SIMULATORS[simulator][1]}"


def is_spinnaker(sim: Any) -> bool:
    return sim.__name__ in ("spynnaker.pyNN", "pyNN.spiNNaker")


def is_nest(sim: Any) -> bool:
    return sim.__name__ == "pyNN.nest"


def refuse_virtual_board(sim: Any) -> None:
    if is_spinnaker(sim):
        from spinn_utilities.config_holder import get_config_bool

        if get_config_bool("Machine", "virtual_board"):
            raise RuntimeError(
                "sPyNNaker is configured for a virtual board, which simulates nothing; configure "
                "a real one, run on NEST, or use torchevdown.export.predict_board"
            )


def set_up(sim: Any, dt: int, **options: Any) -> None:
    """Start a new simulation. `options` go to `sim.setup`."""
    settings: dict[str, Any] = {"timestep": dt / 1000, "min_delay": dt / 1000}
    if is_spinnaker(sim):
        _require_spinnaker_configuration()
    else:
        settings["max_delay"] = LONGEST_DELAY_STEPS * dt / 1000
    if is_nest(sim):
        # Off the grid, IF_curr_exp becomes another model.
        settings["spike_precision"] = "on_grid"
    sim.setup(**{**settings, **options})


def _require_spinnaker_configuration() -> None:
    """Finding none, sPyNNaker would write a file into the home folder before it gave up."""
    import appdirs

    folders = appdirs.site_config_dir(), appdirs.user_config_dir(), Path.home()
    if not any(Path(folder, ".spynnaker.cfg").is_file() for folder in folders):
        raise RuntimeError(
            "sPyNNaker has no configuration; name your board in ~/.spynnaker.cfg, under [Machine], "
            "with machine_name and version"
        )


def build(
    sim: Any, network: Network, recording: Recording, sizing: Sizing, per_cell: bool = False
) -> Layer:
    """The layer on a recording. `per_cell` merges each cell's sources, for the same spikes."""
    senders, count = network.sources_of(recording), network.source_count
    if per_cell:
        senders, count = network.neurons_of(senders), network.neuron_count
    # Simulators round a time up to the grid, so the middle of a step is safe from float error.
    times_ms = (recording.steps(network.dt) + LEAD_STEPS - 0.5) * network.dt / 1000
    ends = np.bincount(senders, minlength=count).cumsum()
    trains = np.split(times_ms[np.argsort(senders, kind="stable")], ends[:-1])
    if is_spinnaker(sim):
        # sPyNNaker fails on a list of trains that are all empty.
        spike_times = [train.tolist() for train in trains] if len(senders) else []
        options = {"additional_parameters": {"neurons_per_core": sizing.sources_per_core}}
    else:
        from pyNN.parameters import Sequence

        spike_times, options = [Sequence(train) for train in trains], {}
    source_type = sim.SpikeSourceArray(spike_times=spike_times)
    source = sim.Population(count, source_type, label=SOURCE_LABEL, **options)
    layer = _pool(sim, network, sizing, source, per_cell, recording.first_step(network.dt))
    layer.output.record("spikes")
    return layer


def build_live(sim: Any, network: Network, sizing: Sizing, notify_port: int | None) -> Layer:
    """The layer behind a SpiNNaker spike injector, sending its spikes to the host."""
    devices = sim.external_devices
    notify = {"notify": notify_port is not None, "database_notify_port_num": notify_port}
    injector = devices.SpikeInjector(**notify)
    source = sim.Population(network.source_count, injector, label=SOURCE_LABEL)
    layer = _pool(sim, network, sizing, source, per_cell=False, first_step=0)
    devices.activate_live_output_for(layer.output, **notify)
    return layer


def _pool(
    sim: Any, network: Network, sizing: Sizing, source: Any, per_cell: bool, first_step: int
) -> Layer:
    dt_ms, options = network.dt / 1000, {}
    if is_spinnaker(sim):
        # The default ring buffers hold two or three events a step, and clip bursts.
        options["additional_parameters"] = {"max_expected_summed_weight": sizing.summed_weights}
    neuron_type = getattr(sim, network.cell_type)(**network.parameters)
    output = sim.Population(network.neuron_count, neuron_type, label=OUTPUT_LABEL, **options)
    output.initialize(v=network.parameters["v_rest"])

    senders = np.arange(source.size)
    neurons = senders if per_cell else network.neurons_of(senders)
    synapses = [("excitatory", neurons, network.excitatory)]
    if network.mutual:
        sign = 1 if network.has_conductances else -1
        synapses.append(("inhibitory", neurons ^ 1, sign * network.inhibitory))
    projections = []
    for receptor, targets, weights in synapses:
        rows = senders, targets, weights.ravel()[targets // 2], np.full(len(senders), dt_ms)
        connector = sim.FromListConnector(np.column_stack(rows), column_names=["weight", "delay"])
        synapse = sim.StaticSynapse(delay=dt_ms)
        projections.append(
            sim.Projection(source, output, connector, synapse, receptor_type=receptor)
        )
    duration_ms = (sizing.steps + LEAD_STEPS + 2) * network.dt / 1000
    return Layer(sim, source, output, projections, duration_ms, network.dt, first_step)


def simulate(
    sim: Any, network: Network, recording: Recording, sizing: Sizing, **options: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Run a whole recording, and return `Layer.spikes`."""
    set_up(sim, network.dt, **options)
    try:
        refuse_virtual_board(sim)
        layer = build(sim, network, recording, sizing, per_cell=is_nest(sim))
        sim.run(layer.duration_ms)
        return layer.spikes()
    finally:
        sim.end()


def load(folder: Path) -> tuple[Network, Recording, Sizing]:
    settings = json.loads((folder / SETTINGS_FILE).read_text(encoding="utf-8"))
    if settings.get("format") != FORMAT_VERSION:
        raise ValueError(
            f"{SETTINGS_FILE} is in format {settings.get('format')}, and this script reads format "
            f"{FORMAT_VERSION}; use the run.py that was exported with it"
        )
    with np.load(folder / ARRAYS_FILE, allow_pickle=False) as arrays:
        network = Network(**settings["network"], **arrays)
    with np.load(folder / INPUT_FILE, allow_pickle=False) as events:
        recording = Recording(*(events[name].astype(np.int64) for name in ("x", "y", "t_us", "p")))
    return network, recording, Sizing(**settings["sizing"])


def save_events(path: Path, events: Recording, width: int, height: int) -> None:
    """Write an .npz that `torchevdown.io.read` takes with no options, whole or not at all."""
    x, y, on = events.x.astype(np.int16), events.y.astype(np.int16), events.on.astype(bool)
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            np.savez_compressed(file, x=x, y=y, t_us=events.t, p=on, width=width, height=height)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def run_folder(folder: Path, simulator: str, output: Path) -> None:
    # Checked first, so that no run is wasted.
    if output.exists():
        raise FileExistsError(f"{output} exists already; move it, or give another --output")
    if output.suffix != ".npz" or not output.parent.is_dir():
        raise ValueError(f"--output must be an .npz file in a folder that exists, got {output}")
    network, recording, sizing = load(folder)
    neurons, times = simulate(load_simulator(simulator), network, recording, sizing)
    height, width = network.excitatory.shape
    y, x = np.divmod(neurons // 2, width)
    save_events(output, Recording(x, y, times, neurons % 2), width, height)
    print(f"{len(recording.t)} events in, {len(times)} out: {output}")


def main() -> None:
    folder = Path(__file__).resolve().parent
    parser = argparse.ArgumentParser(description="Run the exported layer on its recording.")
    parser.add_argument(
        "simulator", nargs="?", type=str.lower, choices=list(SIMULATORS), default="spinnaker"
    )
    parser.add_argument("--output", type=Path, default=folder / "output.npz")
    arguments = parser.parse_args()
    try:
        run_folder(folder, arguments.simulator, arguments.output)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

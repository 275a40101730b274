"""The layer in a PyNN simulator."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torchevdown._arguments import one_of, whole_number
from torchevdown._events import AnyEvents
from torchevdown._grid import Grid
from torchevdown.export._script import building, simulators
from torchevdown.export._script.partition import Partition, partition_for
from torchevdown.export._script.spec import LayerSpec
from torchevdown.export._sizing import size_for
from torchevdown.export._translate import NO_EVENTS, EventMaker, arrays_of, spec_of
from torchevdown.methods import Method


@dataclass(frozen=True, repr=False)
class PyNNLayer(building.BuiltLayer):
    """A pool in a PyNN simulator. Made by `to_pynn`.

    Sources and neurons are numbered `2 * (y * width + x) + on`.

    Attributes:
        sources: A pair `(population, numbers)` for each population of sources. Its member `i` is
            source `numbers[i]`.
        outputs: The same for the neurons.
        projections: The excitatory projections, then the inhibitory ones.
        duration_ms: How long to run for the whole recording and every spike that it causes.
    """

    _spec: LayerSpec
    _grid: Grid
    _partition: Partition
    _by_polarity: bool
    _make_events: EventMaker | None

    @property
    def source(self) -> Any:
        """The population of all sources."""
        return _only(self.sources, "sources")

    @property
    def output(self) -> Any:
        """The population of all neurons."""
        if self._by_polarity:
            raise ValueError("with by_polarity=True the neurons are in layer.on and layer.off")
        return _only(self.outputs, "outputs")

    @property
    def on(self) -> Any:
        """With `by_polarity`: the population of ON neurons, numbered `y * width + x`."""
        return self._polarity(1)

    @property
    def off(self) -> Any:
        """With `by_polarity`: the population of OFF neurons, numbered `y * width + x`."""
        return self._polarity(0)

    def events(self) -> Any:
        """Read the output, after `sim.run(layer.duration_ms)`.

        Returns:
            Events of the type and on the clock that `down(events)` gives.

        Raises:
            RuntimeError: The layer is live, or the board is virtual.
        """
        if self._make_events is None:
            raise RuntimeError("a live layer records nothing; take its events from a LiveLink")
        return self._make_events(*self.spikes())

    def _polarity(self, on: int) -> Any:
        # A view would not do: sPyNNaker's FromListConnector ignores a view's offset, silently.
        if not self._by_polarity:
            raise ValueError("layer.on and layer.off need to_pynn(..., by_polarity=True)")
        return _only(self.outputs[on::2], "outputs")


def to_pynn(
    down: Method,
    sim: Any,
    events: Any = None,
    *,
    live: bool = False,
    notify_port: int | None = None,
    per_cell: bool | None = None,
    by_polarity: bool = False,
    dt: int | None = None,
    burst: int | None = None,
    set_up: bool = True,
    threads: int | None = None,
    max_delay: float | None = None,
    time_scale_factor: float | None = None,
    setup_arguments: Mapping[str, Any] | None = None,
) -> PyNNLayer:
    """Build a pool in a PyNN back end, ready for more layers and for `sim.run`.

    Args:
        down: A `LIFPool` or an `AdaptivePool(inhibition="current")`, with a fixed `sensor_size`.
        sim: The back end's module, such as `pyNN.nest` or `spynnaker.pyNN`.
        events: The recording to play. With `live`, a typical sample to size the ring buffers by.
        live: Take the input from SpiNNaker spike injectors, and send the output to the host.
        notify_port: The `local_port` of the live connection, which sPyNNaker tells of the run.
        per_cell: One pair of sources a cell, not a pixel. The spikes are the same. By default
            this is done only on SpiNNaker, for sensors of more than 32,767 pixels.
        by_polarity: Make the ON and the OFF neurons populations of their own.
        dt: For an `AdaptivePool`, the time step in microseconds: 1000 by default. A `LIFPool` has
            its own.
        burst: The events that a SpiNNaker neuron must take in one step, if not the recording's.
        set_up: Start a new simulation, discarding any present one. `False` joins the present one.
        threads: For NEST's `sim.setup`.
        max_delay: For NEST's `sim.setup`, in ms. The default is 100 steps.
        time_scale_factor: For sPyNNaker's `sim.setup`: how many times slower the board runs.
        setup_arguments: Any other arguments of `sim.setup`.

    Returns:
        The layer's populations and projections.

    Raises:
        TypeError: `down` is not a spiking pool, or `sim` is not a back end.
        ValueError: The arguments conflict, the present simulation does not suit the pool, or it
            is an `AdaptivePool` that inhibits by threshold.
        RuntimeError: sPyNNaker has no configuration.
    """
    spec = spec_of(down, dt)
    if not hasattr(sim, "Population"):
        raise TypeError(f"sim must be a PyNN back end's module, such as pyNN.nest, got {sim!r}")
    if live and not simulators.is_spinnaker(sim):
        raise ValueError("live=True needs sim to be spynnaker.pyNN")
    if not live and (events is None or notify_port is not None):
        raise ValueError("give either the events to play, or live=True and its notify_port")
    setup = _setup(threads, max_delay, time_scale_factor, setup_arguments)
    if setup and not set_up:
        raise ValueError(f"{', '.join(setup)} would go to sim.setup, which set_up=False skips")
    if notify_port is not None:
        notify_port = whole_number("notify_port", notify_port, 1, 65535)
    arrays, make_events = arrays_of(NO_EVENTS if events is None else events, down.grid)
    partition = partition_for(spec, simulators.is_spinnaker(sim), per_cell, by_polarity)
    sizing = size_for(spec, partition, arrays, burst)
    if set_up:
        simulators.start_simulation(sim, spec.dt, setup)
    _check_simulation(sim, spec.dt)
    if live:
        layer = building.build_live(sim, spec, partition, sizing, notify_port)
    else:
        layer = building.build_recorded(sim, spec, partition, sizing, arrays)
    return PyNNLayer(
        **vars(layer),
        _spec=spec,
        _grid=down.grid,
        _partition=partition,
        _by_polarity=by_polarity,
        _make_events=None if live else make_events,
    )


def run_pynn(
    down: Method,
    events: AnyEvents,
    simulator: str = "nest",
    *,
    dt: int | None = None,
    burst: int | None = None,
    threads: int | None = None,
    max_delay: float | None = None,
    time_scale_factor: float | None = None,
    setup_arguments: Mapping[str, Any] | None = None,
) -> AnyEvents:
    """Compute `down(events)` in a new simulation, discarding any present one.

    Args:
        down: The pool, as in `to_pynn`.
        events: The recording.
        simulator: `"nest"`, or `"spinnaker"` for the board that sPyNNaker is configured for.
        dt: As in `to_pynn`.
        burst: As in `to_pynn`.
        threads: As in `to_pynn`.
        max_delay: As in `to_pynn`.
        time_scale_factor: As in `to_pynn`.
        setup_arguments: As in `to_pynn`.

    Returns:
        Events of the type and on the clock that `down(events)` gives.

    Raises:
        TypeError: `down` is not a spiking pool.
        ValueError: An argument is out of range, or an event is off the sensor.
        ImportError: The simulator is not installed.
        RuntimeError: sPyNNaker has no configuration, or its board is virtual.
    """
    one_of("simulator", simulator, simulators.SIMULATORS)
    spec = spec_of(down, dt)
    arrays, make_events = arrays_of(events, down.grid)
    sizing = size_for(spec, partition_for(spec, spinnaker=True), arrays, burst)
    setup = _setup(threads, max_delay, time_scale_factor, setup_arguments)
    sim = simulators.load_simulator(simulator)
    return make_events(*building.simulate(sim, spec, arrays, sizing, setup))


def _only(parts: list[building.Part], name: str) -> Any:
    if len(parts) > 1:
        raise ValueError(
            f"this layer is too large for one population on SpiNNaker; its {len(parts)} parts are "
            f"in layer.{name}"
        )
    return parts[0].population


def _setup(
    threads: int | None,
    max_delay: float | None,
    time_scale_factor: float | None,
    others: Mapping[str, Any] | None,
) -> dict[str, Any]:
    named = {"threads": threads, "max_delay": max_delay, "time_scale_factor": time_scale_factor}
    return {name: value for name, value in named.items() if value is not None} | dict(others or {})


def _check_simulation(sim: Any, dt: int) -> None:
    dt_ms = dt / 1000
    is_right, needed = math.isclose(sim.get_time_step(), dt_ms), f"timestep={dt_ms}"
    if simulators.is_nest(sim):
        is_right &= math.isclose(sim.get_min_delay(), dt_ms)
        is_right &= sim.simulator.state.spike_precision == "on_grid"
        needed += f', min_delay={dt_ms}, max_delay=..., spike_precision="on_grid"'
    if not is_right:
        raise ValueError(f"the simulation does not suit dt={dt}; it needs sim.setup({needed})")

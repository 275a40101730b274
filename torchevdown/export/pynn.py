"""The layer in a PyNN simulator."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torchevdown.arguments import one_of, whole_number
from torchevdown.events import AnyEvents
from torchevdown.export import standalone
from torchevdown.export.sizing import size_for
from torchevdown.export.translate import NO_EVENTS, Speller, network_of, recording_of

if TYPE_CHECKING:
    from torchevdown import LIFPool


@dataclass(frozen=True)
class PyNNLayer(standalone.Layer):
    """The populations `source` and `output`, both numbered `2 * (y * width + x) + on`."""

    _speller: Speller | None

    def events(self) -> Any:
        """After `sim.run(duration_ms)`: the output, as `down(events)` gives it."""
        if self._speller is None:
            raise RuntimeError("a live layer records nothing; take its events from a LiveLink")
        return self._speller(*self.spikes())


def to_pynn(
    down: LIFPool,
    sim: Any,
    events: Any = None,
    *,
    live: bool = False,
    notify_port: int | None = None,
    per_cell: bool = False,
    burst: int | None = None,
    set_up: bool = True,
    **options: Any,
) -> PyNNLayer:
    """Build the layer in a PyNN back end, ready for more layers and for `sim.run`.

    Args:
        sim: The back end's module, such as `pyNN.nest` or `spynnaker.pyNN`.
        events: The recording to play. With `live`, a typical sample to size the ring buffers by.
        live: Take the input from a SpiNNaker spike injector, and send the output to the host.
        notify_port: The `local_port` of the live connection, which sPyNNaker tells of the run.
        per_cell: One pair of sources a cell, not a pixel. The spikes are the same.
        burst: The events that a SpiNNaker neuron must take in one step, if not the recording's.
        set_up: Start a new simulation, discarding any present one. `False` joins the present one.
        options: Further arguments of `sim.setup`.
    """
    network = network_of(down)
    if not hasattr(sim, "Population"):
        raise TypeError(f"sim must be a PyNN back end's module, such as pyNN.nest, got {sim!r}")
    if live and (per_cell or not standalone.is_spinnaker(sim)):
        raise ValueError("live=True needs sim to be spynnaker.pyNN, and one source a pixel")
    if not live and (events is None or notify_port is not None):
        raise ValueError("give either the events to play, or live=True and its notify_port")
    if options and not set_up:
        raise ValueError(f"{', '.join(options)} would go to sim.setup, which set_up=False skips")
    if notify_port is not None:
        notify_port = whole_number("notify_port", notify_port, 1, 65535)
    recording, speller = recording_of(NO_EVENTS if events is None else events, down.grid)
    sizing = size_for(network, recording, burst)
    if set_up:
        standalone.set_up(sim, network.dt, **options)
    _check_simulation(sim, network.dt)
    if live:
        layer = standalone.build_live(sim, network, sizing, notify_port)
    else:
        layer = standalone.build(sim, network, recording, sizing, per_cell)
    return PyNNLayer(**vars(layer), _speller=None if live else speller)


def run_pynn(
    down: LIFPool,
    events: AnyEvents,
    simulator: str = "nest",
    *,
    burst: int | None = None,
    **options: Any,
) -> AnyEvents:
    """What `down(events)` gives, computed by `"nest"` or on the configured `"spinnaker"` board.

    Starts a new simulation, discarding any present one. `burst` and `options` are as in `to_pynn`.
    """
    one_of("simulator", simulator, standalone.SIMULATORS)
    network = network_of(down)
    recording, speller = recording_of(events, down.grid)
    sim, sizing = standalone.load_simulator(simulator), size_for(network, recording, burst)
    return speller(*standalone.simulate(sim, network, recording, sizing, **options))


def _check_simulation(sim: Any, dt: int) -> None:
    dt_ms = dt / 1000
    is_right, needed = math.isclose(sim.get_time_step(), dt_ms), f"timestep={dt_ms}"
    if standalone.is_nest(sim):
        is_right &= math.isclose(sim.get_min_delay(), dt_ms)
        is_right &= sim.simulator.state.spike_precision == "on_grid"
        needed += f', min_delay={dt_ms}, max_delay=..., spike_precision="on_grid"'
    if not is_right:
        raise ValueError(f"the simulation does not suit dt={dt}; it needs sim.setup({needed})")

"""A pool and a caller's events as the plain data that the exporters take."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from torchevdown._arguments import whole_number
from torchevdown._checks import checked_and_sorted
from torchevdown._events import TONIC_DTYPE, EventFormat
from torchevdown._grid import Grid
from torchevdown._neuron import Neuron
from torchevdown._streams import unpack_events
from torchevdown.export._script.spec import EventArrays, LayerSpec
from torchevdown.methods import AdaptivePool, LIFPool, Method

NO_EVENTS = np.empty(0, TONIC_DTYPE)
# Turns sorted neurons and times into events.
EventMaker = Callable[[np.ndarray, np.ndarray], Any]

# For an AdaptivePool, which has no clock. It is the step at which SpiNNaker keeps real time.
ADAPTIVE_DT, LONGEST_ADAPTIVE_DT = 1000, 10_000
MOST_SYNAPSES = 2**25
# Any values give the same spikes. These keep currents well inside SpiNNaker's s16.15 numbers.
_THRESHOLD_MV, _RESISTANCE_MEGOHMS = 4.0, 1.0
# The excitation's time constant, in steps. A reset discards the events that follow a spike in its
# step, which the pool would count. A current that outlasts the step gives about as much back.
# The value is from training samples of N-MNIST and N-CARS.
_EXCITATION_STEPS = 0.4


def spec_of(down: Method, dt: int | None = None) -> LayerSpec:
    if isinstance(down, AdaptivePool):
        dt = ADAPTIVE_DT if dt is None else dt
        return _adaptive_spec(
            down, whole_number("dt (in microseconds)", dt, 1, LONGEST_ADAPTIVE_DT)
        )
    if not isinstance(down, LIFPool):
        raise TypeError(
            'only a LIFPool or an AdaptivePool(inhibition="current") is a spiking network that can '
            f"be exported, got {type(down).__name__}"
        )
    if dt not in (None, down.dt):
        raise ValueError(f"this LIFPool has dt={down.dt}; for another step, make it with dt={dt}")
    return _lif_spec(down)


def arrays_of(events: Any, grid: Grid) -> tuple[EventArrays, EventMaker]:
    """Checked events, and the way to write spikes as events of the same kind."""
    form = EventFormat.of(events)
    columns = form.columns(events)
    if len(columns.t):
        columns = checked_and_sorted(columns, grid.sensor_size)
    x, y, t, p = (column.astype(np.int64) for column in columns)
    make_events = partial(unpack_events, form, grid, signed=bool((p < 0).any()))
    return EventArrays(x, y, t, (p > 0).astype(np.int64)), make_events


def _lif_spec(down: LIFPool) -> LayerSpec:
    grid, neuron = down.grid, cast(Neuron, down.neuron)
    parameters = {
        "v_rest": neuron.v_rest_mv,
        "v_reset": neuron.v_reset_mv,
        "v_thresh": neuron.v_thresh_mv,
        "tau_m": neuron.tau_m_ms,
        "tau_refrac": neuron.tau_refrac_ms,
        "tau_syn_E": neuron.tau_syn_exc_ms,
        "tau_syn_I": neuron.tau_syn_inh_ms,
        "cm": neuron.capacitance_nf,
    }
    cell_type = "IF_curr_exp"
    if down.synapse == "conductance":
        cell_type = "IF_cond_exp"
        parameters.update(e_rev_E=neuron.e_rev_exc_mv, e_rev_I=neuron.e_rev_inh_mv)
    gains, excitatory, inhibitory = down._weights(grid, down.tuned, np.asarray)
    gains = gains.astype(np.float64).reshape(grid.height, grid.width)
    return LayerSpec(
        cell_type, parameters, down.dt, bool(down.mutual), grid.column_of, grid.row_of,
        gains * excitatory, gains * inhibitory,
    )  # fmt: skip


def _adaptive_spec(down: AdaptivePool, dt: int) -> LayerSpec:
    if down.inhibition != "current":
        raise ValueError(
            "PyNN and SpiNNaker have no neuron whose threshold its neighbours raise; make the pool "
            'as AdaptivePool(..., inhibition="current"), and calibrate it again'
        )
    grid, circuit = down.grid, down.circuit()
    tau_m, tau_exc = circuit.tau_m_ms, _EXCITATION_STEPS * dt / 1000
    parameters = {
        "v_rest": 0.0,
        "v_reset": 0.0,
        "v_thresh": _THRESHOLD_MV,
        "tau_m": tau_m,
        "tau_refrac": 0.0,
        "tau_syn_E": tau_exc,
        "tau_syn_I": circuit.tau_inh_ms,
        "cm": tau_m / _RESISTANCE_MEGOHMS,
    }
    # All neurons share a threshold, so a cell's floor goes into the weights onto it.
    nanoamperes = _THRESHOLD_MV / circuit.floors.astype(np.float64) / _RESISTANCE_MEGOHMS
    spec = LayerSpec(
        "IF_curr_exp", parameters, dt, False, grid.column_of, grid.row_of,
        excitatory=nanoamperes / _peak_response(tau_m, tau_exc, dt / 1000),
        inhibitory=nanoamperes,
        feedback={name: getattr(circuit, name) for name in ("own", "neighbour", "wide", "tile")},
    )  # fmt: skip
    if (count := spec.synapse_count(per_cell=True)) > MOST_SYNAPSES:
        raise ValueError(
            f"the {spec.neuron_count:,} neurons of this AdaptivePool take {count:,} synapses, and "
            f"the limit is {MOST_SYNAPSES:,}; use a larger factor, or crop the sensor"
        )
    return spec


def _peak_response(tau_m: float, tau_syn: float, dt_ms: float) -> float:
    """The highest that `tau_m dv/dt = -v + exp(-t / tau_syn)` stands at the end of a step."""
    times = (step * dt_ms for step in range(1, 20))
    peak = max(math.exp(-t / tau_m) - math.exp(-t / tau_syn) for t in times)
    return peak * tau_syn / (tau_m - tau_syn)

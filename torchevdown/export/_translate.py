"""A pool and a caller's events as the plain data that the exporters take."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import torchevdown
from torchevdown.cell_stream import spell_out
from torchevdown.checks import checked_and_sorted
from torchevdown.events import TONIC_DTYPE, Form
from torchevdown.export._script.spec import EventArrays, LayerSpec
from torchevdown.grid import Grid

if TYPE_CHECKING:
    from torchevdown import LIFPool

NO_EVENTS = np.empty(0, TONIC_DTYPE)
# Turns sorted neurons and times into events.
EventMaker = Callable[[np.ndarray, np.ndarray], Any]


def spec_of(down: LIFPool) -> LayerSpec:
    if not isinstance(down, torchevdown.LIFPool):
        raise TypeError(
            f"only a LIFPool is a spiking network that can be exported, got {type(down).__name__}"
        )
    grid, neuron = down.grid, down.neuron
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
    weights = (w.numpy(force=True).astype(np.float64) for w in down.cell_weights())
    return LayerSpec(
        cell_type, parameters, down.dt, bool(down.mutual), grid.column_of, grid.row_of, *weights
    )


def arrays_of(events: Any, grid: Grid) -> tuple[EventArrays, EventMaker]:
    """Checked events, and the way to write spikes as events of the same kind."""
    form = Form.of(events)
    columns = form.columns(events)
    if len(columns.t):
        columns = checked_and_sorted(columns, grid.sensor_size)
    x, y, t, p = (column.astype(np.int64) for column in columns)
    make_events = partial(spell_out, form, grid, signed=bool((p < 0).any()))
    return EventArrays(x, y, t, (p > 0).astype(np.int64)), make_events

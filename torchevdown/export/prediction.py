"""What SpiNNaker would compute, from its update rule, 16-bit weights and ring buffers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from torchevdown.events import AnyEvents
from torchevdown.export.sizing import RING_BUFFER_TOP, arrivals, size_for, weight_scales
from torchevdown.export.standalone import Network, Recording, Sizing
from torchevdown.export.translate import network_of, recording_of

if TYPE_CHECKING:
    from torchevdown import LIFPool


class Prediction(NamedTuple):
    neurons: np.ndarray
    times: np.ndarray
    # The largest change that rounding makes to a weight, as a share of it.
    weight_error: float
    # The share of all synaptic input that full ring buffers lose.
    clipped: float


def predict_board(down: LIFPool, events: AnyEvents, *, burst: int | None = None) -> AnyEvents:
    """The events that a SpiNNaker board should give. `burst` is as in `to_pynn`.

    Computed in floating point, where the board has s16.15, and with no packet lost.
    """
    network = network_of(down)
    recording, speller = recording_of(events, down.grid)
    sizing = size_for(network, recording, burst)
    prediction = predict(network, recording, sizing, down.neuron.hold_steps(down.dt))
    return speller(prediction.neurons, prediction.times)


def predict(network: Network, recording: Recording, sizing: Sizing, hold_steps: int) -> Prediction:
    steps, neurons, counts = arrivals(network, recording)
    # Excitation is in row 0 and inhibition in row 1.
    scales = np.array(weight_scales(network, sizing))[:, None]
    exact = np.stack([network.excitatory.ravel(), network.inhibitory.ravel()]) * scales
    rounded = np.rint(exact)
    offered = rounded[:, neurons // 2] * counts
    held = np.minimum(offered, RING_BUFFER_TOP)
    fired, fired_steps = _run(network, steps, neurons, held / scales, sizing.steps, hold_steps)
    stored = np.minimum(rounded, RING_BUFFER_TOP)
    return Prediction(
        fired,
        (fired_steps + recording.first_step(network.dt) + 1) * network.dt,
        weight_error=float(abs(stored[exact > 0] / exact[exact > 0] - 1).max(initial=0)),
        clipped=float((offered - held).sum() / max(offered.sum(), 1)),
    )


def _run(
    network: Network,
    steps: np.ndarray,
    neurons: np.ndarray,
    inputs: np.ndarray,
    step_count: int,
    hold_steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The neurons that fire, and in which steps."""
    cell, dt_ms = network.parameters, network.dt / 1000
    rates = dt_ms / np.array([[cell["tau_syn_E"]], [cell["tau_syn_I"]]])
    decays, kicks = np.exp(-rates), inputs * -np.expm1(-rates) / rates
    resistance, leak = cell["tau_m"] / cell["cm"], math.exp(-dt_ms / cell["tau_m"])
    v = np.full(network.neuron_count, cell["v_rest"])
    exc, inh = synapses = np.zeros((2, network.neuron_count))
    free_from = np.zeros(network.neuron_count, np.int64)
    bounds = np.searchsorted(steps, np.arange(step_count + 1))
    spikes = [np.empty((2, 0), np.int64)]
    for step in range(step_count):
        now = slice(bounds[step], bounds[step + 1])
        exc[neurons[now]] += kicks[0, now]
        inh[neurons[now] ^ 1] += kicks[1, now]
        if network.has_conductances:
            current = exc * (cell["e_rev_E"] - v) + inh * (cell["e_rev_I"] - v)
        else:
            current = exc - inh
        goal = cell["v_rest"] + resistance * current
        np.copyto(v, goal - leak * (goal - v), where=free_from <= step)
        if len(fired := np.flatnonzero(v >= cell["v_thresh"])):
            v[fired], free_from[fired] = cell["v_reset"], step + 1 + hold_steps
            spikes.append(np.stack([fired, np.full_like(fired, step)]))
        synapses *= decays
    fired, fired_steps = np.concatenate(spikes, axis=1)
    return fired, fired_steps

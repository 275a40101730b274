"""What SpiNNaker would compute, from its update rule, 16-bit weights and ring buffers."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from torchevdown._events import AnyEvents
from torchevdown.export._script.partition import partition_for
from torchevdown.export._script.spec import EventArrays, LayerSpec, Sizing
from torchevdown.export._sizing import (
    RING_BUFFER_TOP,
    arrivals,
    hold_steps,
    size_for,
    weight_scales,
)
from torchevdown.export._translate import arrays_of, spec_of
from torchevdown.methods import Method


class Prediction(NamedTuple):
    neurons: np.ndarray
    times: np.ndarray
    # The largest change that rounding makes to a weight, as a share of it.
    weight_error: float
    # The share of all synaptic input that full ring buffers lose.
    clipped: float


def predict_board(
    down: Method, events: AnyEvents, *, dt: int | None = None, burst: int | None = None
) -> AnyEvents:
    """Compute the events that a SpiNNaker board should give.

    It uses floating point where the board has s16.15, and assumes that no packet is lost.

    Args:
        down: The pool, as in `to_pynn`.
        events: The recording.
        dt: As in `to_pynn`.
        burst: As in `to_pynn`.

    Returns:
        Events of the same kind as `events`.

    Raises:
        TypeError: `down` is not a spiking pool.
        ValueError: An argument is out of range, or an event is off the sensor.
    """
    spec = spec_of(down, dt)
    arrays, make_events = arrays_of(events, down.grid)
    sizing = size_for(spec, partition_for(spec, spinnaker=True), arrays, burst)
    prediction = predict(spec, arrays, sizing)
    return make_events(prediction.neurons, prediction.times)


def predict(spec: LayerSpec, arrays: EventArrays, sizing: Sizing) -> Prediction:
    steps, neurons, counts = arrivals(spec, arrays)
    # Excitation is in row 0 and inhibition in row 1.
    scales = np.array(weight_scales(spec, sizing))[:, None]
    exact = np.stack([spec.excitatory.ravel(), spec.inhibitory.ravel() * spec.mutual]) * scales
    offered = np.rint(exact)[:, neurons // 2] * counts
    held = np.minimum(offered, RING_BUFFER_TOP)
    fired, fired_steps = _run(spec, steps, neurons, held / scales, sizing)
    if feedback := spec.feedback:
        factors = feedback["wide"] + np.array([[0], [feedback["neighbour"]], [feedback["own"]]])
        exact = np.append(exact, factors * spec.inhibitory.ravel() * scales[1])
    stored = np.minimum(np.rint(exact), RING_BUFFER_TOP)
    return Prediction(
        fired,
        (fired_steps + arrays.first_step(spec.dt) + 1) * spec.dt,
        weight_error=float(abs(stored[exact > 0] / exact[exact > 0] - 1).max(initial=0)),
        clipped=float((offered - held).sum() / max(offered.sum(), 1)),
    )


def _run(
    spec: LayerSpec,
    steps: np.ndarray,
    neurons: np.ndarray,
    inputs: np.ndarray,
    sizing: Sizing,
) -> tuple[np.ndarray, np.ndarray]:
    """The neurons that fire, and in which steps."""
    cell, dt_ms = spec.parameters, spec.dt / 1000
    rates = dt_ms / np.array([[cell["tau_syn_E"]], [cell["tau_syn_I"]]])
    decays, means = np.exp(-rates), -np.expm1(-rates) / rates
    kicks, inh_scale = inputs * means, weight_scales(spec, sizing)[1]
    resistance, leak = cell["tau_m"] / cell["cm"], math.exp(-dt_ms / cell["tau_m"])
    hold = hold_steps(spec)
    v = np.full(spec.neuron_count, cell["v_rest"])
    exc, inh = synapses = np.zeros((2, spec.neuron_count))
    free_from = np.zeros(spec.neuron_count, np.int64)
    bounds = np.searchsorted(steps, np.arange(sizing.steps + 1))
    spikes = [np.empty((2, 0), np.int64)]
    for step in range(sizing.steps):
        now = slice(bounds[step], bounds[step + 1])
        exc[neurons[now]] += kicks[0, now]
        inh[neurons[now] ^ 1] += kicks[1, now]
        if spec.has_conductances:
            current = exc * (cell["e_rev_E"] - v) + inh * (cell["e_rev_I"] - v)
        else:
            current = exc - inh
        goal = cell["v_rest"] + resistance * current
        np.copyto(v, goal - leak * (goal - v), where=free_from <= step)
        if len(fired := np.flatnonzero(v >= cell["v_thresh"])):
            v[fired], free_from[fired] = cell["v_reset"], step + 1 + hold
            spikes.append(np.stack([fired, np.full_like(fired, step)]))
        synapses *= decays
        if spec.feedback and len(fired):
            _, targets, weights = spec.feedback_synapses(fired)
            np.add.at(inh, targets, np.rint(weights * inh_scale) / inh_scale * means[1, 0])
    fired, fired_steps = np.concatenate(spikes, axis=1)
    return fired, fired_steps

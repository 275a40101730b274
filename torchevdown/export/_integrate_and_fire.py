"""The integrate-and-fire neuron of sinabs that is nearest to a pool's leaky one.

It has no synaptic current and a constant leak. A spike subtracts the threshold, a step may hold
several, and the membrane stops at minus the threshold.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from torchevdown.export._nir_synapses import polarity_mix
from torchevdown.export._script.partition import group_by
from torchevdown.export._script.spec import EventArrays, LayerSpec
from torchevdown.export._sizing import arrivals
from torchevdown.export._translate import arrays_of
from torchevdown.methods import Method

# What a fit tries: shares of an event's charge, and thresholds leaked in a membrane time constant.
_SHARES = np.geomspace(1 / 16, 2, 41)
_LEAKS = np.array([0.1, 0.2, 0.3, 0.4, 0.5])


class IntegrateAndFire(NamedTuple):
    """In thresholds: what an event of unit weight adds, and what a step takes away."""

    gain: Any
    leak: Any


def nearest(spec: LayerSpec) -> IntegrateAndFire:
    """With no recording to go by.

    A membrane that keeps firing gets all of the charge, and leaks as if it stood half way up.
    Under mutual inhibition the pool's synapses cancel bursts that would fire this neuron. The
    values for that case came nearest on training samples of N-MNIST and N-CARS, at factors 2 to 8.
    """
    inhibition = -polarity_mix(spec)[0, 1]
    share, leak = (np.interp(inhibition, (0, 1), ends) for ends in ((1, 0.8), (0.5, 0.1)))
    return _neuron(spec, share, leak)


def fitted(down: Method, spec: LayerSpec, events: Any) -> IntegrateAndFire:
    """Of the neurons that give the pool's count on `events`, the nearest to it cell by cell."""
    ours, _ = arrays_of(down(events), down.grid)
    wanted = np.bincount(spec.neurons_at(ours), minlength=spec.neuron_count)
    trials = _neuron(spec, _SHARES, _LEAKS[:, None])
    counts = _count_spikes(spec, arrays_of(events, down.grid)[0], trials)
    fits = []
    for leak, by_share in zip(_LEAKS, counts.transpose(1, 2, 0), strict=True):
        totals = np.maximum.accumulate(by_share.sum(axis=1))
        if totals[0] < wanted.sum() <= totals[-1]:
            above = np.searchsorted(totals, wanted.sum())
            part = (totals[above] - wanted.sum()) / (totals[above] - totals[above - 1])
            between = part * by_share[above - 1] + (1 - part) * by_share[above]
            share = np.interp(wanted.sum(), totals, _SHARES)
            fits.append((((between - wanted) ** 2).sum(), share, leak))
    if not fits:
        raise ValueError(
            f"integrate-and-fire neurons cannot be fitted to the {wanted.sum():,} spikes that the "
            "pool gives on these events; use a longer or busier recording"
        )
    return _neuron(spec, *min(fits)[1:])


def _neuron(spec: LayerSpec, share: Any, leak: Any) -> IntegrateAndFire:
    cell = spec.parameters
    charge = cell["tau_syn_E"] / cell["cm"] / spec.threshold_mv
    return IntegrateAndFire(share * charge, leak * spec.dt / 1000 / cell["tau_m"])


def _count_spikes(spec: LayerSpec, events: EventArrays, trials: IntegrateAndFire) -> np.ndarray:
    """Each neuron's spikes in each trial, `[neuron, leak, gain]`."""
    steps, neurons, counts = arrivals(spec, events)
    weights, mix = counts * spec.excitatory.ravel()[neurons // 2], polarity_mix(spec)
    v, spikes = np.zeros((2, spec.excitatory.size, 2, len(trials.leak), len(trials.gain)), "f4")
    next_step = np.zeros(len(v), np.int64)
    for step, now in group_by(steps).items():
        cells, places = np.unique(neurons[now] // 2, return_inverse=True)
        drive = np.zeros((len(cells), 2))
        drive[places, neurons[now] % 2] = weights[now]
        idle = (step - next_step[cells]).reshape(-1, 1, 1, 1)
        rested = np.maximum(v[cells] - idle * trials.leak, -1)
        driven = rested + (drive @ mix)[..., None, None] * trials.gain - trials.leak
        fired = np.floor(np.maximum(driven, 0))
        v[cells], next_step[cells] = np.maximum(driven - fired, -1), step + 1
        spikes[cells] += fired
    return spikes.reshape(spec.neuron_count, *spikes.shape[2:])

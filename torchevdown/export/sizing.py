"""How long a recording must run, and the ring buffers and source cores it needs on SpiNNaker."""

import math

import numpy as np

from torchevdown.arguments import whole_number
from torchevdown.export.standalone import Network, Recording, Sizing

# sPyNNaker warns that spikes may be lost above this many in one step.
SAFE_SPIKES_PER_STEP = 100
# With more, a 128x128 sensor at factor 2 would crowd a SpiNN-3.
MOST_SOURCE_CORES = 16
FEWEST_SOURCES_PER_CORE = 256
RING_BUFFER_TOP = 2**16 - 1
# Shifted further, a full ring buffer would overflow the neuron's s16.15 input.
_LARGEST_SHIFT = 15


def size_for(network: Network, recording: Recording, burst: int | None = None) -> Sizing:
    """`burst` is the events that a neuron must take in one step; by default, the recording's most.

    With no events to go by, there is room for every pixel of a cell to fire at once.
    """
    if burst is not None:
        bursts = np.full(network.excitatory.size, whole_number("burst", burst, 1, RING_BUFFER_TOP))
    elif len(recording.t):
        _, neurons, counts = arrivals(network, recording)
        bursts = np.ones(network.excitatory.size, np.int64)
        np.maximum.at(bursts, neurons // 2, counts)
    else:
        cells = network.neurons_of(np.arange(0, network.source_count, 2)) // 2
        bursts = np.bincount(cells, minlength=network.excitatory.size)
    ceiling = (2**_LARGEST_SHIFT - 1) / _board_units(network)
    summed_weights = [
        min(float((weights.ravel() * bursts).max()), ceiling)
        for weights in (network.excitatory, network.inhibitory)
    ]
    return Sizing(_steps(network, recording), summed_weights, _sources_per_core(network, recording))


def arrivals(network: Network, recording: Recording) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps in order, the neurons excited in them, and by how many events."""
    neurons = network.neurons_of(network.sources_of(recording))
    slots = recording.steps(network.dt) * network.neuron_count + neurons
    slots, counts = np.unique(slots, return_counts=True)
    return slots // network.neuron_count, slots % network.neuron_count, counts


def weight_scales(network: Network, sizing: Sizing) -> list[float]:
    """Ring buffer units in one unit of excitatory and of inhibitory weight, as sPyNNaker picks."""
    units = _board_units(network)
    shifts = (max(math.frexp(weight * units)[1], 0) for weight in sizing.summed_weights)
    return [units * 2.0 ** (15 - shift) for shift in shifts]


def busiest_core(network: Network, recording: Recording, sources_per_core: int) -> int:
    """The most spikes that one source core sends in one step."""
    cores = network.sources_of(recording) // sources_per_core
    slots = recording.steps(network.dt) * (cores.max(initial=0) + 1) + cores
    return int(np.unique(slots, return_counts=True)[1].max(initial=0))


def _board_units(network: Network) -> float:
    return 1024.0 if network.has_conductances else 1.0


def _sources_per_core(network: Network, recording: Recording) -> int:
    per_core = 1 << (network.source_count - 1).bit_length()
    fewest = max(network.source_count / MOST_SOURCE_CORES, FEWEST_SOURCES_PER_CORE)
    while (
        per_core // 2 >= fewest
        and busiest_core(network, recording, per_core) > SAFE_SPIKES_PER_STEP
    ):
        per_core //= 2
    return per_core


def _steps(network: Network, recording: Recording) -> int:
    """Up to the last event, and on until no neuron's excitation can outweigh its leak."""
    if len(recording.t) == 0:
        return 0
    neuron = network.parameters
    steps, neurons, counts = arrivals(network, recording)
    tau_steps = neuron["tau_syn_E"] * 1000 / network.dt
    left = (
        counts * network.excitatory.ravel()[neurons // 2] * np.exp((steps - steps[-1]) / tau_steps)
    )
    current = np.bincount(neurons, left).max()
    if network.has_conductances:
        # From reset, because the board's rule holds the driving force for a whole step.
        current *= neuron["e_rev_E"] - min(neuron["v_rest"], neuron["v_reset"])
    leak = (neuron["v_thresh"] - neuron["v_rest"]) * neuron["cm"] / neuron["tau_m"]
    # Twice the current leaves room for rounded weights.
    return int(steps[-1]) + 1 + math.ceil(tau_steps * math.log(max(2 * current / leak, 1)))

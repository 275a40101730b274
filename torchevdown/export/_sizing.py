"""How long a recording must run, and the ring buffers and source cores it needs on SpiNNaker."""

import math

import numpy as np

from torchevdown._arguments import whole_number
from torchevdown._neuron import Neuron
from torchevdown.export._script.partition import MOST_SOURCES_PER_CORE, Partition, locate
from torchevdown.export._script.spec import EventArrays, LayerSpec, Sizing

# sPyNNaker warns that spikes may be lost when one population sends more in one step.
SAFE_SPIKES_PER_STEP = 100
# With more, a 128x128 sensor at factor 2 would crowd a SpiNN-3.
MOST_SOURCE_CORES = 16
FEWEST_SOURCES_PER_CORE = 256
RING_BUFFER_TOP = 2**16 - 1
# Shifted further, a full ring buffer would overflow the neuron's s16.15 input.
_LARGEST_SHIFT = 15


def size_for(
    spec: LayerSpec, partition: Partition, arrays: EventArrays, burst: int | None = None
) -> Sizing:
    """`burst` is the events that a neuron must take in one step; by default, the recording's most.

    With no events to go by, there is room for every pixel of a cell to fire at once.
    """
    steps, neurons, counts = arrivals(spec, arrays)
    if burst is not None:
        bursts = np.full(spec.excitatory.size, whole_number("burst", burst, 1, RING_BUFFER_TOP))
    elif len(steps):
        bursts = np.ones(spec.excitatory.size, np.int64)
        np.maximum.at(bursts, neurons // 2, counts)
    else:
        targets = spec.input_synapses(per_cell=False)["excitatory"].targets
        bursts = np.bincount(targets, minlength=spec.neuron_count)[::2]
    sums = [(weights.ravel() * bursts).max() for weights in (spec.excitatory, spec.inhibitory)]
    if feedback := spec.feedback:
        # Every neuron in reach may fire at once. A ring buffer holds twice what is asked for.
        reach = 2 * (3 * feedback["tile"]) ** 2
        factors = feedback["own"] + 8 * feedback["neighbour"] + reach * feedback["wide"]
        sums[1] = spec.inhibitory.max() * factors / 2
    ceiling = (2**_LARGEST_SHIFT - 1) / _board_units(spec)
    summed_weights = [min(float(total), ceiling) for total in sums]
    return Sizing(
        _steps(spec, steps, neurons, counts),
        summed_weights,
        _sources_per_core(spec, partition, arrays),
    )


def arrivals(spec: LayerSpec, arrays: EventArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps in order, the neurons excited in them, and by how many events."""
    steps, neurons = spec.input_spikes(arrays, per_cell=True)
    slots, counts = np.unique(steps * spec.neuron_count + neurons, return_counts=True)
    return slots // spec.neuron_count, slots % spec.neuron_count, counts


def hold_steps(spec: LayerSpec) -> int:
    """Steps for which a neuron stays at reset after a spike."""
    return Neuron(tau_refrac_ms=spec.parameters["tau_refrac"]).hold_steps(spec.dt)


def weight_scales(spec: LayerSpec, sizing: Sizing) -> list[float]:
    """Ring buffer units in one unit of excitatory and of inhibitory weight, as sPyNNaker picks."""
    units = _board_units(spec)
    shifts = (max(math.frexp(weight * units)[1], 0) for weight in sizing.summed_weights)
    return [units * 2.0 ** (15 - shift) for shift in shifts]


def peak_spikes(
    spec: LayerSpec, partition: Partition, arrays: EventArrays, sources_per_core: int | None = None
) -> int:
    """The most spikes that one source population sends in one step, or one core of one."""
    steps, sources = spec.input_spikes(arrays, partition.per_cell)
    senders, indices = (table[sources] for table in locate(list(partition.sources.values())))
    if sources_per_core is not None:
        cores = indices // sources_per_core
        senders = senders * (cores.max(initial=0) + 1) + cores
    slots = steps * (senders.max(initial=0) + 1) + senders
    return int(np.unique(slots, return_counts=True)[1].max(initial=0))


def _board_units(spec: LayerSpec) -> float:
    return 1024.0 if spec.has_conductances else 1.0


def _sources_per_core(spec: LayerSpec, partition: Partition, arrays: EventArrays) -> int:
    count = spec.source_count(partition.per_cell)
    per_core = min(1 << (count - 1).bit_length(), MOST_SOURCES_PER_CORE)
    fewest = max(count / MOST_SOURCE_CORES, FEWEST_SOURCES_PER_CORE)
    while (
        per_core // 2 >= fewest
        and peak_spikes(spec, partition, arrays, per_core) > SAFE_SPIKES_PER_STEP
    ):
        per_core //= 2
    return per_core


def _steps(spec: LayerSpec, steps: np.ndarray, neurons: np.ndarray, counts: np.ndarray) -> int:
    """Up to the last event, and on until no neuron's excitation can outweigh its leak."""
    if len(steps) == 0:
        return 0
    neuron = spec.parameters
    tau_steps = neuron["tau_syn_E"] * 1000 / spec.dt
    left = counts * spec.excitatory.ravel()[neurons // 2] * np.exp((steps - steps[-1]) / tau_steps)
    current = np.bincount(neurons, left).max()
    if spec.has_conductances:
        # From reset, because the board's rule holds the driving force for a whole step.
        current *= neuron["e_rev_E"] - min(neuron["v_rest"], neuron["v_reset"])
    leak = spec.threshold_mv * neuron["cm"] / neuron["tau_m"]
    # Twice the current leaves room for rounded weights.
    return int(steps[-1]) + 1 + math.ceil(tau_steps * math.log(max(2 * current / leak, 1)))

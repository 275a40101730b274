"""Building the layer in a PyNN back end, and reading its spikes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from torchevdown.export._script.partition import (
    MOST_SOURCES_PER_CORE,
    Partition,
    group_by,
    locate,
    partition_for,
)
from torchevdown.export._script.simulators import (
    is_nest,
    is_spinnaker,
    refuse_virtual_board,
    start_simulation,
)
from torchevdown.export._script.spec import EventArrays, LayerSpec, Sizing, Synapses

# NEST drops or refuses input that comes no later than the shortest delay.
LEAD_STEPS = 3


class Part(NamedTuple):
    """A PyNN population, whose member `i` is the layer's source or neuron `numbers[i]`."""

    population: Any
    numbers: np.ndarray


@dataclass(frozen=True)
class BuiltLayer:
    """A layer in a simulator."""

    sim: Any
    sources: list[Part]
    outputs: list[Part]
    projections: list[Any]
    # How long to run for the whole recording and every spike that it causes.
    duration_ms: float
    dt: int
    first_step: int

    def spikes(self) -> tuple[np.ndarray, np.ndarray]:
        """Collect the spikes after a run.

        Returns:
            The neurons that fired, and when on the recording's clock, in time order.
        """
        refuse_virtual_board(self.sim)
        owners, times_ms = [], []
        for population, numbers in self.outputs:
            for train in population.get_data("spikes").segments[-1].spiketrains:
                owners.append(numbers[train.annotations["source_index"]])
                times_ms.append(np.asarray(train.magnitude))
        neurons = np.repeat(owners, [len(times) for times in times_ms]).astype(np.int64)
        steps = np.rint(np.concatenate(times_ms) * 1000 / self.dt).astype(np.int64)
        # SpiNNaker stamps a spike with the start of its step; NEST and torchevdown with the end.
        steps += self.first_step - LEAD_STEPS - 1 + is_spinnaker(self.sim)
        order = np.lexsort((neurons, steps))
        return neurons[order], steps[order] * self.dt


def build_recorded(
    sim: Any, spec: LayerSpec, partition: Partition, sizing: Sizing, events: EventArrays
) -> BuiltLayer:
    """The layer behind sources that play `events`, recording its spikes."""
    steps, senders = spec.input_spikes(events, partition.per_cell)
    # Simulators round a time up to the grid, so the middle of a step is safe from float error.
    times_ms = (steps + LEAD_STEPS - 0.5) * spec.dt / 1000
    trains = {sender: times_ms[places] for sender, places in group_by(senders).items()}
    sources = []
    for label, numbers in partition.sources.items():
        own = [trains.get(number, times_ms[:0]) for number in numbers.tolist()]
        sources.append(Part(_spike_source(sim, own, label, sizing), numbers))
    layer = _add_neurons(sim, spec, partition, sizing, sources, events.first_step(spec.dt))
    for part in layer.outputs:
        part.population.record("spikes")
    return layer


def build_live(
    sim: Any, spec: LayerSpec, partition: Partition, sizing: Sizing, notify_port: int | None
) -> BuiltLayer:
    """The layer behind SpiNNaker spike injectors, sending its spikes to the host."""
    devices = sim.external_devices
    notify = {"notify": notify_port is not None, "database_notify_port_num": notify_port}
    sources = [
        Part(sim.Population(len(numbers), devices.SpikeInjector(**notify), label=label), numbers)
        for label, numbers in partition.sources.items()
    ]
    layer = _add_neurons(sim, spec, partition, sizing, sources, first_step=0)
    for part in layer.outputs:
        devices.activate_live_output_for(part.population, **notify)
    return layer


def simulate(
    sim: Any,
    spec: LayerSpec,
    events: EventArrays,
    sizing: Sizing,
    setup: Mapping[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Run a whole recording, and return `BuiltLayer.spikes`."""
    start_simulation(sim, spec.dt, setup)
    try:
        refuse_virtual_board(sim)
        partition = partition_for(spec, is_spinnaker(sim), per_cell=True if is_nest(sim) else None)
        layer = build_recorded(sim, spec, partition, sizing, events)
        sim.run(layer.duration_ms)
        return layer.spikes()
    finally:
        sim.end()


def _spike_source(sim: Any, trains: list[np.ndarray], label: str, sizing: Sizing) -> Any:
    if not is_spinnaker(sim):
        from pyNN.parameters import Sequence

        source_type = sim.SpikeSourceArray(spike_times=[Sequence(train) for train in trains])
        return sim.Population(len(trains), source_type, label=label)
    # sPyNNaker fails on a list of trains that are all empty.
    spike_times = [train.tolist() for train in trains] if any(map(len, trains)) else []
    source_type = sim.SpikeSourceArray(spike_times=spike_times)
    per_core = {"neurons_per_core": min(sizing.sources_per_core, MOST_SOURCES_PER_CORE)}
    return sim.Population(len(trains), source_type, label=label, additional_parameters=per_core)


def _add_neurons(
    sim: Any,
    spec: LayerSpec,
    partition: Partition,
    sizing: Sizing,
    sources: list[Part],
    first_step: int,
) -> BuiltLayer:
    arguments = {}
    if is_spinnaker(sim):
        # The default ring buffers hold two or three events a step, and clip bursts.
        arguments["additional_parameters"] = {"max_expected_summed_weight": sizing.summed_weights}
    outputs = []
    for label, numbers in partition.outputs.items():
        neuron_type = getattr(sim, spec.cell_type)(**spec.parameters)
        population = sim.Population(len(numbers), neuron_type, label=label, **arguments)
        population.initialize(v=spec.parameters["v_rest"])
        outputs.append(Part(population, numbers))
    projections = []
    for receptor, synapses in spec.input_synapses(partition.per_cell).items():
        projections += _connect(sim, spec, sources, outputs, synapses, receptor)
    if spec.feedback:
        for part in outputs:
            synapses = spec.feedback_synapses(part.numbers)
            projections += _connect(sim, spec, outputs, outputs, synapses, "inhibitory")
    duration_ms = (sizing.steps + LEAD_STEPS + 2) * spec.dt / 1000
    return BuiltLayer(sim, sources, outputs, projections, duration_ms, spec.dt, first_step)


def _connect(
    sim: Any,
    spec: LayerSpec,
    senders: list[Part],
    targets: list[Part],
    synapses: Synapses,
    receptor: str,
) -> list[Any]:
    """A projection for each pair of populations that a synapse joins."""
    pre_part, pre_index = locate([part.numbers for part in senders])
    post_part, post_index = locate([part.numbers for part in targets])
    pairs = pre_part[synapses.senders] * len(targets) + post_part[synapses.targets]
    sign = -1 if receptor == "inhibitory" and not spec.has_conductances else 1
    dt_ms, projections = spec.dt / 1000, []
    for pair, places in group_by(pairs).items():
        pre, post, weights = (column[places] for column in synapses)
        rows = pre_index[pre], post_index[post], sign * weights, np.full(len(places), dt_ms)
        projection = sim.Projection(
            senders[pair // len(targets)].population,
            targets[pair % len(targets)].population,
            sim.FromListConnector(np.column_stack(rows), column_names=["weight", "delay"]),
            sim.StaticSynapse(delay=dt_ms),
            receptor_type=receptor,
        )
        projections.append(projection)
    return projections

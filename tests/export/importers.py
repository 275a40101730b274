"""NIR graphs, run on a batch of recordings by each library's own importer."""

from functools import partial

import nir
import nirtorch
import numpy as np
import torch

from tests.synthetic import events_of
from torchevdown._downscalers.norse_import import norse


class Integrator(norse.LIBoxCell):
    """norse has NIR's `LI` but for the resistance, and its importer does not know the node."""

    def __init__(self, node, dt):
        super().__init__(norse.LIBoxParameters(torch.tensor(1 / node.tau)), dt=dt)
        self.resistance = torch.tensor(node.r)

    def forward(self, x, state=None):
        return super().forward(self.resistance * x, state)


def load(graph, target, batch_size):
    dt = float(graph.metadata["dt"])
    if target == "sinabs":
        import sinabs

        return sinabs.from_nir(graph, batch_size=batch_size)
    if target == "snntorch":
        from snntorch.import_nir import import_from_nir

        return import_from_nir(graph)
    if isinstance(graph.nodes["neurons"], nir.CubaLIF):
        return norse.from_nir(graph, dt=dt)
    known = nir.LIF, nir.Flatten, nir.SumPool2d, nir.Conv2d
    modules = dict.fromkeys(known, partial(norse.utils.import_nir._import_norse_module, dt=dt))
    return nirtorch.nir_to_torch(graph, {**modules, nir.LI: partial(Integrator, dt=dt)})


@torch.no_grad()
def run_graph(graph, target, down, recordings):
    """The output for each recording, from frames made here."""
    shape, (width, height, _) = graph.nodes["input"].input_type["input"], down.output_size
    model, state = load(graph, target, len(recordings)), ()
    steps, rows = [events["t"] // down.dt for events in recordings], [[] for _ in recordings]
    for step in range(max(own[-1] for own in steps) + 20_000 // down.dt):
        frames = np.zeros((len(recordings), *shape), np.float32)
        for frame, events, own in zip(frames, recordings, steps, strict=True):
            now = events[slice(*own.searchsorted([step, step + 1]))]
            np.add.at(frame, (now["p"].astype(int), now["y"], now["x"]), 1)
        spikes, *state = model(torch.from_numpy(frames), *state)
        spikes = spikes.reshape(len(recordings), 2, height, width)
        for sample, on, y, x in spikes.nonzero().tolist():
            rows[sample] += [(x, y, (step + 1) * down.dt, on)] * int(spikes[sample, on, y, x])
    return [events_of(own) for own in rows]

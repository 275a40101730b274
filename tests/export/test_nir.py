from functools import partial

import nir
import nirtorch
import norse.torch as norse
import numpy as np
import pytest
import torch
from norse.torch.utils.import_nir import _import_norse_module

from tests.export.samples import SIZE, assert_agree, learned_layer, short_gesture
from tests.recordings import GESTURE_SIZE, needs_data
from tests.synthetic import events_of, random_events
from torchevdown import LIFPool
from torchevdown.export import to_nir

NO_HOLD = {"tau_refrac_ms": 0}


class Integrator(norse.LIBoxCell):
    """norse has NIR's `LI` but for the resistance, and its importer does not know the node."""

    def __init__(self, node, dt):
        super().__init__(norse.LIBoxParameters(torch.tensor(1 / node.tau)), dt=dt)
        self.resistance = torch.tensor(node.r)

    def forward(self, x, state=None):
        return super().forward(self.resistance * x, state)


def norse_model(graph):
    dt = float(graph.metadata["dt"])
    if isinstance(graph.nodes["neurons"], nir.CubaLIF):
        return norse.from_nir(graph, dt=dt)
    known = nir.LIF, nir.Flatten, nir.SumPool2d, nir.Conv2d
    modules = dict.fromkeys(known, partial(_import_norse_module, dt=dt))
    return nirtorch.nir_to_torch(graph, {**modules, nir.LI: partial(Integrator, dt=dt)})


def through_norse(down, events, path):
    """Write the graph, read it back, and run it in norse on frames made here."""
    nir.write(path, to_nir(down))
    model = norse_model(nir.read(path))
    (width, height, _), (columns, lines, _) = down.sensor_size, down.output_size
    steps, state, rows = events["t"] // down.dt, None, []
    for step in range(steps[-1] + 20_000 // down.dt):
        now, frame = (
            events[slice(*steps.searchsorted([step, step + 1]))],
            np.zeros((2, height, width)),
        )
        np.add.at(frame, (now["p"].astype(int), now["y"], now["x"]), 1)
        with torch.no_grad():
            spikes, state = model(torch.tensor(frame, dtype=torch.float32), state)
        fired = spikes.reshape(2, lines, columns).nonzero().tolist()
        rows += [(x, y, (step + 1) * down.dt, on) for on, y, x in fired]
    return events_of(rows)


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: LIFPool((12, 10), (4, 2), **options),
        lambda **options: LIFPool(SIZE, 4, mutual=False, **options),
        lambda **options: learned_layer(**options),
        lambda **options: learned_layer((16, 12), **options),
    ],
    ids=["even", "uneven", "learned-uneven", "learned-even"],
)
def test_norse_runs_the_graph_as_we_do(make, tmp_path):
    down = make(synapse="current", dt=100, neuron=NO_HOLD)
    events = random_events(10_000, down.sensor_size, 50_000)
    got = through_norse(down, events, tmp_path / "layer.nir")
    assert_agree(got, down(events), down.dt, count=0.01, matched=0.6)


@needs_data
@pytest.mark.parametrize(
    ("dt", "neuron", "count", "matched"),
    [
        (100, NO_HOLD, 0.01, 0.72),
        (100, None, 0.03, 0.29),
        (1000, NO_HOLD, 0.05, 0.82),
        (1000, None, 0.23, 0.66),
    ],
)
def test_a_gesture_agrees_as_documented(dt, neuron, count, matched, tmp_path):
    down = LIFPool(GESTURE_SIZE, 4, synapse="current", dt=dt, neuron=neuron)
    events = short_gesture(200)
    got = through_norse(down, events, tmp_path / "layer.nir")
    assert_agree(got, down(events), dt, count, matched)


def test_the_graph_states_its_reset_and_the_hold_that_it_lacks():
    neuron = {"tau_refrac_ms": 0.25, "v_reset_mv": -70}
    graph = to_nir(LIFPool(SIZE, 2, synapse="current", neuron=neuron))
    assert graph.metadata == {"dt": 1e-4, "refractory_steps_not_carried": 3}
    assert (graph.nodes["neurons"].v_reset == -5).all()


def test_conductances_are_refused():
    with pytest.raises(ValueError, match=r'no conductance.*synapse="current"'):
        to_nir(LIFPool(SIZE, 4))


def test_a_vast_dense_matrix_is_refused():
    with pytest.raises(ValueError, match="a factor that divides the sensor"):
        to_nir(LIFPool((346, 260), 4, synapse="current"))

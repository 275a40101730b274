from importlib.metadata import version
from importlib.util import find_spec

import h5py
import nir
import numpy as np
import pytest
from packaging.version import Version

from tests.export.importers import run_graph
from tests.export.samples import SIZE, assert_agree, counts_by_neuron, learned_layer, short_gesture
from tests.recordings import GESTURE_SIZE, needs_data
from tests.synthetic import random_events
from torchevdown import AdaptivePool, LIFPool
from torchevdown.export import to_nir, write_folder

NO_HOLD = {"tau_refrac_ms": 0}
needs_sinabs = pytest.mark.skipif(not find_spec("sinabs"), reason="sinabs is not installed")
needs_new_nir = pytest.mark.skipif(
    Version(version("nir")) < Version("1.0.6"), reason="nir is the old one that sinabs needs"
)
pytestmark = pytest.mark.filterwarnings("ignore:nirtorch.load is being deprecated")


def with_gains(size, **options):
    down = learned_layer(size, **options)
    down.log_taus.data.zero_()
    return down


LAYERS = {
    "even": lambda **options: LIFPool((12, 10), (4, 2), **options),
    "uneven": lambda **options: LIFPool(SIZE, 4, mutual=False, **options),
    "gains-uneven": lambda **options: with_gains(SIZE, **options),
    "gains-even": lambda **options: with_gains((16, 12), **options),
}


@pytest.fixture
def through(tmp_path):
    """Write the graph, read it back, and run it on a batch."""

    def run(target, down, recordings, **options):
        nir.write(tmp_path / "layer.nir", to_nir(down, target, **options))
        return run_graph(nir.read(tmp_path / "layer.nir"), target, down, recordings)

    return run


def batch_for(size, duration=50_000):
    return [random_events(count, size, duration, seed=count) for count in (10_000, 8000)]


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("target", "dt", "matched"), [("norse", 100, 0.6), ("snntorch", 250, 0.99)]
)
def test_the_importer_runs_a_batch_as_we_do(target, dt, matched, layer, through):
    down = LAYERS[layer](synapse="current", dt=dt, neuron=NO_HOLD)
    batch = batch_for(down.sensor_size)
    for got, events in zip(through(target, down, batch), batch, strict=True):
        assert_agree(got, down(events), dt, count=0.01, matched=matched)


@needs_new_nir
@pytest.mark.parametrize("size", [SIZE, (16, 12)])
def test_norses_modules_run_two_time_constants(size, through):
    down = learned_layer(size, synapse="current", dt=100, neuron=NO_HOLD)
    events = batch_for(size)[0]
    assert_agree(*through("norse", down, [events]), down(events), 100, count=0.01, matched=0.6)


@needs_sinabs
@pytest.mark.parametrize("layer", LAYERS)
def test_sinabs_gives_our_count_in_each_cell_of_a_batch(layer, through):
    down = LAYERS[layer](synapse="current", dt=500)
    batch = batch_for(down.sensor_size, 200_000)
    results = through("sinabs", down, batch, events=batch[0])
    for got, events, tolerance in zip(results, batch, (0.02, 0.1), strict=True):
        assert len(got) == pytest.approx(len(down(events)), rel=tolerance)
        counts = [counts_by_neuron(own, down.output_size) for own in (got, down(events))]
        assert np.corrcoef(counts)[0, 1] > 0.9


@pytest.mark.parametrize("target", ["norse", "snntorch"])
def test_a_crop_is_the_graphs_input(target, through):
    down = LIFPool(SIZE, 4, crop=(3, 1, 8, 8), synapse="current", neuron=NO_HOLD)
    events = random_events(20_000, SIZE, 100_000)
    inside = events[
        (events["x"] >= 3) & (events["x"] < 11) & (events["y"] >= 1) & (events["y"] < 9)
    ]
    inside["x"] -= 3
    inside["y"] -= 1
    assert_agree(*through(target, down, [inside]), down(events), 100, count=0.02, matched=0.5)


def test_recurrent_inhibition_is_refused():
    with pytest.raises(ValueError, match="export it to PyNN"):
        to_nir(AdaptivePool(SIZE, 4, inhibition="current"))


@needs_data
@pytest.mark.parametrize(
    "target", ["norse", "snntorch", pytest.param("sinabs", marks=needs_sinabs)]
)
def test_a_gesture_keeps_its_count(target, through):
    down = LIFPool(GESTURE_SIZE, 4, synapse="current", dt=1000, neuron=NO_HOLD)
    events, options = (
        short_gesture(300),
        {"events": short_gesture(600, 5)} if target == "sinabs" else {},
    )
    (got,) = through(target, down, [events], **options)
    assert len(got) == pytest.approx(len(down(events)), rel=0.1)


@pytest.mark.parametrize("layer", LAYERS)
def test_the_file_for_sinabs_has_only_what_it_knows(layer, tmp_path):
    down = LAYERS[layer](synapse="current")
    folder = write_folder(down, batch_for(down.sensor_size)[0], tmp_path / "job", with_nir="sinabs")
    kinds = {type(node).__name__ for node in nir.read(folder / "network.nir").nodes.values()}
    assert {"IF"} < kinds <= {"Input", "SumPool2d", "Flatten", "Conv2d", "Affine", "IF", "Output"}
    with h5py.File(folder / "network.nir") as file:
        assert "v_reset" not in file["node/nodes/neurons"]


@needs_new_nir
def test_the_graph_states_its_reset_and_the_hold_that_it_lacks():
    neuron = {"tau_refrac_ms": 0.25, "v_reset_mv": -70}
    graph = to_nir(LIFPool(SIZE, 2, synapse="current", neuron=neuron))
    assert graph.metadata == {"dt": 1e-4, "refractory_steps_not_carried": 3}
    assert (graph.nodes["neurons"].v_reset == -5).all()


@pytest.mark.parametrize(
    ("size", "settings", "arguments", "message"),
    [
        (SIZE, {"synapse": "conductance"}, {}, r'no conductance.*synapse="current"'),
        ((346, 260), {}, {}, "a factor that divides the sensor"),
        (SIZE, {"neuron": {"tau_syn_inh_ms": 9}}, {"target": "snntorch"}, "one synaptic time"),
        (SIZE, {"neuron": {"v_reset_mv": -70}}, {"target": "sinabs"}, "drop v_reset_mv"),
        (SIZE, {}, {"target": "lava"}, "'norse', 'snntorch', 'sinabs'"),
        (SIZE, {}, {"target": "sinabs", "events": random_events(9, SIZE, 99)}, "busier"),
        (SIZE, {}, {"events": random_events(9, SIZE, 99)}, 'only the graph for "sinabs"'),
    ],
)
def test_what_a_target_cannot_carry_is_refused(size, settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        to_nir(LIFPool(size, 4, **{"synapse": "current"} | settings), **arguments)

import sys

import numpy as np
import pytest

from tests.export.samples import (
    SIZE,
    assert_agree,
    busy_events,
    cropped_gesture,
    learned_layer,
    needs_nest,
    short_gesture,
)
from tests.recordings import GESTURE_SIZE, needs_data
from tests.synthetic import events_of, in_output_order, rows_of
from torchevdown import EventCount, Events, LIFPool, methods
from torchevdown.export import _pynn, run_pynn, to_pynn
from torchevdown.export._script import partition
from torchevdown.export._script.simulators import load_simulator

OTHER_NEURON = {
    "v_rest_mv": -60, "v_reset_mv": -68, "v_thresh_mv": -48, "tau_m_ms": 12, "tau_refrac_ms": 2.5,
    "tau_syn_exc_ms": 3, "tau_syn_inh_ms": 7, "capacitance_nf": 0.6, "e_rev_exc_mv": 10,
    "e_rev_inh_mv": -75,
}  # fmt: skip
EPOCH = 1_700_000_000_000_037


@needs_nest
@needs_data
@pytest.mark.parametrize("dt", [100, 1000])
@pytest.mark.parametrize("synapse", ["conductance", "current"])
@pytest.mark.parametrize("mutual", [True, False])
def test_nest_agrees_on_a_gesture(mutual, synapse, dt):
    events = cropped_gesture(32, 32)
    down = LIFPool((32, 32), 4, mutual=mutual, synapse=synapse, dt=dt)
    assert_agree(run_pynn(down, events), down(events), dt)


@needs_nest
@needs_data
@pytest.mark.parametrize("dt", [20_000, 50_000])
def test_the_count_stays_near_nests_in_steps_as_long_as_the_time_constants(dt):
    down, events = LIFPool(GESTURE_SIZE, 4, dt=dt), short_gesture(600)
    assert len(down(events)) == pytest.approx(len(run_pynn(down, events)), rel=0.05)


@needs_nest
@needs_data
def test_nest_agrees_on_the_whole_sensor():
    down, events = LIFPool(GESTURE_SIZE, 4, dt=1000), short_gesture(300)
    assert_agree(run_pynn(down, events), down(events), down.dt)


@needs_nest
@needs_data
def test_nest_agrees_on_an_uneven_crop_with_other_neurons_and_epoch_times():
    events = cropped_gesture(37, 30)
    events["t"] += EPOCH
    down = LIFPool((37, 30), 4, neuron=OTHER_NEURON)
    assert_agree(run_pynn(down, events), down(events), down.dt)


@needs_nest
@pytest.mark.parametrize(
    "make",
    [
        lambda: LIFPool(SIZE, 3),
        lambda: LIFPool(SIZE, (4, 3), mutual=False, neuron={"tau_refrac_ms": 0}, dt=300),
        lambda: LIFPool(SIZE, target_size=(5, 4), synapse="current", neuron=OTHER_NEURON, dt=1000),
        lambda: learned_layer(dt=100),
        lambda: LIFPool(SIZE, 4, fovea=(5, 3, 3, 2), dt=1000),
        lambda: methods.LIFPool(SIZE, 3, crop=(2, 1, 10, 8), dt=1000),
    ],
    ids=["default", "separate", "current", "learned", "fovea", "crop"],
)
def test_nest_agrees_on_made_up_events(make):
    down, events = make(), busy_events()
    assert_agree(run_pynn(down, events), down(events), down.dt)


@needs_nest
@pytest.mark.parametrize("t", [0, -2500, EPOCH])
def test_a_lone_event_gives_its_whole_train_on_time(t):
    down, events = LIFPool(SIZE, 4, weight=60, synapse="current"), events_of([(13, 2, t, 1)])
    assert len(down(events)) > 10
    assert rows_of(run_pynn(down, events)) == rows_of(down(events))


@needs_nest
def test_the_output_has_the_form_of_the_input():
    dtype = np.dtype([("t", "u4"), ("p", "i1"), ("y", "u1"), ("x", "f4")])
    down, events = LIFPool(SIZE, 3), busy_events(dtype=dtype)[::-1]
    events["p"] = 2 * events["p"] - 1
    got = run_pynn(down, events)
    assert got.dtype == dtype
    assert set(got["p"]) == {-1, 1}
    assert rows_of(got) == in_output_order(rows_of(got))
    assert rows_of(run_pynn(down, Events.from_numpy(busy_events())).numpy()) == rows_of(got)


@needs_nest
def test_no_events_give_none():
    events = busy_events()[:0]
    got = run_pynn(LIFPool(SIZE, 4), events)
    assert (len(got), got.dtype) == (0, events.dtype)


@needs_nest
def test_the_papers_network_gives_the_same_spikes_and_drives_a_users_layer():
    down, events, sim = LIFPool(SIZE, 4, dt=1000), busy_events(), load_simulator("nest")
    wanted = run_pynn(down, events)
    layer = to_pynn(down, sim, events)
    assert (layer.source.size, layer.output.size) == (2 * 14 * 10, 2 * 4 * 3)
    assert [len(projection) for projection in layer.projections] == [2 * 14 * 10] * 2
    listener = sim.Population(1, sim.IF_cond_exp())
    synapse = sim.StaticSynapse(weight=0.1, delay=5.0)
    sim.Projection(layer.output[1::2], listener, sim.AllToAllConnector(), synapse)
    listener.record("spikes")
    sim.run(layer.duration_ms)
    assert rows_of(layer.events()) == rows_of(wanted)
    assert listener.mean_spike_count() > 0


@needs_nest
def test_populations_by_polarity_give_the_same_spikes():
    down = LIFPool((16, 14), 4, crop=(1, 0, 13, 10), dt=1000)
    events, sim = busy_events(), load_simulator("nest")
    wanted = run_pynn(down, events)
    layer = to_pynn(down, sim, events, by_polarity=True, max_delay=3.0)
    sim.run(layer.duration_ms)
    assert rows_of(layer.events()) == rows_of(wanted) and sim.get_max_delay() == 3.0
    for population, own in (layer.on, wanted[wanted["p"]]), (layer.off, wanted[~wanted["p"]]):
        counts = [len(train) for train in population.get_data().segments[0].spiketrains]
        assert counts == np.bincount(4 * own["y"] + own["x"], minlength=12).tolist()


@needs_nest
@pytest.mark.parametrize("per_cell", [False, True])
def test_the_bands_of_a_large_layer_give_the_same_spikes(monkeypatch, per_cell):
    down, events, sim = LIFPool(SIZE, 4, dt=1000), busy_events(), load_simulator("nest")
    wanted = run_pynn(down, events)
    # NEST gets SpiNNaker's partition, with limits that a small layer passes.
    for name, size in ("LARGEST_POPULATION", 20), ("BAND", 10), ("MOST_SOURCES_PER_CORE", 64):
        monkeypatch.setattr(partition, name, size)
    monkeypatch.setattr(
        _pynn, "partition_for", lambda spec, _, *rest: partition.partition_for(spec, True, *rest)
    )
    layer = to_pynn(down, sim, events, per_cell=per_cell)
    sim.run(layer.duration_ms)
    assert (len(layer.sources), len(layer.outputs)) == (3 if per_cell else 5, 3)
    assert rows_of(layer.events()) == rows_of(wanted)


@needs_nest
@pytest.mark.parametrize("wrong", [{"timestep": 0.5}, {"spike_precision": "off_grid"}])
def test_a_simulation_that_would_change_the_spikes_is_not_joined(wrong):
    down, events, sim = LIFPool(SIZE, 4, dt=1000), busy_events(), load_simulator("nest")
    right = {"timestep": 1.0, "min_delay": 1.0, "max_delay": 2.0, "spike_precision": "on_grid"}
    sim.setup(**right | wrong)
    with pytest.raises(ValueError, match=r"needs sim.setup\(timestep=1.0"):
        to_pynn(down, sim, events, set_up=False)
    sim.setup(**right)
    layer = to_pynn(down, sim, events, set_up=False)
    sim.run(layer.duration_ms)
    assert_agree(layer.events(), down(events), down.dt)


@needs_nest
def test_the_input_is_a_recording_or_a_spinnaker_injector():
    with pytest.raises(ValueError, match="either the events"):
        to_pynn(LIFPool(SIZE, 4), load_simulator("nest"))
    with pytest.raises(ValueError, match="spynnaker"):
        to_pynn(LIFPool(SIZE, 4), load_simulator("nest"), live=True)


@pytest.mark.parametrize(
    ("down", "simulator", "error", "message"),
    [
        (EventCount(SIZE, 4), "nest", TypeError, "only a LIFPool"),
        (LIFPool(None, 4), "nest", ValueError, "give sensor_size"),
        (LIFPool((8, 8), 4), "nest", ValueError, "outside the 8x8 sensor"),
        (LIFPool(SIZE, 4), "brian", ValueError, "'nest', 'spinnaker'"),
    ],
)
def test_bad_arguments_are_named(down, simulator, error, message):
    with pytest.raises(error, match=message):
        run_pynn(down, busy_events(), simulator)


@pytest.mark.parametrize(
    ("simulator", "module", "packages"),
    [("nest", "pyNN.nest", "PyNN nest-simulator"), ("spinnaker", "spynnaker.pyNN", "sPyNNaker")],
)
def test_a_missing_extra_gives_its_command(monkeypatch, simulator, module, packages):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"pip install {packages}"):
        run_pynn(LIFPool(SIZE, 4), busy_events(), simulator)

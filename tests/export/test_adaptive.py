from itertools import product

import numpy as np
import pytest

from tests.export.samples import (
    SIZE,
    busy_events,
    counts_by_neuron,
    cropped_gesture,
    needs_nest,
    needs_spynnaker,
)
from tests.recordings import needs_data
from tests.synthetic import random_events, rows_of, share_matched
from torchevdown import AdaptivePool, LIFPool, cli, io
from torchevdown.export import map_to_board, predict_board, run_pynn, to_pynn
from torchevdown.export._script.command import run_folder
from torchevdown.export._script.simulators import load_simulator
from torchevdown.export._translate import spec_of


def pool(size=SIZE, factor=2, **options):
    return AdaptivePool(size, factor, inhibition="current", **options)


def assert_near(got, down, events):
    wanted = down(events)
    assert len(wanted) > 200 and len(got) == pytest.approx(len(wanted), rel=0.05)
    counts = [counts_by_neuron(own, down.output_size) for own in (got, wanted)]
    assert np.corrcoef(counts)[0, 1] >= 0.95


def test_the_feedback_is_the_circuits():
    down = pool((27, 19), strength=1.5)
    circuit, spec, wanted = down.circuit(), spec_of(down), {}
    neurons = list(enumerate(product(range(10), range(14), range(2))))
    for (sender, (y, x, on)), (target, (row, column, same)) in product(neurons, neurons):
        tiles = (abs(a // circuit.tile - b // circuit.tile) for a, b in ((y, row), (x, column)))
        if max(tiles) <= 1:
            distance = max(abs(y - row), abs(x - column)) if on == same else None
            weight = circuit.wide + {0: circuit.own, 1: circuit.neighbour}.get(distance, 0)
            wanted[sender, target] = weight / circuit.floors[row, column]
    senders, targets, weights = spec.feedback_synapses(np.arange(280))
    resistance = spec.parameters["tau_m"] / spec.parameters["cm"]
    assert list(zip(senders.tolist(), targets.tolist(), strict=True)) == list(wanted)
    assert np.allclose(weights * resistance / spec.threshold_mv, list(wanted.values()))
    assert spec.synapse_count(per_cell=True) == len(wanted) + 280


@needs_nest
@needs_data
def test_nest_and_the_boards_rule_agree_on_a_gesture():
    down, events = pool((48, 48), 4), cropped_gesture(48, 48)
    assert_near(run_pynn(down, events), down, events)
    assert_near(predict_board(down, events), down, events)


@needs_nest
def test_in_short_steps_nest_fires_when_we_do():
    down, events = (
        pool(factor=3, crop=(1, 0, 13, 10), strength=1.5),
        random_events(8000, SIZE, 400_000),
    )
    got, wanted = run_pynn(down, events, dt=10), down(events)
    assert_near(got, down, events)
    wanted["t"] += 10 - wanted["t"] % 10
    assert share_matched(wanted[:50], got, 10) > 0.7


@needs_nest
def test_the_command_and_split_populations_give_run_pynns_events(tmp_path):
    down, events, sim = pool(), busy_events(), load_simulator("nest")
    io.write(tmp_path / "clip.npy", events, SIZE)
    flags = ["--method", "adaptive", "--set", "inhibition=current", "--factor", "2", "--dt", "500"]
    assert cli.main(["export", str(tmp_path / "clip.npy"), str(tmp_path / "job"), *flags]) == 0
    run_folder(tmp_path / "job", "nest", tmp_path / "output.npz")
    wanted = rows_of(run_pynn(down, events, dt=500))
    assert wanted and rows_of(io.read(tmp_path / "output.npz").events) == wanted
    layer = to_pynn(down, sim, events, by_polarity=True, dt=500)
    sim.run(layer.duration_ms)
    assert rows_of(layer.events()) == wanted


@needs_spynnaker
def test_it_maps_with_every_synapse():
    report = map_to_board(pool((34, 34), 4), random_events(3000, (34, 34), 100_000))
    assert report.fits and report.real_time and not report.advice
    # Along a side of nine cells, four reach eight, four reach nine, and one reaches five.
    assert report.mapping.synapses == report.synapses == 2 * 34 * 34 + 4 * 73**2


@needs_spynnaker
def test_the_report_owns_up_to_spikes_that_share_a_step():
    # It is too large for the board, so nothing is mapped. Each burst fires a neuron many times.
    down, events = pool((200, 200)), busy_events()[::400].repeat(40)
    report = map_to_board(down, events)
    assert report.predicted_count < report.our_count / 2 and "shorter dt" in str(report)
    assert 0 < report.within_one_step <= report.predicted_count / report.our_count + 1e-9


@pytest.mark.parametrize(
    ("down", "dt", "message"),
    [
        (AdaptivePool(SIZE, 2), None, r'AdaptivePool\(\.\.\., inhibition="current"\)'),
        (pool((1280, 720)), None, "synapses, and the limit is"),
        (pool(), 0, r"dt \(in microseconds\) must be"),
        (LIFPool(SIZE, 2), 1000, "make it with dt=1000"),
    ],
)
def test_what_cannot_be_built_is_refused(down, dt, message):
    with pytest.raises(ValueError, match=message):
        predict_board(down, busy_events(), dt=dt)

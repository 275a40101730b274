import sys

import numpy as np
import pytest

from tests.export.samples import SIZE, busy_events, learned_layer, needs_spynnaker, short_gesture
from tests.recordings import GESTURE_SIZE, needs_data
from tests.synthetic import random_events, share_matched
from torchevdown import LIFPool
from torchevdown.export import _report, map_to_board, predict_board, run_pynn, to_pynn
from torchevdown.export._script.spec import Sizing


@needs_spynnaker
@pytest.mark.parametrize(
    ("factor", "mutual", "neuron_cores", "synapses"),
    [(4, True, 8, 4 * 128 * 128), (2, False, 32, 2 * 128 * 128)],
)
def test_the_papers_network_maps_on_spinn3(factor, mutual, neuron_cores, synapses):
    down = LIFPool(GESTURE_SIZE, factor, mutual=mutual, dt=1000)
    report = map_to_board(down, events := random_events(6000, GESTURE_SIZE, 20_000))
    assert report.fits and report.real_time
    assert (report.mapping.neuron_cores, report.synapses) == (neuron_cores, synapses)
    # 300 events a step need four cores to stay under 100 each.
    assert report.mapping.source_cores == 4
    assert report.peak_spikes_per_core <= 100 and report.mapping.synapses == synapses
    # sPyNNaker's warning counts the whole population.
    assert report.peak_spikes_per_step == np.bincount(events["t"] // 1000).max()
    assert len(report.advice) == 1 and "time_scale_factor" in report.advice[0]
    assert f"{synapses:,}" in str(report)


@needs_spynnaker
@pytest.mark.parametrize("live", [False, True])
def test_a_davis346_maps_with_sources_by_cell(live):
    report = map_to_board(LIFPool((346, 260), 8, dt=1000), busy_events()[:50], live=live)
    assert report.fits and report.per_cell and not report.advice
    assert (report.mapping.neuron_cores, report.mapping.synapses) == (12, 4 * 44 * 33)
    # A live layer has a further core, which sends spikes to the host.
    assert (report.mapping.source_cores, report.mapping.system_cores) == (1, 5 + live)


@needs_spynnaker
def test_a_users_layer_takes_one_polarity(virtual_spynnaker):
    sim = virtual_spynnaker
    layer = to_pynn(LIFPool(SIZE, 4, dt=1000), sim, busy_events()[:50], by_polarity=True)
    connector = sim.FromListConnector([(11, 0, 0.1, 1.0)])
    mine = sim.Projection(layer.on, sim.Population(1, sim.IF_cond_exp()), connector)
    sim.run(10)
    assert [tuple(row[:2]) for row in mine.get("weight", "list")] == [(11, 0)]
    (excitation,) = (p for p in layer.projections[:2] if p.post is layer.on)
    senders = {pre for pre, post, _ in excitation.get("weight", "list") if post == 11}
    sim.end()
    assert senders == {2 * (y * 14 + x) + 1 for x in (12, 13) for y in (8, 9)}


@needs_spynnaker
def test_a_failure_gives_its_cause_and_not_the_last_warning(monkeypatch):
    # The burst makes sPyNNaker warn, and a ring buffer too many makes it fail.
    events = busy_events()[:1].repeat(200)
    monkeypatch.setattr(_report, "size_for", lambda *_: Sizing(10, [1.0, 1.0, 1.0], 256))
    with pytest.raises(ChildProcessError, match="virtual board: ValueError: "):
        map_to_board(LIFPool(SIZE, 4, dt=1000), events)


@needs_spynnaker
def test_the_report_has_the_boards_rounding_and_leaves_home_alone(home):
    (home / ".spynnaker.cfg").write_text("not a configuration")
    down, events = learned_layer(synapse="current"), busy_events()
    report = map_to_board(down, events, "spinn5", burst=300)
    assert [path.name for path in home.iterdir()] == [".spynnaker.cfg"]
    assert (home / ".spynnaker.cfg").read_text() == "not a configuration"

    errors = [
        abs(np.array(stored)[:, None] / exact.detach().numpy().ravel() - 1).min(axis=0).max()
        for stored, exact in zip(report.mapping.weights, down.cell_weights(), strict=True)
    ]
    assert (
        report.weight_error == pytest.approx(max(errors), abs=1e-6) and report.weight_error > 0.01
    )
    assert "lower burst" in str(report)
    ours, predicted = down(events), predict_board(down, events, burst=300)
    assert (report.our_count, report.predicted_count) == (len(ours), len(predicted))
    assert report.within_one_step == pytest.approx(share_matched(ours, predicted, down.dt))


@needs_spynnaker
def test_a_network_that_spynnaker_cannot_place_gets_our_message():
    # Its 64 neuron cores are fewer than the board's 68, so only the mapping can tell.
    down = LIFPool((128, 64), 1, mutual=False, dt=1000)
    report = map_to_board(down, busy_events()[:0])
    assert not report.fits and not report.real_time
    assert "does not fit a SpiNN-3" in str(report) and report.shortage.resource == "cores"
    assert "larger factor" in str(report) and "try a SpiNN-5" in str(report)


@needs_spynnaker
def test_clipped_input_is_counted():
    # A ring buffer for one event of 0.2 uS holds 0.5 uS. The network is too large to be mapped.
    down = LIFPool((256, 256), 1, mutual=False, weight=0.2, dt=1000)
    report = map_to_board(down, busy_events()[:1].repeat(10), burst=1)
    assert report.clipped == pytest.approx(0.75, abs=1e-3)
    assert "raise burst" in str(report)


@needs_spynnaker
@needs_data
@pytest.mark.parametrize("factor", [2, 4])
def test_spynnakers_ring_buffers_hold_every_burst_of_the_gestures(virtual_spynnaker, factor):
    down = LIFPool(GESTURE_SIZE, factor, weight=0.2, dt=1000)
    clips = [short_gesture(2000, label) for label in (0, 1, 2, 3, 4, 5, 7)]
    for number, clip in enumerate(clips):
        clip["t"] += number * 2_000_000
    events = np.concatenate(clips)
    slots = events["t"] // 1000, events["x"] // factor, events["y"] // factor, events["p"]
    burst = np.bincount(np.unique(np.ravel_multi_index(slots, (14_000, 64, 64, 2)), False, True)[1])
    vertex = to_pynn(down, virtual_spynnaker, events, live=True).output._vertex
    scales = vertex.get_weight_scales(vertex.get_ring_buffer_shifts())
    virtual_spynnaker.end()
    assert (burst.max() * np.rint(0.2 * scales) > 2**13).all()
    assert (burst.max() * np.rint(0.2 * scales) < 2**16).all()


@needs_spynnaker
def test_a_virtual_board_gives_no_result(virtual_spynnaker):
    down, events = LIFPool(SIZE, 4, dt=1000), busy_events()
    with pytest.raises(RuntimeError, match="virtual board, which simulates nothing"):
        run_pynn(down, events, "spinnaker")
    layer = to_pynn(down, virtual_spynnaker, events)
    with pytest.raises(RuntimeError, match="virtual board, which simulates nothing"):
        layer.events()
    virtual_spynnaker.end()


@needs_spynnaker
def test_with_no_configuration_none_is_written(home):
    with pytest.raises(RuntimeError, match="name your board"):
        run_pynn(LIFPool(SIZE, 4), busy_events(), "spinnaker")
    assert not list(home.iterdir())


def test_a_report_without_the_extra_gives_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "spynnaker", None)
    with pytest.raises(ImportError, match="pip install sPyNNaker"):
        map_to_board(LIFPool(SIZE, 4), busy_events())

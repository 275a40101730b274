import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchevdown
from tests.downscalers.methods import OFFLINE, every_method_but
from tests.synthetic import events_of, random_events, rows_of, through_stream
from torchevdown import Funnel, LIFPool, ToFrames

SIZE, FOVEA = (22, 14), (9, 5, 4, 3)
EVENTS = random_events(9000, SIZE, 100_000)


def test_columns_and_rows_that_cross_the_fovea_stay_apart():
    down = Funnel((14, 6), 4, fovea=(5, 0, 2, 1))
    assert down.grid.column_of.tolist() == [0, 0, 0, 0, 1, 2, 3, 4, 5, 5, 5, 5, 6, 6]
    assert down.grid.column_edges.tolist() == [0, 4, 5, 6, 7, 8, 12, 14]
    assert down.grid.row_edges.tolist() == [0, 1, 4, 6]
    assert down.output_size == (7, 3, 2)
    assert repr(eval(f"torchevdown.{down!r}", {"torchevdown": torchevdown})) == repr(down)


@given(st.data())
def test_a_target_size_is_filled_exactly_around_the_fovea(data):
    side = data.draw(st.integers(1, 40))
    start = data.draw(st.integers(0, side - 1))
    length = data.draw(st.integers(1, side - start))
    cells = data.draw(st.integers(min(length + 2, side), side))
    grid = Funnel((side, 1), target_size=(cells, 1), fovea=(start, 0, length, 1)).grid
    assert sorted(set(grid.column_of)) == list(range(cells))
    assert (np.diff(grid.column_of) >= 0).all()
    assert (grid.column_widths[grid.column_of[start : start + length]] == 1).all()


def within(events, x, y, width, height):
    return [r for r in rows_of(events) if x <= r[0] < x + width and y <= r[1] < y + height]


# The others number the cells, or count or inhibit across them.
@every_method_but(
    "adaptive",
    "adaptive_current",
    "every_kth",
    "random",
    "density",
    "limited",
    "chained",
    "lif_learned",
)
def test_the_fovea_is_at_factor_one_and_the_corner_as_without_it(method):
    down, plain = method(SIZE, 4, fovea=FOVEA), method(SIZE, 4)
    seen = down.to_sensor(down(EVENTS))
    for region, wanted in (
        (FOVEA, method(SIZE, 1)(EVENTS)),
        ((16, 8, 6, 6), plain.to_sensor(plain(EVENTS))),
    ):
        assert within(seen, *region) == within(wanted, *region) != []


@every_method_but(*OFFLINE, "chained")
def test_a_foveated_stream_gives_the_same_events(method):
    down = method(SIZE, target_size=(9, 7), fovea=FOVEA)
    np.testing.assert_array_equal(through_stream(down, np.split(EVENTS, 30)), down(EVENTS))


def test_the_norse_layer_has_the_same_fovea():
    down = LIFPool(SIZE, 4, fovea=FOVEA, dt=1000)
    frames = ToFrames(SIZE, time_window=1000, steps=100)(EVENTS)
    spikes, _ = down.layer(time_window=1000, batch_first=False)(frames)
    wanted = ToFrames(down.output_size, time_window=1000, steps=101)(down(EVENTS))[1:]
    assert torch.count_nonzero(spikes != wanted) < 0.01 * wanted.sum()


def test_the_way_back_leads_to_the_middle_of_each_cell():
    down = Funnel((14, 6), 4, fovea=(5, 0, 2, 1))
    small = events_of([(0, 0, 1, 1), (2, 1, 2, 0), (6, 2, 3, 1)])
    assert rows_of(down.to_sensor(small)) == [(2, 0, 1, 1), (5, 2, 2, 0), (13, 5, 3, 1)]
    assert rows_of(down(down.to_sensor(small))) == rows_of(small)
    with pytest.raises(ValueError, match="x = 7, outside"):
        down.to_sensor(events_of([(7, 0, 0, 1)]))
    narrow = events_of([(99, 0, 0, 1)], [("x", "i1"), ("y", "i1"), ("t", "i8"), ("p", "?")])
    with pytest.raises(OverflowError, match="x reaches 398"):
        Funnel((400, 4), 4).to_sensor(narrow)


@pytest.mark.parametrize(
    ("size", "settings", "message"),
    [
        (SIZE, {"factor": 2, "fovea": (1, 2, 3)}, r"must be \(x, y, width, height\)"),
        (SIZE, {"factor": 2, "fovea": (-1, 2, 3, 3)}, "fovea's x and y"),
        (SIZE, {"factor": 2, "fovea": (1, 2, 0, 3)}, "each side of the fovea"),
        (SIZE, {"factor": 2, "fovea": (20, 2, 3, 3)}, "outside the 22x14 sensor"),
        (SIZE, {"target_size": (5, 7), "fovea": FOVEA}, "needs at least 6"),
        (None, {"factor": 2, "fovea": FOVEA}, "give sensor_size"),
    ],
)
def test_a_fovea_that_does_not_fit_is_refused(size, settings, message):
    with pytest.raises(ValueError, match=message):
        Funnel(size, **settings)

"""Events are checked and keyed sixteen at a time, and the rest one by one. The two must agree."""

import numpy as np
import pytest

from tests.synthetic import random_events, rows_of
from torchevdown import Events
from torchevdown.methods import FiringStage, Method

SIZE = (100, 37)
LAYOUTS = {
    "tonic": [("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")],
    "wide": [("t", "i8"), ("p", "i8"), ("y", "i8"), ("x", "i8")],
    "narrow": [("p", "i1"), ("x", "u1"), ("t", "u4"), ("y", "i1")],
    "with_payload": [("x", "u2"), ("patch", "u1", 5001), ("y", "i4"), ("t", "i8"), ("p", "i2")],
}


class KeepAll(Method):
    def open(self, grid):
        return FiringStage(grid, lambda keys, times: np.ones(len(keys), bool))


def sample(layout, count=53):
    events = random_events(count, SIZE, 1000, dtype=np.dtype(LAYOUTS[layout]))
    events["t"] = 1 + 2 * np.arange(count)
    return events


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "geometry",
    [{"factor": 3}, {"target_size": (33, 7)}, {"factor": 4, "fovea": (9, 5, 6, 6)}],
    ids=str,
)
def test_each_event_gets_its_own_cell(layout, geometry):
    down, events = KeepAll(SIZE, **geometry), sample(layout, 2001)
    wanted = [(down.grid.column_of[x], down.grid.row_of[y], t, p) for x, y, t, p in rows_of(events)]
    assert rows_of(down(events)) == wanted
    assert rows_of(down(Events.from_numpy(events)).numpy()) == wanted


@pytest.mark.parametrize(
    ("layout", "field", "value"),
    [
        ("tonic", "x", 100),
        ("tonic", "y", -1),
        ("wide", "x", 2**32),
        ("wide", "p", 2**32 + 1),
        ("narrow", "p", -2),
        ("narrow", "y", 37),
        ("with_payload", "y", -1),
    ],
)
def test_a_bad_value_is_found_in_every_place(layout, field, value):
    down = KeepAll(SIZE, 3)
    for index in range(53):
        events = sample(layout)
        events[field][index] = value
        with pytest.raises(ValueError, match="p holds" if field == "p" else f"event {index} has"):
            down(events)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_step_back_in_time_is_found_in_every_place(layout):
    order = []

    class Watch(Method):
        def open(self, grid):
            order.clear()
            return FiringStage(grid, lambda _, times: order.extend(times.tolist()) or times < 0)

    for index in range(1, 53):
        events = sample(layout)
        events["t"][index] -= 3
        Watch(SIZE, 3)(events)
        assert order == sorted(events["t"].tolist())

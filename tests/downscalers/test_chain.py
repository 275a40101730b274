import numpy as np
import pytest

from tests.downscalers.methods import (
    OFFLINE,
    every_method,
    every_method_but,
)
from tests.synthetic import events_of, random_events, rows_of, through_stream
from torchevdown import Chain, CoarseTime, EventCount, EveryKth, Funnel, LIFPool, LogLuminance

SIZE = (22, 14)
EVENTS = random_events(6000, SIZE, 100_000)
SIGNED = np.dtype([("x", "i8"), ("y", "i8"), ("t", "i8"), ("p", "i8")])


@every_method
def test_a_chain_is_its_stages_in_turn(method):
    first = method(SIZE, 2)
    second, third = EventCount(first.output_size, 2, threshold=0.25), EveryKth(None, k=2)
    wanted = third(second(first(EVENTS)))
    assert len(wanted)
    for chain in (Chain(first, second, third), Chain(first, Chain(second, third))):
        np.testing.assert_array_equal(chain(EVENTS), wanted)


@every_method_but(*OFFLINE, "lif_learned")  # That needs a sensor_size.
def test_chunks_change_nothing_on_either_side_of_a_stage(method):
    chain = Chain(LIFPool(SIZE, 1, weight=0.3), method(None, 2), LIFPool(None, 1, weight=0.3))
    whole = chain(EVENTS)
    assert len(whole)
    np.testing.assert_array_equal(through_stream(chain, np.array_split(EVENTS, 170)), whole)


def test_advance_reaches_through_a_stage_that_has_nothing_to_pass_on():
    chain = Chain(CoarseTime(SIZE), LIFPool(SIZE, 1, weight=0.5))
    events, stream = events_of([(3, 2, 1050, 1)]), chain.stream()
    assert len(stream.push(events)) == 0
    released = stream.advance(90_000)
    assert len(released)
    np.testing.assert_array_equal(released, chain(events))
    assert len(stream.flush()) == 0


def test_a_later_stage_writes_off_as_the_chains_input_does():
    rows = [(0, 0, 0, 1), (1, 0, 0, -1)]
    rows += [row for t in (1000, 1100, 1500, 9000) for row in ((t == 9000, 0, t, 1), (2, 0, t, 1))]
    live = LogLuminance(None, 1, interpolation="cubic", mode="extrapolate", threshold=0.1)
    small = Chain(EveryKth((3, 1), k=2), live)(events_of(rows, SIGNED))
    assert set(small["p"]) == {-1, 1}


def test_an_off_output_that_waits_holds_the_next_stage_back():
    rows = [(0, 0, t, 1) for t in (0, 1000, 1100, 1500)] + [(1, 0, 9000, 1), (1, 0, 9500, -1)]
    events = events_of(rows, SIGNED)
    live = LogLuminance((2, 1), 1, interpolation="cubic", mode="extrapolate", threshold=0.1)
    chain = Chain(live, LIFPool(None, 1, weight=0.3))
    np.testing.assert_array_equal(through_stream(chain, np.split(events, 6)), chain(events))


def test_the_grid_is_the_composed_map():
    chain = Chain(Funnel(SIZE, (2, 1), merge=False), Funnel(None, target_size=(4, 3), merge=False))
    assert (chain.output_size, chain.factor) == ((4, 3, 2), None)
    assert chain.grid.column_of.tolist() == [x // 2 * 4 // 11 for x in range(22)]
    assert chain.grid.row_of.tolist() == [y * 3 // 14 for y in range(14)]
    wanted = [(x // 2 * 4 // 11, y * 3 // 14, t, p) for x, y, t, p in rows_of(EVENTS)]
    assert rows_of(chain(EVENTS)) == wanted
    assert Chain(Funnel(SIZE, (2, 1)), Funnel(None, 3)).factor == (6, 3)


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (Chain, ValueError, "at least one"),
        (lambda: Chain([Funnel(SIZE, 2)]), TypeError, "takes downscalers"),
        (lambda: Chain(Funnel(SIZE, 2), EveryKth(SIZE)), ValueError, "before it gives 11x7"),
        (lambda: Chain(Funnel(None, 2), EveryKth((4, 4)))(EVENTS), ValueError, "gives 11x7"),
        (lambda: Chain(EveryKth(SIZE), LogLuminance(SIZE, 2)).stream(), ValueError, "offline"),
    ],
)
def test_stages_that_do_not_fit_are_refused(use, error, message):
    with pytest.raises(error, match=message):
        use()

import numpy as np
import pytest
from scipy.stats import binomtest

from torchevdown.study import _advice as advice
from torchevdown.study import _intervals as intervals
from torchevdown.study._results import Row


def scores(right, count=400):
    return (np.arange(count) < right).astype(float)


def row(method, kept, right, budget=None):
    made = Row(method, 4, budget, events_kept=kept, scores=scores(right), test_samples=400)
    made.accuracy = right / 400
    made.change, made.change_low, made.change_high = intervals.difference(made.scores, scores(360))
    return made


ROWS = [
    row("full", 1, 360), row("a", 0.5, 362), row("a", 0.1, 352, 0.1), row("b", 0.1, 351, 0.1),
    row("c", 0.1, 300, 0.1), row("a", 0.01, 200, 0.01),
]  # fmt: skip


@pytest.mark.parametrize("right", [0, 7, 20])
def test_the_accuracy_interval_is_scipy_s_wilson(right):
    wanted = binomtest(right, 20).proportion_ci(method="wilson")
    assert intervals.accuracy(scores(right, 20))[1:] == pytest.approx(tuple(wanted), abs=1e-4)


def test_a_difference_is_paired():
    # With the two added wins: mean 6/100, and variance 8/100 - 0.06**2.
    reach = 1.96 * np.sqrt(0.0764 / 100)
    found = intervals.difference(scores(56, 98), scores(50, 98))
    assert found == pytest.approx((6 / 98, 0.06 - reach, 0.06 + reach))
    assert intervals.can_separate(scores(56, 98), scores(50, 98))
    assert not intervals.can_separate(scores(56, 98), scores(50, 98)[::-1])


def test_two_samples_separate_nothing():
    assert not intervals.can_separate(np.ones(2), np.zeros(2))


def test_fewest_events_are_those_within_the_tolerance():
    assert advice.fewest_events(ROWS, 0.02) == {"a": ROWS[2], "b": None, "c": None}


def test_the_frontier_leaves_out_what_another_row_beats():
    assert advice.frontier(ROWS) == [ROWS[5], ROWS[2], ROWS[1]]


def test_only_separable_methods_are_ranked():
    assert advice.leaders(ROWS) == {(0.1, 4): ([ROWS[2], ROWS[3]], [ROWS[4]])}


def test_the_recommendation_names_its_ties_and_its_doubt():
    choice, _, doubt, ties = advice.recommendation(ROWS, 0.02)
    assert choice.startswith("Start with a at factor 4 with keep=0.1, keeping 10%")
    assert "cannot rule out" in doubt
    assert ties.endswith(": b at factor 4 with keep=0.1, keeping 10%.")


def test_nothing_is_recommended_as_good_when_all_fall_short():
    assert advice.recommendation([ROWS[0], *ROWS[4:]], 0.02)[0].startswith("Nothing stays")

import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from torchevdown.study import _advice as advice
from torchevdown.study import _intervals as intervals
from torchevdown.study._rows import Row


def scores(right, count=400):
    return (np.arange(count) < right).astype(float)


def row(method, kept, right, budget=None):
    made = Row(method, 4, budget, events_kept=kept, scores=scores(right), test_samples=400)
    made.accuracy = right / 400
    made.change, made.change_low, made.change_high = intervals.difference(made.scores, scores(360))
    made.worst_change = intervals.worst_change(made.scores[None], scores(360)[None], 5)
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


def test_fewest_events_are_those_shown_to_be_within_the_tolerance():
    assert advice.fewest_events(ROWS, 0.02) == {"a": ROWS[1], "b": None, "c": None}
    assert advice.fewest_events(ROWS, 0.05) == {"a": ROWS[2], "b": ROWS[3], "c": None}


def test_the_frontier_leaves_out_what_another_row_beats():
    assert advice.frontier(ROWS) == [ROWS[5], ROWS[2], ROWS[1]]


def test_only_separable_methods_are_ranked():
    assert advice.leaders(ROWS) == {(0.1, 4): ([ROWS[2], ROWS[3]], [ROWS[4]])}


def test_the_recommendation_passes_over_a_setting_that_only_looks_good_enough():
    choice, _, others = advice.recommendation(ROWS, 0.02)
    assert choice.startswith("Start with a at factor 4 with its defaults, keeping 50%")
    assert others.endswith(": a at factor 4 with keep=0.1, keeping 10%.")


@pytest.mark.parametrize(("rows", "cause"), [(ROWS[4:], "lost more"), (ROWS[2:], "too few")])
def test_nothing_is_recommended_without_support(rows, cause):
    verdict, reason = advice.recommendation([ROWS[0], *rows], 0.02)
    assert verdict.startswith("The data supports no recommendation") and cause in reason


def test_the_luckiest_of_many_bad_settings_is_rarely_cleared():
    """Thirty settings that each lose just over the tolerance, in 200 simulated studies."""
    rng, cleared, lucky = np.random.default_rng(0), 0, 0
    for _ in range(200):
        reference = (rng.random((1, 1000)) < 0.9).astype(float)
        flips = rng.random((30, 1, 1000)) < np.where(reference, 0.045 / 0.9, 0.024 / 0.1)
        settings = np.abs(reference - flips)
        cleared += max(intervals.worst_change(each, reference, 30) for each in settings) >= -0.02
        lucky += settings.mean(axis=(1, 2)).max() >= reference.mean() - 0.02
    assert cleared <= 10 and lucky > 190


def test_seeds_that_disagree_widen_the_bound():
    reference = np.stack([scores(360)] * 2)
    steady, erratic = np.stack([scores(350)] * 2), np.stack([scores(340), scores(360)])
    bounds = [intervals.worst_change(each, reference, 1) for each in (steady, erratic)]
    assert bounds[1] < bounds[0] - 0.01


def test_single_numbers_get_scipy_s_t_interval_over_the_seeds():
    values = np.array([0.41, 0.44, 0.40])
    wanted = ttest_1samp(values, 0).confidence_interval()
    assert intervals.level(values)[1:] == pytest.approx(tuple(wanted))
    assert intervals.level(values[:1]) == (0.41, None, None)

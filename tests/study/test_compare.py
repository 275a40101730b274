import numpy as np
import pytest
import torch

from tests.study.samples import noise
from torchevdown import Events
from torchevdown.study import compare_methods, load_results

SAMPLES = [(noise(2000, seed=seed), 0) for seed in range(4)]


def compared(folder, score, samples=SAMPLES, **options):
    settings = {"methods": [{"method": "random", "default": False}], "budgets": (0.05, 0.4)}
    return compare_methods(samples, score, (16, 16), folder=folder, **settings | options)


def share_kept(down):
    return len(down(SAMPLES[0][0])) / 2000


def by_sample(down):
    """Of 1,000 test samples, 900 are right with enough events, and 600 without."""
    return torch.arange(1000) < (900 if share_kept(down) > 0.3 else 600)


def test_scores_for_each_sample_give_the_table_intervals_and_report(tmp_path):
    results = compared(tmp_path, by_sample, classifier="<my net>")
    assert [row.accuracy for row in results.rows] == [0.9, 0.6, 0.9]
    assert [row.events_kept for row in results.rows] == pytest.approx([1, 0.05, 0.4], rel=0.03)
    assert results.rows[1].change_high < -0.25 and results.rows[1].test_samples == 1000
    assert results.recommendation[0].startswith("Start with random at factor 1 with keep=0.4")
    assert "&lt;my net&gt;" in (tmp_path / "report.html").read_text()
    assert load_results(tmp_path).recommendation == results.recommendation


def test_one_number_for_each_seed_gives_intervals_over_the_seeds(tmp_path):
    def detector(down, seed):
        return by_sample(down).float().mean() / 2 + seed / 1000

    samples = (Events.from_numpy(events) for events, _ in SAMPLES)
    results = compared(tmp_path, detector, samples, seeds=range(3), metric="mAP")
    row = results.rows[2]
    assert row.accuracy_low < row.accuracy == pytest.approx(0.451) and row.test_samples is None
    assert results.recommendation[1].startswith("Its mAP is 45.1%")


def test_scores_are_reused_only_on_request_and_one_number_supports_no_advice(tmp_path):
    compared(tmp_path, lambda down: 0.5, budgets=[0.4])
    assert compared(tmp_path, lambda down: 0.7, budgets=[0.4], resume=True).rows[1].accuracy == 0.5
    results = compared(tmp_path, lambda down: 0.7, budgets=[0.4])
    assert results.rows[1].accuracy == 0.7 and "no recommendation" in results.recommendation[0]


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda down: 93.5, "from 0 to 1"),
        (lambda down: None, "gave None"),
        (lambda down: {"mAP": 0.3}, "from 0 to 1"),
        (lambda down: np.ones(int(100 * share_kept(down))), "the same test samples each time"),
    ],
)
def test_a_score_of_another_kind_is_refused(tmp_path, score, cause):
    with pytest.raises(ValueError, match=cause):
        compared(tmp_path, score)

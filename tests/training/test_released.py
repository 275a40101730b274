"""What version 0.1.0 stored still opens, and gives what it gave."""

import json

import numpy as np
import pytest

from tests.recordings import DATA, needs_data
from tests.training.runs import quick_run
from torchevdown.study import load_results
from torchevdown.training import load_checkpoint, load_downscaler

RELEASED = DATA / "released"
pytestmark = needs_data


def stored(name):
    return json.loads((RELEASED / name).read_text())


@pytest.mark.parametrize("name", ["lif.ckpt", "learned.ckpt", "chain.ckpt"])
def test_a_checkpoint_gives_the_same_events_and_prediction(name):
    wanted, clip = stored("expected.json")["checkpoints"][name], np.load(RELEASED / "clip.npy")
    assert len(load_downscaler(RELEASED / name)(clip)) == wanted["events_out"]
    assert load_checkpoint(RELEASED / name).predict(clip) == wanted["prediction"]


def test_a_checkpoint_evaluates_to_its_run_s_result_in_the_same_fields(tmp_path):
    pretrained = f"model.pretrained={RELEASED / 'lif.ckpt'}"
    quick_run(tmp_path, pretrained, "downscaler.dt=1000", "trainer.max_epochs=0")
    old, new = stored("result.json"), json.loads((tmp_path / "result.json").read_text())
    assert old.keys() <= new.keys()
    for name in ("format_version", "labels", "predictions", "test_accuracy", "events_kept"):
        assert new[name] == old[name]


def test_a_study_s_results_open_whole():
    results, old = load_results(RELEASED / "study_results.json"), stored("study_results.json")
    assert results.data == old["data"]
    for row, record in zip(results.rows, old["rows"], strict=True):
        for name, value in record.items():
            assert np.array_equal(getattr(row, name), value)

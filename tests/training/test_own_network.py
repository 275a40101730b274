import sys

import pytest
import torch

from tests.synthetic import random_events
from tests.training.runs import quick_run, save_classes
from torchevdown import Events, ToFrames
from torchevdown.io import read
from torchevdown.training import CNN, load_checkpoint, load_downscaler
from torchevdown.training._cnn import FrameNetwork
from torchevdown.training._encoding import FrameEncoder

MYNET = """
import torch

class Net(torch.nn.Sequential):
    def __init__(self, input_shape, classes):
        super().__init__(torch.nn.Flatten(), torch.nn.LazyLinear(classes))
"""


@pytest.fixture
def own_run(tmp_path, monkeypatch):
    """A run on a folder, with a network from a file in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    (tmp_path / "mynet.py").write_text(MYNET)
    save_classes(tmp_path / "data", 10)
    settings = "data=folder", "model=cnn", "model._target_=mynet.Net", "trainer.max_epochs=8"
    yield lambda name="run", *more: quick_run(
        tmp_path / name, *settings, "downscaler=funnel", *more
    )
    sys.modules.pop("mynet", None)


def test_a_checkpoint_needs_the_class_from_its_caller_and_imports_nothing(own_run):
    result = own_run()
    assert result["test_accuracy"] == 1 and result["classifier"].startswith("mynet.Net on 2 frames")
    own_class = sys.modules.pop("mynet").Net
    with pytest.raises(ValueError, match=r"holds a mynet\.Net; import that class yourself"):
        load_checkpoint("run")
    with pytest.raises(ValueError, match="do not fit"):
        load_checkpoint("run", CNN)
    assert repr(load_downscaler("run")) == result["downscaler"]
    classifier, events = load_checkpoint("run", own_class), read("data/right/0.npy").events
    assert classifier.classes[classifier.predict(events)] == "right"
    assert classifier.predict_downscaled(classifier.downscaler(events), events["t"][0]) == 1
    assert "mynet" not in sys.modules


def test_a_trained_network_can_be_tested_again_but_not_resumed_after_an_edit(own_run, tmp_path):
    result = own_run()
    again = own_run("again", "model.pretrained=run", "trainer.max_epochs=0")
    assert again["predictions"] == result["predictions"]
    (tmp_path / "mynet.py").write_text(MYNET.replace("Flatten()", "Flatten(), torch.nn.Tanh()"))
    with pytest.raises(ValueError, match="network's source file"):
        own_run()


def test_the_cnn_learns_and_loads_without_being_named(tmp_path):
    settings = "data=folder", f"data.root={save_classes(tmp_path / 'data', 10)}", "model=cnn"
    result = quick_run(tmp_path / "run", *settings, "downscaler=funnel", "trainer.max_epochs=25")
    events = read(tmp_path / "data/right/0.npy").events
    assert result["test_accuracy"] == 1 == load_checkpoint(tmp_path / "run").predict(events)
    assert not list(tmp_path.glob("run/full-resolution-*"))


def test_a_learned_pool_trains_through_frames(tmp_path):
    quick_run(
        tmp_path, "model=cnn", "downscaler=lif_learned", "data.steps=40", "downscaler.keep=0.04"
    )
    assert load_downscaler(tmp_path).log_gains.abs().max() > 0.01


def test_frames_are_those_of_to_frames():
    events, encoder = random_events(3000, (9, 7), 130_000), FrameEncoder((9, 7), 120, 3)
    wanted = ToFrames((9, 7), time_window=40_000, steps=3)(events).flatten(0, 1)
    batch = encoder.collate([encoder.encode(e) for e in (events, Events.from_numpy(events[:0]))])
    assert torch.equal(batch[0], wanted) and not batch[1].any()
    by_millisecond = ToFrames((9, 7), time_window=1000, steps=120)(events)
    assert torch.equal(encoder.from_counts(by_millisecond[None])[0], wanted)


@pytest.mark.parametrize("size", [(1, 1), (30, 25), (640, 480)])
def test_the_cnn_takes_any_sensor(size):
    network = FrameNetwork(CNN, size, 3, 100, 2, {})
    assert network(torch.ones(2, 4, *size[::-1])).shape == (2, 3)


def test_a_network_that_gives_no_logits_is_refused_before_training():
    with pytest.raises(
        ValueError, match=r"must return logits \[batch, 3\], but gave \[2, 4, 5, 6\]"
    ):
        FrameNetwork(torch.nn.Identity, (6, 5), 3, 100, 2, {})

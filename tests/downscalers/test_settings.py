"""One declaration gives a method's constructor, checks, state and preset."""

import inspect
import io
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import torchevdown
from tests.synthetic import random_events
from torchevdown import (
    AdaptivePool,
    Chain,
    EventCount,
    Funnel,
    LIFPool,
    RateLimit,
    methods,
    presets,
)
from torchevdown.methods import FiringStage, Method, Tunable, setting

SIZE = (22, 14)
EVENTS = random_events(6000, SIZE, 100_000)
every_preset = pytest.mark.parametrize("name", presets.method_names())


@every_preset
def test_a_method_gives_the_same_events_without_torch(name):
    settings = presets.method_settings(name)
    module, plain = presets.build_downscaler(settings, SIZE), presets.build_method(settings, SIZE)
    assert isinstance(module, torch.nn.Module) and not isinstance(plain, torch.nn.Module)
    assert repr(module) == repr(plain)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(plain))(EVENTS), module(EVENTS))


@every_preset
def test_a_preset_holds_only_what_differs_from_the_defaults(name):
    preset = yaml.safe_load((presets.CONFIGS / "downscaler" / f"{name}.yaml").read_text())
    method = getattr(torchevdown, preset["_target_"].removeprefix("torchevdown."))
    defaults = {n: p.default for n, p in inspect.signature(method).parameters.items()}
    assert not [n for n, value in preset.items() if n in defaults and defaults[n] == value]
    assert defaults.keys() - presets.method_settings(name).keys() == {"sensor_size"}


def test_help_shows_the_real_signature():
    parameters = inspect.signature(LIFPool).parameters
    assert list(parameters)[:2] == ["sensor_size", "factor"]
    assert parameters["dt"].default == 100 and parameters["dt"].kind.name == "KEYWORD_ONLY"
    assert "dt: The time step" in LIFPool.__doc__


@pytest.mark.parametrize(
    ("down", "name", "value", "error", "message"),
    [
        (LIFPool(SIZE, 2), "synapse", "Conductance", ValueError, "synapse must be one of"),
        (methods.LIFPool(SIZE, 2), "dt", 0, ValueError, "in microseconds"),
        (LIFPool(SIZE, 2), "weight", torch.tensor(-1.0), ValueError, "weight must be"),
        (LIFPool(SIZE, 2), "wieght", 1, AttributeError, "it has mutual, weight"),
        (EventCount(SIZE, 2), "weight", 1, AttributeError, "it has threshold"),
        (EventCount(SIZE, 2), "factor", 4, AttributeError, "make a new EventCount"),
        (RateLimit(EventCount(SIZE, 2), 1e4), "threshold", 5, AttributeError, "`down`"),
        (RateLimit(EventCount(SIZE, 2), 1e4), "rate", 5, AttributeError, "rate"),
        (Chain(Funnel(SIZE, 2), LIFPool(None, 2)), "weight", 1, AttributeError, "`stages`"),
    ],
)
def test_an_assignment_that_cannot_work_is_refused(down, name, value, error, message):
    before = repr(down)
    with pytest.raises(error, match=message):
        setattr(down, name, value)
    assert repr(down) == before


def test_an_assignment_takes_effect():
    pool = LIFPool(SIZE, 2)
    pool.synapse, pool.neuron, pool.dt = "current", {"tau_m_ms": 10}, 500
    wanted = LIFPool(SIZE, 2, synapse="current", neuron={"tau_m_ms": 10}, dt=500)
    assert repr(pool) == repr(wanted) and len(wanted(EVENTS))
    np.testing.assert_array_equal(pool(EVENTS), wanted(EVENTS))


def test_a_subclass_with_its_own_constructor_sets_what_it_likes():
    class Halver(Funnel):
        def __init__(self, size):
            super().__init__(size, 2)
            self.weight = 3

    np.testing.assert_array_equal(Halver(SIZE)(EVENTS), Funnel(SIZE, 2)(EVENTS))


@pytest.mark.parametrize(("method", "name"), [(LIFPool, "synapse"), (AdaptivePool, "inhibition")])
def test_a_state_does_not_load_where_its_value_means_something_else(method, name):
    saved, other = io.BytesIO(), method(SIZE, 2, **{name: "current"})
    torch.save(dict(Chain(method(SIZE, 2)).state_dict()), saved)
    saved.seek(0)
    state, before = torch.load(saved, weights_only=True), repr(other)
    Chain(method(SIZE, 2)).load_state_dict(state)
    with pytest.raises(RuntimeError, match=f"build it with {name}="):
        Chain(other).load_state_dict(state)
    assert repr(other) == before


class Delayed(Method):
    """Keeps the events from a time on."""

    start: int = setting(default=50_000, tunable=Tunable(10**6, 1, is_whole=True))

    def open(self, grid):
        start = self.tuned
        return FiringStage(grid, lambda _, times: times >= start)


def test_a_registered_method_has_all_that_the_others_have(monkeypatch):
    monkeypatch.setattr(presets, "_registered", {})
    with pytest.raises(ValueError, match="register_method"):
        presets.build_downscaler({"_target_": "delayed", "factor": 2}, SIZE)
    torchevdown.register_method("delayed", Delayed)
    settings = presets.method_settings("delayed") | {"crop": [2, 2, 16, 8], "max_rate": 1e6}
    down = presets.build_downscaler(settings, SIZE).calibrate(EVENTS, keep=0.1)
    assert down.output_size == (4, 2, 2) and len(down(EVENTS)) == pytest.approx(600, rel=0.02)
    assert down.state_dict()["0.start"] == down.calibration.value
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(down))(EVENTS), down(EVENTS))


@pytest.mark.parametrize("target", ["os.system", "torchevdown.register_method", None])
def test_a_config_can_name_nothing_but_a_method(target):
    with pytest.raises(ValueError, match="_target_ must be"):
        presets.build_downscaler({"_target_": target}, SIZE)


def test_an_edit_to_an_inlined_piece_reaches_a_cached_kernel(tmp_path):
    package = Path(torchevdown.__file__).parent
    shutil.copytree(package, tmp_path / "torchevdown", ignore=shutil.ignore_patterns("__pycache__"))
    code = (
        "import numpy, torchevdown.methods as m, torchevdown._events as e; "
        "print(len(m.Funnel((4, 4), 2, merge=False)(numpy.zeros(3, e.TONIC_DTYPE))))"
    )

    def run():
        return subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)

    assert run().stdout.strip() == b"3"
    piece = next(tmp_path.rglob("columns.py"))
    piece.write_text(piece.read_text().replace("return x >= ", "return x <= "))
    assert b"Rejected" in run().stderr

import pytest

from tests.downscalers.test_settings import Delayed
from tests.study.samples import study_config
from tests.training.runs import quick_run
from torchevdown import presets, register_method
from torchevdown.study._app import open_study
from torchevdown.study._collect import collect
from torchevdown.training import load_checkpoint


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(presets, "_registered", {})
    register_method("delayed", Delayed)


def test_a_run_names_it_and_its_checkpoint_needs_it_registered(tmp_path):
    result = quick_run(tmp_path, "model=cnn", "downscaler=delayed", "downscaler.keep=0.5")
    assert repr(load_checkpoint(tmp_path).downscaler) == result["downscaler"]
    presets._registered.clear()
    with pytest.raises(ValueError, match="register_method"):
        load_checkpoint(tmp_path)


def test_a_study_names_it(tmp_path):
    settings = (
        "study=quick",
        "model=cnn",
        "methods=[{method:delayed,default:false}]",
        "budgets=[0.5]",
    )
    study = open_study(study_config(*settings, "reference_factor=4", f"folder={tmp_path}"))
    study.work()
    row = collect(study)[1]
    assert (row.method, row.status, row.test_samples) == ("delayed", "ok", 23)

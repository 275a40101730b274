import csv
import json
import re
import shutil

import pytest
import torch
from filelock import FileLock

from tests.study.samples import noise, study_config
from torchevdown import EventCount
from torchevdown.io import write
from torchevdown.study._app import open_study, run_study
from torchevdown.study._collect import collect
from torchevdown.study._report import _previews
from torchevdown.study._tasks import Task

SMALL = "study=quick", "measured_factors=[]", "weight_sweep.multiples=[]", "camera_scenes=1"
REACHABLE = "{method:funnel_random,default:false,budgets:[0.2]}"
UNREACHABLE = "{method:coarse_time,default:false,budgets:[0.0001]}"
LABEL = r"=<i>$\frac$"


@pytest.fixture(scope="module", autouse=True)
def _restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def labelled(folder, *overrides):
    return study_config(
        *SMALL, f"folder={folder}", f"methods=[{REACHABLE},{UNREACHABLE}]",
        "data.folds=2", "seeds=[0,1]", "data.options.training_samples=16",
        "data.options.test_samples=8", "data.steps=40", "model.pretrain_epochs=1",
        "trainer.max_epochs=1", "threads=1", *overrides,
    )  # fmt: skip


def unlabelled(recordings, folder, *overrides):
    config = study_config(*SMALL, f"folder='{folder}'", *overrides)
    config.recordings = str(recordings)
    config.methods = [{"method": "event_count", "label": LABEL, "budgets": [0.05]}]
    return config


def stamps(folder, pattern="**/outcome.json"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    run_study(labelled(folder))
    return folder


@pytest.fixture
def recordings(tmp_path):
    (folder := tmp_path / "<b>&").mkdir()
    for seed in range(2):
        write(folder / f"{seed}.npy", noise(4000, seed=seed), sensor_size=(16, 16))
    return folder


def test_accuracy_pools_the_folds_and_counts_a_sample_once_for_all_seeds(trained):
    results = json.loads((trained / "results.json").read_text())
    runs = [json.loads(path.read_text()) for path in trained.glob("runs/*/result.json")]
    runs = [run for run in runs if "RandomSample" in run["downscaler"]]
    hits = sum(a == b for r in runs for a, b in zip(r["labels"], r["predictions"], strict=True))
    row = results["rows"][1]
    assert (results["format_version"], len(runs), row["test_samples"]) == (1, 4, 24)
    assert row["accuracy"] == pytest.approx(hits / 48)
    assert row["events_kept"] == pytest.approx(0.2, rel=0.15)


def test_the_page_is_self_contained_and_shows_what_is_simulated_or_unreachable(trained):
    page = (trained / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="(.{14})', page)
    assert sources == ["data:image/png"] * len(list(trained.glob("figures/*.png")))
    assert 'id="accuracy"' in page and "nmnist network with 32 hidden neurons" in page
    assert "SimulatedGestures (simulated)" in page
    assert "unreachable: keep=0.0001 is out of range" in page


def test_resuming_redoes_only_what_is_missing(trained):
    study = open_study(labelled(trained))
    lost = study.runs(study.settings[1])[-1]
    outcome = lost.read()
    shutil.rmtree(lost.folder)
    assert collect(study)[1].status == "unfinished"
    before = stamps(trained)
    study.work()
    assert stamps(trained).items() > before.items()
    assert lost.read() == outcome


@pytest.mark.parametrize("change", ["model.learning_rate=0.01", "data.options.test_samples=9"])
def test_results_of_other_settings_or_data_are_not_reported(trained, change):
    with pytest.raises(ValueError, match="no results for these settings"):
        run_study(labelled(trained, change, "stage=report"))


def test_timing_can_be_redone_alone(trained):
    before = stamps(trained)
    open_study(labelled(trained)).time(again=True)
    changed = [path for path, stamp in stamps(trained).items() if stamp != before[path]]
    assert [path.parent.name for path in changed] == ["timing"] * 2


def test_a_worker_passes_over_a_task_that_another_holds(tmp_path):
    task = Task("a task", tmp_path, lambda folder: {"answer": 1})
    with FileLock(tmp_path / "lock"):
        task.finish(wait=False)
        assert task.read() is None
    task.finish(wait=False)
    assert task.read() == {"answer": 1}


def test_recordings_get_measures_without_accuracy_and_names_stay_text(recordings):
    config = unlabelled(recordings, folder := recordings / "study")
    run_study(config)
    page = (folder / "report.html").read_text()
    assert "&lt;b&gt;&amp;" in page
    assert not any(text in page for text in ("<b>", "<i>$", 'id="accuracy"'))
    with (folder / "results.csv").open() as file:
        _, default, _ = csv.DictReader(file)
    count = sum(len(EventCount((16, 16), 4)(noise(4000, seed=seed))) for seed in range(2))
    assert float(default["events_per_sample"]) == count / 2
    assert (default["method"], default["accuracy"], default["data"]) == (f"'{LABEL}", "", "<b>&")
    # Its own results.csv is no recording, and a changed recording is new data.
    assert collect(open_study(config))[1].status == "ok"
    write(recordings / "2.npy", noise(100), sensor_size=(16, 16))
    assert collect(open_study(config))[1].status == "unfinished"


def test_part_of_a_folder_is_called_a_subset(recordings, tmp_path):
    assert (
        open_study(unlabelled(recordings, tmp_path / "o", "samples=1")).source.title
        == "<b>& (subset)"
    )


def test_a_folder_without_recordings_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="not a folder with event files"):
        open_study(unlabelled(tmp_path / "missing", tmp_path / "out"))


def test_the_recordings_study_never_falls_back_on_simulated_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="set recordings="):
        open_study(study_config("study=recordings"))


def test_linked_folders_are_followed_and_a_file_counts_once(recordings, tmp_path):
    (root := tmp_path / "links").mkdir()
    for name in ("one", "two"):
        (root / name).symlink_to(recordings)
    (root / "README.txt").write_text("Two recordings of noise.\n")
    assert len(open_study(unlabelled(root, tmp_path / "out")).source.samples) == 2


def test_a_wrapped_method_at_a_target_size_is_measured(recordings, tmp_path):
    config = unlabelled(recordings, tmp_path / "out", "budgets=[]")
    config.methods = [{"method": "event_count", "set": {"target_size": [4, 4], "max_rate": 10000}}]
    (study := open_study(config)).work()
    assert (collect(study)[1].status, collect(study)[1].output_size) == ("ok", "4x4")


@pytest.mark.parametrize("name", ["results.csv", "report.html", "figures/accuracy.png"])
def test_a_study_replaces_no_file_that_it_did_not_write(recordings, tmp_path, name):
    (path := tmp_path / "mine" / name).parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="did not write"):
        run_study(unlabelled(recordings, tmp_path / "mine"))
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["+budget=0.1"], "did you mean budgets"),
        (["+downscaler=funnel"], "downscaler is not a setting"),
        (["+model._target_=mynet.CNN"], "needs model=cnn"),
        (["model=cnn", "model._target_=mynet.CNN"], "No module named 'mynet'"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(tmp_path, overrides, cause):
    with pytest.raises((ValueError, ImportError), match=cause):
        open_study(study_config(*SMALL, f"folder={tmp_path}", *overrides))


def test_the_previews_are_of_the_trained_settings(trained):
    untrained = "{method:funnel,accuracy:false}"
    (study := open_study(labelled(trained, f"methods=[{untrained},{REACHABLE}]"))).work()
    titles = [axes.get_title() for axes in _previews(study, collect(study)).axes[1:]]
    assert [title.splitlines()[0] for title in titles] == ["funnel_random, factor 4, 20%"]

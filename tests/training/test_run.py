import pickle
import shutil
import sys

import numpy as np
import pytest
import torch

from tests.recordings import DATA, gestures, needs_data
from tests.training.runs import QUICK, config_of, quick_run, result_in, save_gesture
from torchevdown import Events
from torchevdown.training import _app as app
from torchevdown.training import load_checkpoint
from torchevdown.training._classifier import first_steps
from torchevdown.training._module import TrainingModule
from torchevdown.training._run import run
from torchevdown.training._settings import plain
from torchevdown.training._splits import Splits
from torchevdown.training.simulated import SimulatedGestures

TEST_SET = SimulatedGestures(train=False, test_samples=23)
PAPERS_METHODS = [
    "none", "funnel", "event_count", "luminance_linear", "luminance_cubic", "luminance_constant",
    "luminance_linear_live", "luminance_cubic_live", "lif_separate", "lif_mutual",
]  # fmt: skip


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    quick_run(folder, "model.dropout=0.1", pictures=True)
    return folder


def same_weights(folder, other):
    states = (load_checkpoint(each / "model.ckpt").state_dict() for each in (folder, other))
    return all(map(torch.equal, *(state.values() for state in states), strict=True))


def test_training_learns(tmp_path):
    sizes = "data.options.training_samples=240", "data.options.test_samples=64", "data.steps=300"
    result = quick_run(tmp_path, *sizes, "model.hidden=96", "model.pretrain_epochs=3")
    assert result["test_accuracy"] > 0.4  # Chance is 0.125.


def test_a_run_leaves_its_files_and_says_that_its_data_is_simulated(finished):
    names = {"config.yaml", "model.ckpt", "curves.csv", "curves.png", "before-after.png"}
    assert names < {path.name for path in finished.iterdir()}
    result = result_in(finished)
    assert result["simulated"] and result["test_samples"] == 23
    assert result["training_samples"] + result["validation_samples"] == 64


def test_a_checkpoint_predicts_from_raw_events_as_the_run_did(finished):
    classifier, result = load_checkpoint(finished), result_in(finished)
    recordings = [TEST_SET[index][0] for index in range(23)]
    for events in recordings:
        events["t"] += 1_700_000_000_000_000
    assert [classifier.predict(events) for events in recordings] == result["predictions"]
    assert classifier.predict(Events.from_numpy(recordings[0])) == result["predictions"][0]
    late = recordings[1]
    small = classifier.downscaler(late[late["t"] - late["t"][0] < 150_000])
    assert classifier.predict_downscaled(small, late["t"][0]) == result["predictions"][1]
    clips = [e[e["t"] - e["t"][0] // 1000 * 1000 < 150_000] for e in recordings]
    kept = sum(len(classifier.downscaler(clip)) for clip in clips) / sum(map(len, clips))
    assert result["events_kept"] == pytest.approx(kept)


def test_the_seed_decides_the_result(finished, tmp_path):
    quick_run(tmp_path / "same", "model.dropout=0.1")
    quick_run(tmp_path / "other", "model.dropout=0.1", "seed=1")
    assert result_in(tmp_path / "same") == result_in(finished)
    assert same_weights(finished, tmp_path / "same")
    assert not same_weights(finished, tmp_path / "other")


@pytest.mark.parametrize("steps_before_stop", [6, 14], ids=["pretraining", "fine_tuning"])
def test_a_stopped_run_resumes_to_the_same_weights(
    finished, tmp_path, monkeypatch, steps_before_stop
):
    steps, training_step = [], TrainingModule.training_step

    def counted(self, batch):
        steps.append(None)
        if len(steps) == steps_before_stop:
            raise InterruptedError
        return training_step(self, batch)

    monkeypatch.setattr(TrainingModule, "training_step", counted)
    with pytest.raises(InterruptedError):
        quick_run(tmp_path, "model.dropout=0.1")
    quick_run(tmp_path, "model.dropout=0.1")
    assert len(steps) == 4 * 4 + 2  # Only the epoch that was cut short is repeated.
    assert same_weights(finished, tmp_path) and result_in(tmp_path) == result_in(finished)


def test_another_runs_folder_is_left_alone(finished):
    before = (finished / "model.ckpt").read_bytes()
    with pytest.raises(ValueError, match=r"holds a run with another downscaler\.factor;"):
        quick_run(finished, "model.dropout=0.1", "downscaler.factor=2")
    assert (finished / "model.ckpt").read_bytes() == before


@pytest.mark.parametrize("epochs", [0, 2])
def test_a_finished_run_reports_the_same_again(finished, tmp_path, epochs):
    folder = shutil.copytree(finished, tmp_path / "run")
    quick_run(folder, "model.dropout=0.1", f"trainer.max_epochs={epochs}")
    assert result_in(folder) == result_in(finished) and same_weights(folder, finished)


@pytest.mark.parametrize("name", ["config.yaml", "result.json", "model.ckpt", "curves.png"])
def test_a_run_replaces_no_file_that_it_did_not_write(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        quick_run(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_log_gets_a_line_for_each_epoch_and_no_bars(tmp_path, capsys):
    quick_run(tmp_path, "model=cnn", "trainer.enable_progress_bar=true")
    output = "".join(capsys.readouterr())
    assert "\r" not in output and len(output.splitlines()) == 3 and "Epoch 2 of 2" in output


def test_zero_epochs_only_evaluates(finished, tmp_path):
    result = quick_run(tmp_path, f"model.pretrained={finished}/model.ckpt", "trainer.max_epochs=0")
    assert result["predictions"] == result_in(finished)["predictions"]
    assert result["epochs"] == 0 and same_weights(finished, tmp_path)


def test_samples_left_with_no_events_train(tmp_path):
    result = quick_run(tmp_path, "downscaler=event_count", "downscaler.threshold=5")
    down = load_checkpoint(tmp_path / "model.ckpt").downscaler
    training = SimulatedGestures(training_samples=64)
    counts = [len(down(training[index][0])) for index in range(64)]
    assert min(counts) == 0 < max(counts) and result["epochs"] == 2
    clips = [first_steps(TEST_SET[index][0], (64, 64), 150) for index in range(23)]
    assert result["emptied_samples"] == sum(len(down(clip)) == 0 for clip in clips) > 0


def test_a_budget_is_met_and_stored(tmp_path):
    result = quick_run(tmp_path, "downscaler.keep=0.02", "data.num_workers=1")
    assert result["events_kept"] == pytest.approx(0.02, rel=0.25)
    assert repr(load_checkpoint(tmp_path / "model.ckpt").downscaler) == result["downscaler"]


def test_the_norse_back_end_trains_to_the_same_place(tmp_path):
    small = (
        "downscaler.dt=2000",
        "data.options.training_samples=24",
        f"model.pretrain_dir={tmp_path}",
    )
    compiled, norse = (
        quick_run(tmp_path / name, *small, f"downscaler.backend={name}")
        for name in ("compiled", "norse")
    )
    assert norse["events_kept"] == pytest.approx(compiled["events_kept"], rel=0.005)


def test_a_learned_downscaler_changes_holds_its_budget_and_runs_on_the_event_kernel(tmp_path):
    result = quick_run(tmp_path, "downscaler=lif_learned", "downscaler.keep=0.04")
    assert result["events_kept"] == pytest.approx(0.04, rel=0.25)
    down = load_checkpoint(tmp_path / "model.ckpt").downscaler
    assert all(
        part.abs().max() > 0.01 for part in (down.log_gains, down.log_inhibition, down.log_taus)
    )
    assert repr(down) == result["downscaler"]
    compiled = down(TEST_SET[0][0])
    down.backend = "norse"
    assert len(np.intersect1d(compiled, down(TEST_SET[0][0]))) >= 0.99 * len(compiled) > 0


class RunsCode:
    def __reduce__(self):
        return sys.exit, ("unpickled",)


def test_a_foreign_damaged_or_newer_checkpoint_is_refused(finished, tmp_path):
    whole, path = (finished / "model.ckpt").read_bytes(), tmp_path / "model.ckpt"
    for content in (pickle.dumps(RunsCode(), 2), whole[: len(whole) // 2], b"", b"text"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a whole torchevdown checkpoint"):
            load_checkpoint(path)
    torch.save({"torchevdown": {"format_version": 2}}, path)
    with pytest.raises(ValueError, match="upgrade torchevdown"):
        load_checkpoint(path)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["downscaler.facter=2"], "facter"),
        (["downscaler=lif"], "lif_mutual"),
        (["downscaler.factor=0.5"], "factor must be a whole number"),
        (["+downscaler.wieght=1"], "wieght"),
        (["downscaler=funnel", "+downscaler.keep=0.1"], "no threshold or weight"),
        (["model.pretrained=nowhere"], "model.pretrained=nowhere does not exist"),
        (["model.pretrained=."], "not a slayerPytorch weight folder"),
        (["+model.hiden=3"], "model.hiden is not a setting; did you mean model.hidden?"),
        (["+data.augment.flip=true"], "data.augment.flip is not a setting"),
        (["+epochs=3"], "epochs is not a setting"),
        (["+trainer.max_epoch=3"], "max_epoch"),
        (["+model._target_=mynet.CNN"], "needs model=cnn"),
        (["model=cnn", "model._target_=mynet.CNN"], "No module named 'mynet'"),
        (["model=cnn", "+model.hidden=3"], "model.hidden is not a setting"),
        (["model=cnn", "+model.options.depth=3"], "depth"),
        (["data.augment.shift=3"], "data.augment.shift must be"),
        (["data=nmnist", "data.root=nowhere"], "data.download=true"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, overrides, cause):
    monkeypatch.chdir(tmp_path)
    base = [] if "data=nmnist" in overrides else QUICK
    monkeypatch.setattr(sys, "argv", ["train.py", *base, *overrides])
    with pytest.raises(SystemExit) as stop:
        app.main()
    assert cause in stop.value.code and "\n" not in stop.value.code


@pytest.fixture(scope="module")
def small_sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for label, events in gestures().items():
        for split in ("Train", "Test"):
            save_gesture(root, split, 1, label, events)
    for digit in (DATA / "nmnist").glob("*/*"):
        (folder := root / digit.parent.name / digit.name).mkdir(parents=True)
        for path in sorted(digit.iterdir())[:2]:
            (folder / path.name).symlink_to(path)
    return root


PUBLISHED = {"nmnist": DATA / "slayer/nmnist", "dvs_gesture": DATA / "slayer/gesture"}


@needs_data
@pytest.mark.parametrize(("data", "count"), [("nmnist", 100), ("dvs_gesture", 7)])
def test_the_published_weights_get_every_sample_right(small_sets, tmp_path, data, count):
    root = DATA / "nmnist" if data == "nmnist" else small_sets
    settings = f"data={data}", f"data.root={root}", f"model.pretrained={PUBLISHED[data]}"
    result = run(config_of(*settings, "downscaler=none", "trainer.max_epochs=0"), tmp_path)
    assert (result["test_accuracy"], result["test_samples"], result["subset"]) == (1, count, True)


def published_cases():
    """A few by default; all sixty under `pytest -m exhaustive`."""
    for data in PUBLISHED:
        for index, method in enumerate(PAPERS_METHODS):
            for factor in (2, 4, 8):
                is_sampled = index % 4 == 1 and factor == (2, 4, 8)[index // 4]
                yield pytest.param(
                    data, method, factor, marks=[] if is_sampled else pytest.mark.exhaustive
                )


@needs_data
@pytest.mark.parametrize(("data", "method", "factor"), list(published_cases()))
def test_the_published_weights_fire_and_train_after_downscaling(
    small_sets, tmp_path, monkeypatch, data, method, factor
):
    gradients, before_step = [], TrainingModule.on_before_optimizer_step

    def record(self, optimizer):
        gradients.extend(weight.grad.abs().max() for weight in self.parameters())
        before_step(self, optimizer)

    monkeypatch.setattr(TrainingModule, "on_before_optimizer_step", record)
    # The gesture network's dropout hides a small gain, and a large rate overshoots on the digits.
    epochs, rate = (3, 0.01) if data == "nmnist" else (5, 0.03)
    config = config_of(
        f"data={data}", f"data.root={small_sets}", f"model.pretrained={PUBLISHED[data]}",
        f"downscaler={method}", f"downscaler.factor={factor}", "data.steps=300",
        "data.validation_share=0", "data.batch_size=20", "data.augment=null",
        f"trainer.max_epochs={epochs}",
        f"model.learning_rate={rate}", "trainer.enable_progress_bar=false",
    )  # fmt: skip
    run(config, tmp_path, pictures=False)
    losses = np.loadtxt(tmp_path / "curves.csv", delimiter=",", skiprows=1)[:, 2]
    assert min(gradients) > 1e-6 and losses[-1] < losses[0]
    examples = Splits(plain(config)["data"]).examples(4)
    assert load_checkpoint(tmp_path / "model.ckpt")(examples).sum() > 0


def test_slayer_s_weights_are_carried_to_a_crop(finished, tmp_path):
    settings = "model.dropout=0.1", f"model.pretrain_dir={finished}", "downscaler.crop=[8,8,48,40]"
    assert quick_run(tmp_path, *settings)["output_size"] == (12, 10, 2)

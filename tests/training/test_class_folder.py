import pytest

from tests.synthetic import random_events
from tests.training.runs import config_of, quick_run, result_in, save, save_classes
from torchevdown.training._settings import plain
from torchevdown.training._splits import Splits
from torchevdown.training.datasets import ClassFolder


def splits_of(root, *overrides):
    return Splits(plain(config_of("data=folder", f"data.root={root}", *overrides))["data"])


def tops(samples, root):
    return {sample.path.relative_to(root).parts[0] for sample in samples}


def test_classes_size_and_length_come_from_the_files_whatever_lies_around(tmp_path):
    save_classes(tmp_path / "data", 5, ".aedat4")
    save_classes(tmp_path / "elsewhere", 5, ".h5", seed=1)
    (tmp_path / "data/left/more").symlink_to(tmp_path / "elsewhere/left")
    (tmp_path / "data/left/again").symlink_to(tmp_path / "elsewhere/left")
    (tmp_path / "data/labels.csv").write_text("file,label\n0.aedat4,left\n")
    (tmp_path / "data/left/README.txt").write_text("Recorded on a Tuesday.\n")
    (tmp_path / "data/left/._0.aedat4").write_bytes(b"\0\5")
    splits = splits_of(tmp_path / "data")
    store = splits.store
    assert (store.classes, store.sensor_size, store.steps) == (["left", "right"], (24, 16), 80)
    assert sorted(sample.target for sample in splits.test) == [0, 0, 1]
    assert len(splits.training + splits.validation) == 12


@pytest.mark.parametrize(
    ("training", "validation", "test"),
    [("train", None, "test"), ("Train", "Val", "Test"), ("myTrainSet", None, "cars_val")],
)
def test_split_folders_are_kept_apart(tmp_path, training, validation, test):
    for name in filter(None, (training, validation, test)):
        save_classes(tmp_path / name, 10)
    splits = splits_of(tmp_path)
    found = [tops(part, tmp_path) for part in (splits.training, splits.validation, splits.test)]
    assert found == [{training}, {validation or training}, {test}]


def test_a_class_may_be_called_train_and_numbers_sort_as_numbers(tmp_path):
    for name in ("train", "10", "2"):
        save(tmp_path / name / "a.npy", random_events(50, (8, 8), 9000), (8, 8))
    assert ClassFolder(tmp_path).classes == ["2", "10", "train"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([], "no subfolders with event files"),
        (["a/1"], "the one class a"),
        (["train/a/1", "train/b/1", "test/c/1"], "no training samples of the class c"),
        (["train/a/1", "train/b/1", "test/1"], "in no class's folder"),
        (["train/a/1", "test/a/1", "old/a/1"], "but also old"),
        (["a/1", "b/large"], "keep each camera's files apart"),
    ],
)
def test_a_layout_that_cannot_be_trusted_is_refused(tmp_path, files, cause):
    for name in files:
        size = (16, 16) if "large" in name else (8, 8)
        save(tmp_path / f"{name}.h5", random_events(50, (8, 8), 9000), size)
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        ClassFolder(tmp_path)


def test_a_finished_run_follows_its_data_to_a_new_place_and_refuses_other_data(tmp_path):
    def run_on(root):
        return quick_run(tmp_path / "run", "data=folder", "model=cnn", f"data.root={root}")

    result = run_on(save_classes(tmp_path / "data"))
    assert run_on((tmp_path / "data").rename(tmp_path / "moved")) | {"data": "data"} == result
    before = result_in(tmp_path / "run")
    with pytest.raises(ValueError, match="another set of test samples, set of training samples"):
        run_on(save_classes(tmp_path / "other", seed=1))
    assert result_in(tmp_path / "run") == before


def test_a_run_inside_the_data_folder_is_no_class(tmp_path):
    settings = "data=folder", f"data.root={save_classes(tmp_path)}"
    result = quick_run(tmp_path / "outputs/run", *settings)
    assert result["epochs"] == 2 and ClassFolder(tmp_path).classes == ["left", "right"]

import shutil
import sys
from collections import Counter

import numpy as np
import pytest
import tonic

from tests.recordings import DATA, needs_data, write_five_byte_events
from tests.synthetic import random_events
from tests.training.runs import config_of, save, save_gesture
from torchevdown import Funnel
from torchevdown.io import read
from torchevdown.training import simulated
from torchevdown.training._run import run
from torchevdown.training._settings import plain
from torchevdown.training._splits import Splits
from torchevdown.training.datasets import NMNIST


class WouldDownload(Exception):
    pass


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(url, *_, **__):
        raise WouldDownload(url)

    monkeypatch.setattr(tonic.dataset, "download_and_extract_archive", refuse)


def splits_of(*overrides):
    return Splits(plain(config_of(*overrides))["data"])


def keys(samples):
    return {(getattr(sample.dataset, "train", None), sample.index) for sample in samples}


@pytest.fixture
def gesture_root(tmp_path):
    for user in range(1, 13):
        for label in (0, 3):
            events = random_events(50, (128, 128), 100_000, user)
            save_gesture(
                tmp_path / "DVSGesture", "Train" if user < 11 else "Test", user, label, events
            )
    return tmp_path


@pytest.mark.parametrize("below", ["", "DVSGesture"])
def test_gestures_are_found_in_either_place_and_validated_by_person(gesture_root, below):
    splits = splits_of("data=dvs_gesture", f"data.root={gesture_root / below}")
    training, validation, test = (
        {sample.person for sample in part}
        for part in (splits.training, splits.validation, splits.test)
    )
    assert test == {11, 12} and len(validation) == 1
    assert training == set(range(1, 11)) - validation
    assert splits.store.is_subset


def test_folds_test_each_person_once(gesture_root):
    tested = Counter()
    for fold in range(3):
        splits = splits_of(
            "data=dvs_gesture", f"data.root={gesture_root}", "data.folds=3", f"data.fold={fold}"
        )
        people = {sample.person for sample in splits.test}
        assert not people & {sample.person for sample in splits.training + splits.validation}
        tested.update(people)
    assert tested == Counter(range(1, 13))


@needs_data
def test_digits_are_validated_from_the_training_split_alone():
    splits = splits_of("data=nmnist", f"data.root={DATA / 'nmnist'}")
    assert len(keys(splits.training + splits.validation)) == 750 and len(splits.test) == 100
    assert not keys(splits.training + splits.validation) & keys(splits.test)
    assert 70 <= len(splits.validation) <= 80 and splits.store.is_subset
    assert {sample.target for sample in splits.validation} == set(range(10))


@pytest.mark.parametrize(
    "data",
    [
        ["data=nmnist"],
        ["data=dvs_gesture"],
        ["data=cifar10_dvs"],
        ["data=nmnist", "data.dataset=tonic.datasets.NCALTECH101", "data.sensor_size=[8,8]"],
    ],
)
def test_only_the_download_option_asks_for_the_network(tmp_path, data):
    with pytest.raises(
        FileNotFoundError, match=f"data.download=true, or put the files in {tmp_path}"
    ):
        _ = splits_of(*data, f"data.root={tmp_path}").test
    with pytest.raises(WouldDownload):
        _ = splits_of(*data, f"data.root={tmp_path}", "data.download=true").test


def test_our_classes_never_download_by_themselves(tmp_path):
    with pytest.raises(FileNotFoundError, match="open_dataset"):
        NMNIST(str(tmp_path))


def test_a_tonic_set_with_named_classes_and_no_split_or_size_needs_only_settings(tmp_path):
    root = tmp_path / "NCALTECH101"
    for name in ("ant", "bee"):
        folder = root / "Caltech101" / name
        folder.mkdir(parents=True)
        for index in range(10):
            events = random_events(3000, (20 + index, 16), 150_000, index)
            write_five_byte_events(folder / f"image_{index}.bin", events)
    settings = (
        "data=nmnist",
        "data.dataset=tests.training.test_data.FewCaltech",
        f"data.root={tmp_path}",
    )
    config = config_of(
        *settings,
        "data.sensor_size=[32,16]",
        "model.hidden=8",
        "model.pretrain_epochs=1",
        "trainer.max_epochs=1",
    )
    root.rename(tmp_path / "FewCaltech")
    result = run(config, tmp_path / "run", pictures=False)
    assert sorted(result["labels"]) == [0, 0, 1, 1]
    assert result["training_samples"] + result["validation_samples"] == 16
    with pytest.raises(ValueError, match=r"set data\.sensor_size"):
        splits_of(*settings)


class FewCaltech(tonic.datasets.NCALTECH101):
    def _check_exists(self):
        return True


def test_a_sample_outside_the_sensor_is_named(gesture_root):
    splits = splits_of("data=dvs_gesture", f"data.root={gesture_root}", "data.sensor_size=[64,64]")
    with pytest.raises(ValueError, match=r"user11_led.0\.npy: event \d+ has x"):
        splits.store.events(splits.test[0])


def test_the_fingerprint_follows_the_contents_and_not_the_place(gesture_root, tmp_path_factory):
    def fingerprint(root):
        splits = splits_of("data=dvs_gesture", f"data.root={root}", "data.validation_share=0")
        return splits.store.fingerprint(splits.training)

    copy = shutil.copytree(
        gesture_root, tmp_path_factory.mktemp("copy") / "data", copy_function=shutil.copy
    )
    assert fingerprint(copy) == fingerprint(gesture_root)
    save_gesture(copy / "DVSGesture", "Train", 4, 3, random_events(50, (128, 128), 9000))
    assert fingerprint(copy) != fingerprint(gesture_root)


@needs_data
def test_ncars_is_read_from_prophesee_s_layout():
    splits = splits_of("data=ncars", f"data.root={DATA / 'ncars'}")
    assert (len(splits.training + splits.validation), len(splits.test)) == (1000, 400)
    assert splits.store.title == "NCARS (subset)"
    for sample in splits.test[::50]:
        assert splits.store.classes[sample.target] == sample.path.parent.name
        assert len(splits.store.events(sample)) == len(read(sample.path).events)


def test_ncars_is_never_downloaded(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"get it from https://www\.prophesee\.ai"):
        _ = splits_of("data=ncars", f"data.root={tmp_path}", "data.download=true").test


def test_cifar_is_read_without_the_aedat_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "aedat", None)
    events = random_events(100, (128, 128), 9000)
    for index in range(10):
        save(tmp_path / ("cat", "dog")[index % 2] / f"{index}.aedat4", events, (128, 128))
    splits = splits_of("data=cifar10_dvs", f"data.root={tmp_path}")
    assert [splits.store.classes[sample.target] for sample in splits.test] == ["cat", "dog"]
    assert splits.store.events(splits.test[0])["x"].tolist() == events["x"].tolist()
    with pytest.raises(ImportError, match="data=cifar10_dvs"):
        splits_of("data=cifar10_dvs", "data.dataset=tonic.datasets.CIFAR10DVS")


def test_simulated_swipes_go_the_way_their_labels_say():
    dataset, drifts = simulated.SimulatedGestures(training_samples=48), np.zeros(8, complex)
    for events, label in dataset:
        drifts[label] += complex(*(np.corrcoef(events["t"], events[axis])[0, 1] for axis in "xy"))
    assert abs(np.angle(drifts[:4] / 1j ** np.arange(4))).max() < np.pi / 4
    assert not set(dataset.seeds) & set(simulated.SimulatedGestures(train=False).seeds)


def test_a_smaller_camera_films_the_same_scene():
    light, grid = simulated.scene(0, 1), Funnel((64, 64), 4).grid
    full, small = simulated.film(light, 1), simulated.film(light, 1, grid)
    assert small["x"].max() < 16 and 0 < len(small) < len(full) / 8
    assert np.median(small["y"]) == pytest.approx(np.median(full["y"]) / 4, abs=1.5)

"""Data sets in tonic's style, from a local folder. Only `open_dataset` can touch the network."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy.lib.recfunctions  # noqa: F401  tonic's DVSGesture uses it without importing it.
import tonic

from torchevdown.io import read
from torchevdown.training._class_folder import ClassFolder

__all__ = ["CIFAR10DVS", "NCARS", "NMNIST", "ClassFolder", "DVSGesture", "open_dataset"]

_Transform = Callable[..., Any] | None


class _LocalFiles(tonic.Dataset):
    """Takes any number of samples, without the archive that tonic insists on."""

    pattern: str
    layout: str

    def _check_exists(self) -> bool:
        return any(Path(self.location_on_system, self.folder_name).glob(self.pattern))

    def download(self) -> None:
        raise FileNotFoundError(
            f"no data in {self.location_on_system}; open_dataset also looks in the folder above, "
            "and can download"
        )


class _ReadByUs(_LocalFiles):
    def __getitem__(self, index: int) -> tuple[Any, Any]:
        events = read(self.data[index], sensor_size=self.sensor_size).events
        target = self.targets[index]
        if self.transform is not None:
            events = self.transform(events)
        if self.target_transform is not None:
            target = self.target_transform(target)
        return (events, target) if self.transforms is None else self.transforms(events, target)

    def __len__(self) -> int:
        return len(self.data)


class NMNIST(_LocalFiles, tonic.datasets.NMNIST):
    """tonic's `NMNIST`. It takes any number of samples, and never downloads.

    Args:
        save_to: The folder that holds `NMNIST`.
        train: Take the training split, and not the test split.
        first_saccade_only, stabilize, transform, target_transform, transforms: As in tonic.

    Raises:
        FileNotFoundError: If `save_to/NMNIST` holds no samples of the split.
    """

    pattern, layout = "[0-9]/*.bin", "<digit>/<n>.bin"


class DVSGesture(_LocalFiles, tonic.datasets.DVSGesture):
    """tonic's `DVSGesture`, in a fixed order. It takes any number of samples, and never downloads.

    Args:
        save_to: The folder that holds `DVSGesture/`.
        train: The training split, or else the test split.
        transform: Applied to the events.
        target_transform: Applied to the label.
        transforms: Applied to both.

    Raises:
        FileNotFoundError: If there are no samples of the split.
    """

    pattern, layout = "user*_*/*.npy", "userNN_<light>/<label>.npy"

    def __init__(
        self,
        save_to: str,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        transforms: _Transform = None,
    ) -> None:
        super().__init__(save_to, train, transform, target_transform, transforms)
        # tonic lists the files in the file system's order, which differs between machines.
        order = sorted(range(len(self.data)), key=self.data.__getitem__)
        for name in ("data", "targets", "users", "lighting"):
            setattr(self, name, [getattr(self, name)[index] for index in order])


class NCARS(_ReadByUs):
    """Prophesee's N-CARS: 100 ms crops of driving scenes, which show a car or the background.

    Prophesee gives it out on its own terms, so it cannot be downloaded from here.

    Args:
        save_to: The folder that holds `NCARS/n-cars_train` and `NCARS/n-cars_test`.
        train: The training split, or else the test split.
        transform: Applied to the events.
        target_transform: Applied to the label.
        transforms: Applied to both.

    Raises:
        FileNotFoundError: If there are no samples of the split.
    """

    pattern, layout = "*/*.dat", "cars|background/*.dat"
    homepage = "https://www.prophesee.ai/2018/03/13/dataset-n-cars/"
    sensor_size = (120, 100, 2)
    classes = ("background", "cars")

    def __init__(
        self,
        save_to: str,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        transforms: _Transform = None,
    ) -> None:
        super().__init__(save_to, transform, target_transform, transforms)
        self.train, self.folder_name = train, "n-cars_train" if train else "n-cars_test"
        if not self._check_exists():
            self.download()
        for target, name in enumerate(self.classes):
            folder = Path(self.location_on_system, self.folder_name, name)
            paths = sorted(map(str, folder.glob("[!.]*.dat")))
            if not paths:
                raise FileNotFoundError(f"{folder} holds no .dat files")
            self.data += paths
            self.targets += [target] * len(paths)


class CIFAR10DVS(_ReadByUs, tonic.datasets.CIFAR10DVS):
    """tonic's `CIFAR10DVS` in a fixed order, read by `torchevdown.io` and not the `aedat` package.

    Args:
        save_to: The folder that holds `CIFAR10DVS/<class>/*.aedat4`.
        transform: Applied to the events.
        target_transform: Applied to the label.
        transforms: Applied to both.

    Raises:
        FileNotFoundError: If there are no samples.
    """

    pattern, layout = "*/*.aedat4", "<class>/<n>.aedat4"

    def __init__(
        self,
        save_to: str,
        transform: _Transform = None,
        target_transform: _Transform = None,
        transforms: _Transform = None,
    ) -> None:
        tonic.Dataset.__init__(self, save_to, transform, target_transform, transforms)
        if not self._check_exists():
            self.download()
        if not self._check_exists():  # Just downloaded: an archive of archives.
            for name in self.data_filename:
                tonic.download_utils.extract_archive(str(Path(self.location_on_system, name)))
        for name, target in self.classes.items():
            paths = sorted(map(str, Path(self.location_on_system, name).glob("[!.]*.aedat4")))
            self.data += paths
            self.targets += [target] * len(paths)


def open_dataset(dataset_class: type, root: str, download: bool = False, **options: Any) -> Any:
    """Open a data set in `root/<ClassName>`, as tonic lays it out, or else in `root` itself.

    Args:
        dataset_class: One of tonic's classes, or of this module's.
        root: The folder.
        download: Whether to fetch missing files. Nothing else touches the network.
        **options: The further arguments of `dataset_class`, such as `train`.

    Returns:
        The data set.

    Raises:
        FileNotFoundError: If the files are missing, and are not to be downloaded or cannot be.
    """
    dataset: Any = object.__new__(dataset_class)

    def find_files() -> None:
        usual = dataset.location_on_system
        dataset.location_on_system = str(Path(root).expanduser())
        if dataset._check_exists():
            return
        dataset.location_on_system = usual
        homepage = getattr(dataset, "homepage", None)
        if homepage or not download:
            place = Path(usual, dataset.folder_name, getattr(dataset, "layout", ""))
            remedy = f"get it from {homepage}, and" if homepage else "pass data.download=true, or"
            raise FileNotFoundError(
                f"no {dataset_class.__name__} data in {root}: {remedy} put the files in {place} by "
                "hand, or point data.root at them"
            )
        tonics: Any = tonic.Dataset if isinstance(dataset, _LocalFiles) else dataset_class
        tonics.download(dataset)

    # tonic's constructors call `download` as soon as they miss their files.
    dataset.download = find_files
    dataset.__init__(root, **options)
    del dataset.download
    return dataset

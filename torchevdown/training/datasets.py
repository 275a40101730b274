"""tonic's data sets from a local folder. Only `open_dataset` can touch the network."""

import inspect
from pathlib import Path
from typing import Any

import numpy.lib.recfunctions  # noqa: F401  tonic's DVSGesture uses it without importing it.
import tonic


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


class NMNIST(_LocalFiles, tonic.datasets.NMNIST):
    pattern, layout = "[0-9]/*.bin", "<digit>/<n>.bin"


class DVSGesture(_LocalFiles, tonic.datasets.DVSGesture):
    pattern, layout = "user*_*/*.npy", "userNN_<light>/<label>.npy"

    def __init__(self, save_to: str, train: bool = True, **options: Any) -> None:
        super().__init__(save_to, train, **options)
        # tonic lists the files in the file system's order, which differs between machines.
        order = sorted(range(len(self.data)), key=self.data.__getitem__)
        for name in ("data", "targets", "users", "lighting"):
            setattr(self, name, [getattr(self, name)[index] for index in order])


def has_test_split(dataset_class: type) -> bool:
    return "train" in inspect.signature(dataset_class).parameters


def open_dataset(dataset_class: type, root: str, download: bool = False, **options: Any) -> Any:
    """The data set in `root/<ClassName>`, as tonic lays it out, or else in `root` itself."""
    dataset: Any = object.__new__(dataset_class)

    def find_files() -> None:
        usual = dataset.location_on_system
        dataset.location_on_system = str(Path(root).expanduser())
        if dataset._check_exists():
            return
        dataset.location_on_system = usual
        if not download:
            place = Path(usual, dataset.folder_name, getattr(dataset, "layout", ""))
            raise FileNotFoundError(
                f"no {dataset_class.__name__} data in {root}: pass data.download=true, or put the "
                f"files in {place} by hand, or point data.root at them"
            )
        tonics: Any = tonic.Dataset if isinstance(dataset, _LocalFiles) else dataset_class
        tonics.download(dataset)

    # tonic's constructors call `download` as soon as they miss their files.
    dataset.download = find_files
    dataset.__init__(root, **options)
    del dataset.download
    return dataset

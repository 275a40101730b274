import pytest

from torchevdown.io import find_files


def listed(folder):
    return [path.relative_to(folder).as_posix() for path in find_files(folder)]


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_files_are_sorted_and_litter_is_skipped(tmp_path):
    litter = ".DS_Store", "a/._1.dat", "__MACOSX/a/1.dat", ".git/1.dat"
    make(tmp_path, "b.raw", "a/2.dat", "a/1.dat", "a.txt", *litter)
    assert listed(tmp_path) == ["a/1.dat", "a/2.dat", "a.txt", "b.raw"]
    assert find_files(tmp_path) == sorted(find_files(tmp_path))


def test_each_route_to_a_folder_is_listed_and_cycles_end(tmp_path):
    make(tmp_path, "store/1.dat", "set/own.dat", "beside.dat")
    links = {"set/train": "store", "set/test": "store", "store/up": "set", "set/top": "."}
    for link, target in {**links, "set/gone.dat": "nothing", "set/self": "set/self"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert listed(tmp_path / "set") == ["gone.dat", "own.dat", "self", "test/1.dat", "train/1.dat"]


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        find_files(tmp_path / "absent")

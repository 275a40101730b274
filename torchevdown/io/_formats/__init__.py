"""One module a format, imported only when a file needs it."""

import stat
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from torchevdown.io._blocks import Decoder
from torchevdown.io._errors import EventFileError
from torchevdown.io._options import Options

# Each name that `format` takes, and its module.
_SUFFIX_FORMATS = {
    "aedat": "aedat",
    "aedat2": "aedat",
    "aedat4": "aedat4",
    "raw": "raw",
    "dat": "dat",
    "h5": "hdf5",
    "hdf5": "hdf5",
    "bag": "bags",
    "mcap": "bags",
    "db3": "bags",
    "mat": "matlab",
    "bin": "nmnist",
    "bs2": "nmnist",
    "npy": "npy",
    "npz": "npz",
    "csv": "text",
    "tsv": "text",
    "txt": "text",
}
_FORMATS = {"evt2": "raw", "evt21": "raw", "evt3": "raw", **_SUFFIX_FORMATS}
_OTHER_NAMES = {"evt20": "evt2", "evt30": "evt3", "nmnist": "bin", "text": "txt", "matlab": "mat"}
# How a file starts outranks its suffix: jAER once wrote .dat, and people rename files.
_SIGNATURES = {
    b"#!AER-DAT4": "aedat4",
    b"#!AER-DAT": "aedat",
    b"#ROSBAG": "bag",
    b"\x89HDF\r\n": "hdf5",
    b"\x93NUMPY": "npy",
}

READABLE_SUFFIXES = frozenset(f".{name}" for name in _SUFFIX_FORMATS)


def open_decoder(path: Path, options: Options) -> Decoder:
    """Read a file's header. Its module gets `options.format` as one of the names above, or None."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        if not (path / "metadata.yaml").is_file():
            raise EventFileError("is not a plain file, nor the folder of a ROS 2 bag")
        name = "db3"
    elif options.format is not None:
        name = _format_name(options.format)
        options = replace(options, format=name)
    else:
        name = _format_of(path)
    if not status.st_size and stat.S_ISREG(status.st_mode):
        raise EventFileError("is empty")
    return import_module(f"{__name__}.{_FORMATS[name]}").open_decoder(path, options)


def _format_name(given: str) -> str:
    name = "".join(filter(str.isalnum, str(given).lower()))
    if (name := _OTHER_NAMES.get(name, name)) not in _FORMATS:
        raise EventFileError(
            f"the format {given!r} is none of {', '.join(_FORMATS)}", format="evt2"
        )
    return name


def _format_of(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        start = file.read(16)
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature):
            return name
    if (name := path.suffix.lower()[1:]) in _SUFFIX_FORMATS:
        return name
    from torchevdown.io._formats.raw import likely_encoding

    raise EventFileError(
        f"the suffix {path.suffix!r} is not one that can be read: .{', .'.join(_SUFFIX_FORMATS)}",
        **likely_encoding(path),
    )

"""The files beside a recording that are in its pixels: boxes and rectify maps."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar
from xml.etree import ElementTree

import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._errors import EventFileError, naming, translating

if TYPE_CHECKING:
    import h5py

    from torchevdown.methods import Method

# Boxes from text, each with its place in the file.
_TEXT_BOX = np.dtype([*((name, "f8") for name in "xywh"), ("row", "i8")])
_HEAD_BYTES = 4096
_LARGEST_MAP_FILE = 1 << 28
_DAMAGE = (ValueError, EOFError, LookupError, ElementTree.ParseError)


class Labels(ABC):
    """A file of labels, read whole.

    Attributes:
        size: That of the sensor, if the file states it.
    """

    kind: ClassVar[str]
    size: Size | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        with naming(path), translating(f"is not a sound {self.kind}", *_DAMAGE):
            self._read()

    @staticmethod
    @abstractmethod
    def matches(path: Path, head: bytes) -> bool:
        """Whether a file that starts with ``head`` is of this kind."""

    @abstractmethod
    def _read(self) -> None: ...

    @abstractmethod
    def write_mapped(self, path: Path, down: Method) -> None:
        """Write the same file for the output of ``down``."""

    def boxes(self, size: Sequence[int]) -> np.ndarray:
        """Records with x, y, w and h in pixels of a sensor of this size."""
        raise ValueError(f"{self.path} is a {self.kind}, and holds no boxes")


class _BoxArray(Labels):
    """Prophesee's ``_bbox.npy`` and DSEC's ``tracks.npy``."""

    kind = "box file"

    @staticmethod
    def matches(path: Path, head: bytes) -> bool:
        header = head[10:].partition(b"\n")[0]
        return all(b"('%b', '" % name in header for name in (b"x", b"y", b"w", b"h"))

    def _read(self) -> None:
        self._boxes = np.load(self.path, allow_pickle=False)

    def boxes(self, size: Sequence[int]) -> np.ndarray:
        return self._boxes

    def write_mapped(self, path: Path, down: Method) -> None:
        mapped = down.map_boxes(self._boxes)
        # Field by field, so that padding is zero and the same boxes give the same bytes.
        boxes = np.zeros(mapped.shape, self._boxes.dtype)
        for name in boxes.dtype.names or ():
            boxes[name] = mapped[name]
        _save(path, boxes)


class YoloBoxes(Labels):
    """A class, a centre and a size on each line, as shares of the sensor."""

    kind = "box file"

    @staticmethod
    def matches(path: Path, head: bytes) -> bool:
        lines = head.decode("utf-8-sig", "replace").splitlines()
        whole_lines = lines[:-1] if len(head) == _HEAD_BYTES else lines
        table = np.array([row for line in whole_lines if (row := line.split())], float)
        if table.shape[1:] != (5,):
            return False
        classes, centres, sides = table[:, 0], table[:, 1:3], table[:, 3:]
        # A box may reach a little past the frame.
        are_shares = (abs(centres - 0.5) < 1).all() and ((sides >= 0) & (sides < 2)).all()
        return bool(are_shares and (sides % 1).any() and (classes == classes.round()).all())

    def _read(self) -> None:
        rows = [
            row for line in self.path.read_text("utf-8-sig").splitlines() if (row := line.split())
        ]
        self._classes = [row[0] for row in rows]
        self._shares = np.array([row[1:] for row in rows], float).reshape(len(rows), 4)

    def boxes(self, size: Sequence[int]) -> np.ndarray:
        centres, sides = np.hsplit(self._shares * (*size[:2], *size[:2]), 2)
        return _text_boxes(centres - sides / 2, sides)

    def write_mapped(self, path: Path, down: Method) -> None:
        grid = down.grid
        lines = []
        for x, y, w, h, row in down.map_boxes(self.boxes(grid.sensor_size)).tolist():
            shares = np.divide((x + w / 2, y + h / 2, w, h), (grid.width, grid.height) * 2)
            lines.append(" ".join([self._classes[row], *(f"{share:.6f}" for share in shares)]))
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


class _VocBoxes(Labels):
    """Pascal VOC. An object's own box comes with those of its parts."""

    kind = "box file"
    _EDGES = "xmin", "ymin", "xmax", "ymax"

    @staticmethod
    def matches(path: Path, head: bytes) -> bool:
        return re.search(rb"<annotation[\s>].*<(size|bndbox)>", head, re.DOTALL) is not None

    def _read(self) -> None:
        self._root = ElementTree.parse(self.path).getroot()
        self._owners = self._root.findall(".//bndbox/..")
        edges = [
            [owner.findtext(f"bndbox/{edge}", "") for edge in self._EDGES] for owner in self._owners
        ]
        self._edges = np.array(edges, float).reshape(len(edges), 4)
        width, height = (
            int(self._root.findtext(f"size/{side}") or 0) for side in ("width", "height")
        )
        self.size = (width, height) if width and height else None

    def boxes(self, size: Sequence[int]) -> np.ndarray:
        return _text_boxes(self._edges[:, :2], self._edges[:, 2:] - self._edges[:, :2])

    def write_mapped(self, path: Path, down: Method) -> None:
        grid = down.grid
        mapped = {row: box for *box, row in down.map_boxes(self.boxes(grid.sensor_size)).tolist()}
        are_whole = (self._edges % 1 == 0).all()
        parents = {child: parent for parent in self._root.iter() for child in parent}
        for row, owner in enumerate(self._owners):
            if row not in mapped:
                parents[owner].remove(owner)
                continue
            x, y, w, h = mapped[row]
            edges = np.round((x, y, x + w, y + h), 6)
            if are_whole:  # Outwards, so that the box keeps all its events.
                edges = np.append(np.floor(edges[:2]), np.ceil(edges[2:]))
            _set_texts(owner, "bndbox", dict(zip(self._EDGES, edges, strict=True)))
        _set_texts(self._root, "size", {"width": grid.width, "height": grid.height})
        ElementTree.ElementTree(self._root).write(path, "utf-8")


class _MapArray(Labels):
    """A rectify map as a ``.npy``."""

    kind = "rectify map"

    @staticmethod
    def matches(path: Path, head: bytes) -> bool:
        if not re.search(rb"'descr': '.f\d'.*'shape': \(\d+, \d+, 2\)", head):
            return False
        return _is_rectify_map(np.load(path, mmap_mode="r"), path.name)

    def _read(self) -> None:
        self._table = np.load(self.path, allow_pickle=False)
        self.size = self._table.shape[1], self._table.shape[0]

    def write_mapped(self, path: Path, down: Method) -> None:
        _save(path, down.map_rectify(self._table).astype(self._table.dtype))


class _MapFile(Labels):
    """DSEC's ``rectify_map.h5``: an HDF5 file that holds nothing but rectify maps."""

    kind = "rectify map"

    @staticmethod
    def matches(path: Path, head: bytes) -> bool:
        if path.stat().st_size > _LARGEST_MAP_FILE:
            return False
        with _datasets(path) as datasets:
            return bool(datasets) and all(_is_rectify_map(each, each.name) for each in datasets)

    def _read(self) -> None:
        with _datasets(self.path) as datasets:
            self.size = datasets[0].shape[1], datasets[0].shape[0]

    def write_mapped(self, path: Path, down: Method) -> None:
        from torchevdown.io._sinks.hdf5 import write_arrays

        with _datasets(self.path) as datasets:
            write_arrays(path, [(each, down.map_rectify(each[()])) for each in datasets])


_KINDS: dict[str, tuple[type[Labels], ...]] = {
    ".npy": (_BoxArray, _MapArray),
    ".h5": (_MapFile,),
    ".hdf5": (_MapFile,),
    ".txt": (YoloBoxes,),
    ".xml": (_VocBoxes,),
}


def recognise(path: Path) -> type[Labels] | None:
    """The kind of labels that a file holds. A damaged file is left for the reader to describe."""
    if kinds := _KINDS.get(path.suffix.lower()):
        try:
            with path.open("rb", buffering=0) as file:
                head = file.read(_HEAD_BYTES)
            return next((kind for kind in kinds if kind.matches(path, head)), None)
        except (OSError, RuntimeError, *_DAMAGE):
            pass
    return None


def read_boxes(path: Path, size: Sequence[int]) -> np.ndarray:
    with naming(path):
        path.stat()
        if (kind := recognise(path)) is None:
            raise EventFileError(
                "is not a box file: a .npy with fields x, y, w and h, Pascal VOC or YOLO"
            )
    return kind(path).boxes(size)


def _is_rectify_map(table: np.ndarray | h5py.Dataset, name: str) -> bool:
    """Optical flow has the same shape, but its values do not follow the pixels' places."""
    shape = table.shape or ()
    if not (len(shape) == 3 and shape[2] == 2 and min(shape) > 1 and table.dtype.kind == "f"):
        return False
    if "rectify" in name.lower():
        return True
    row, column = table[shape[0] // 2, :, 0], table[:, shape[1] // 2, 1]
    with np.errstate(invalid="ignore"):
        return all(((step > 0.2) & (step < 5)).mean() > 0.8 for step in map(np.diff, (row, column)))


@contextmanager
def _datasets(path: Path) -> Iterator[list[h5py.Dataset]]:
    import h5py
    import hdf5plugin  # noqa: F401  # registers Blosc, which DSEC uses

    with h5py.File(path, "r") as file:
        nodes: list[h5py.HLObject] = []
        file.visititems(lambda _, node: nodes.append(node))
        yield [node for node in nodes if isinstance(node, h5py.Dataset)]


def _text_boxes(corners: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.rec.fromarrays([*corners.T, *sides.T, np.arange(len(sides))], _TEXT_BOX).view(
        np.ndarray
    )


def _set_texts(owner: ElementTree.Element, group: str, values: dict[str, float]) -> None:
    for name, value in values.items():
        for element in owner.iterfind(f"{group}/{name}"):
            element.text = f"{value:.10g}"


def _save(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as file:  # Given a name, NumPy would add a suffix to it.
        np.save(file, array, allow_pickle=False)

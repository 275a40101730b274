"""AEDAT 2.0 (jAER) and 3.1 (cAER).

eventcv lacks 3.1 and the DVS128. On a DAVIS it mirrors jAER's picture, and takes a first event
in rows 140 to 143 for a header line.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, Block, Size, Source, make_block
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.binary import Header, Records, read_header
from torchevdown.io._options import TableOptions

_CHIP_SIZES = {
    "dvs128": (128, 128),
    "tmpdiff128": (128, 128),
    "davis128": (128, 128),
    "davis208": (208, 192),
    "davis240": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
}
_JAER_RECORD = np.dtype([("address", ">u4"), ("t", ">u4")])
_DAVIS_NOT_A_PIXEL_EVENT = 1 << 31 | 1 << 10  # a frame or IMU sample; an external input
_CAER_RECORD = np.dtype([("address", "<u4"), ("t", "<i4")])
_CAER_PACKET = struct.Struct("<hhiiiiii")
_CAER_POLARITY_TYPE = 1


def open_source(path: Path, options: TableOptions) -> Source:
    header = read_header(path, b"#")
    version = re.fullmatch(r"!AER-DAT(\S+)", header.lines[0]) if header.lines else None
    if version is None:
        raise EventFileError(
            "has no #!AER-DAT line: it is AEDAT 1.0, which is not read, or corrupt"
        )
    if version[1] == "2.0":
        return _open_jaer(path, header)
    if version[1] == "3.1":
        return _open_caer(path, header)
    if version[1] == "4.0":
        raise EventFileError("is AEDAT 4: give it the suffix .aedat4")
    raise EventFileError(f"is AEDAT {version[1]}; only 2.0, 3.1 and 4 are read")


def _find_chip(description: str | None) -> str | None:
    return next((chip for chip in _CHIP_SIZES if chip in (description or "")), None)


def _open_jaer(path: Path, header: Header) -> Source:
    description = header.value("aechip") or header.value("hardwareinterface")
    chip = _find_chip(description)
    if chip is None:
        raise EventFileError(
            f"its header names {f'the chip {description}' if description else 'no chip'}; "
            "AEDAT 2.0 is read for the DVS128 and the DAVIS family"
        )
    records = Records(path, header.length, _JAER_RECORD)
    width, height = _CHIP_SIZES[chip]

    def blocks() -> Iterator[Block]:
        for run, progress in records:
            address = run["address"].astype(np.int64)
            if chip.startswith("davis"):
                keep = address & _DAVIS_NOT_A_PIXEL_EVENT == 0
                address = address[keep]
                x, y, p = address >> 12 & 0x3FF, address >> 22, address >> 11 & 1
            else:
                keep = address & 0x8000 == 0  # not an external input
                address = address[keep]
                x, y, p = address >> 1 & 0x7F, address >> 8, ~address & 1
            if (x >= width).any() or (y >= height).any():
                raise EventFileError(f"is corrupt: an address lies outside the {chip.upper()}")
            # jAER counts columns from the right and rows from the bottom.
            yield make_block(width - 1 - x, height - 1 - y, run["t"][keep], p, progress)

    return Source("AEDAT 2.0", (width, height), blocks)


def _open_caer(path: Path, header: Header) -> Source:
    if header.lines[-1] != "!END-HEADER":
        raise EventFileError("is truncated or corrupt: its header has no #!END-HEADER line")
    if (encoding := header.value("format")) not in ("raw", None):
        raise EventFileError(f"is AEDAT 3.1 in the format {encoding}; only RAW is read")
    chips = (_find_chip(line.lower()) for line in header.lines if re.match(r"-?Source ", line))
    size: Size | None = next((_CHIP_SIZES[chip] for chip in chips if chip), None)

    def blocks() -> Iterator[Block]:
        addresses: list[np.ndarray] = []
        times: list[np.ndarray] = []
        count = 0
        for run, overflows, progress in _polarity_packets(path, header.length):
            addresses.append(run["address"])
            times.append(run["t"].astype(np.int64) + (overflows << 31))
            count += len(run)
            if count >= BLOCK_EVENTS:
                yield _caer_block(addresses, times, progress)
                addresses, times, count = [], [], 0
        if count:
            yield _caer_block(addresses, times, 1.0)

    return Source("AEDAT 3.1", size, blocks)


def _caer_block(addresses: list[np.ndarray], times: list[np.ndarray], progress: float) -> Block:
    address, t = np.concatenate(addresses), np.concatenate(times)
    valid = address & 1 == 1
    address = address[valid]
    return make_block(address >> 17, address >> 2 & 0x7FFF, t[valid], address >> 1 & 1, progress)


def _polarity_packets(path: Path, position: int) -> Iterator[tuple[np.ndarray, int, float]]:
    """Each packet's records, its count of clock overflows, and the fraction of the file read."""
    end = path.stat().st_size
    cameras = set()
    with path.open("rb") as file:
        while position < end:
            if position + _CAER_PACKET.size > end:
                raise EventFileError("is truncated: it ends inside a packet's header")
            file.seek(position)
            kind, camera, record_bytes, _, overflows, capacity, count, valid = _CAER_PACKET.unpack(
                file.read(_CAER_PACKET.size)
            )
            is_polarity = kind == _CAER_POLARITY_TYPE
            size_is_right = record_bytes == 8 if is_polarity else record_bytes > 0
            if not (size_is_right and 0 <= valid <= count <= capacity and overflows >= 0):
                raise EventFileError(f"is corrupt: there is no packet at byte {position}")
            position += _CAER_PACKET.size + capacity * record_bytes
            if position > end:
                raise EventFileError("is truncated: it ends inside a packet")
            if is_polarity:
                cameras.add(camera)
                if len(cameras) > 1:
                    raise EventFileError("holds the events of several cameras, which is not read")
                run = np.frombuffer(file.read(count * record_bytes), _CAER_RECORD)
                yield run, overflows, position / end

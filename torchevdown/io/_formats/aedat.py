"""AEDAT 2.0 (jAER) and 3.1 (cAER)."""

import re
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, Block, Decoder, Findings, Size, make_block
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.binary import Header, Records, find_ends, read_header
from torchevdown.io._options import Options, choose_recording
from torchevdown.io._sensor import allowance


class _Address(NamedTuple):
    """Where x, y and the polarity lie in an AEDAT 2.0 address."""

    x_shift: int
    x_mask: int
    y_shift: int
    polarity_bit: int
    on_value: int
    trigger_bit: int
    sizes: tuple[Size, ...]


_DVS128 = _Address(1, 0x7F, 8, 1, 0, 1 << 15, ((128, 128),))
_DAVIS = _Address(12, 0x3FF, 22, 1 << 11, 1 << 11, 1 << 10, ((240, 180), (346, 260), (640, 480)))
_V2E_VGA = _Address(1, 0x3FF, 11, 1, 1, 0, ((640, 480),))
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
_CAER_RECORD = np.dtype([("address", "<u4"), ("t", "<i4")])
_CAER_PACKET = struct.Struct("<hhiiiiii")
_CAER_POLARITY_TYPE = 1
_CAER_NOUNS = {0: "special event", 2: "frame", 3: "IMU sample", 4: "IMU sample"}


def open_decoder(path: Path, options: Options) -> Decoder:
    header = read_header(path, b"#")
    version = re.fullmatch(r"!AER-DAT(\S+)", header.lines[0]) if header.lines else None
    if version is None:
        raise EventFileError(
            "has no #!AER-DAT line: it is AEDAT 1.0, which is not read, or corrupt"
        )
    if version[1] == "2.0":
        return _open_jaer(path, header, options)
    if version[1] == "3.1":
        return _open_caer(path, header, options)
    if version[1] == "4.0":
        raise EventFileError("is AEDAT 4", format="aedat4")
    raise EventFileError(f"is AEDAT {version[1]}; only 2.0, 3.1 and 4 are read")


def _find_chip(description: str) -> str | None:
    return next((chip for chip in _CHIP_SIZES if chip in description.lower()), None)


def _open_jaer(path: Path, header: Header, options: Options) -> Decoder:
    records = Records(path, header.length, _JAER_RECORD)
    description = header.fields.get("aechip") or header.fields.get("hardwareinterface")
    if not description:
        layout = _layout_of(records)
        width, height = _checked_size(records, layout, options.sensor_size)
    elif chip := _find_chip(description):
        layout = _DAVIS if chip.startswith("davis") else _DVS128
        width, height = _CHIP_SIZES[chip]
    else:
        raise EventFileError(
            f"its header names the chip {description}; "
            "AEDAT 2.0 is read for the DVS128 and the DAVIS family"
        )

    def blocks(findings: Findings) -> Iterator[Block]:
        for x, y, t, p, progress in _jaer_events(records, layout, findings):
            # jAER counts columns from the right and rows from the bottom.
            yield make_block(width - 1 - x, height - 1 - y, t, p, progress)

    return Decoder("AEDAT 2.0", (width, height) if description else None, blocks)


def _jaer_events(
    records: Records, layout: _Address, findings: Findings
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]]:
    others = layout.trigger_bit | (1 << 31 if layout is _DAVIS else 0)
    for run, progress in records.runs(findings):
        address, t = run["address"].astype(np.int64), run["t"].astype(np.int64)
        if (is_other := address & others != 0).any():
            _count_others(address[is_other], layout, findings)
            address, t = address[~is_other], t[~is_other]
        if len(t):
            x, y = address >> layout.x_shift & layout.x_mask, address >> layout.y_shift
            yield x, y, t, address & layout.polarity_bit == layout.on_value, progress


def _count_others(address: np.ndarray, layout: _Address, findings: Findings) -> None:
    """On a DAVIS, bit 31 marks a sample, and bits 10 and 11 tell a frame's from the IMU's."""
    samples = address[address >> 31 == 1] if layout is _DAVIS else address[:0]
    kinds = samples >> 10 & 3
    findings.extras["trigger"] += len(address) - len(samples)
    findings.extras["frame pixel"] += int((kinds == 1).sum())
    findings.extras["IMU sample"] += int((samples[kinds == 3] >> 28 & 7 == 0).sum())


def _layout_of(records: Records) -> _Address:
    """Tell the layouts apart by which bits their addresses use."""
    for run, _ in records.runs(Findings()):
        address = run["address"][run["address"] >> 31 == 0]
        if (address & 0x3FF == 0).sum() >= 0.9 * len(address):
            return _DAVIS
        for layout, bits in ((_DVS128, 15), (_V2E_VGA, 20)):
            if (address >> bits == 0).mean() >= 0.99:
                return layout
        raise EventFileError("names no chip, and its addresses are not a DVS128's or a DAVIS's")
    return _DAVIS


def _checked_size(records: Records, layout: _Address, given: Size | None) -> Size:
    """Pixels past a wrong size would be mirrored to negative ones, which suggest no remedy."""

    def holds_events(size: Size, most_runs: int | None) -> bool:
        strays = total = 0
        for x, y, *_ in islice(_jaer_events(records, layout, Findings()), most_runs):
            strays, total = strays + int(((x >= size[0]) | (y >= size[1])).sum()), total + len(x)
        return strays <= allowance(total)

    if given and (holds_events(given, 1) or holds_events(given, None)):
        return given
    cause = "names no chip, so it needs the sensor's size, from whose far corner it counts pixels"
    for size in layout.sizes:
        if holds_events(size, None):
            raise EventFileError(cause, sensor_size=size)
    raise EventFileError(
        f"{cause}: its events fit no known chip, so give sensor_size if it is another"
    )


def _open_caer(path: Path, header: Header, options: Options) -> Decoder:
    if header.lines[-1] != "!END-HEADER":
        raise EventFileError("is truncated or corrupt: its header has no #!END-HEADER line")
    if (encoding := header.fields.get("format")) not in ("raw", None):
        raise EventFileError(f"is AEDAT 3.1 in the format {encoding}; only RAW is read")
    sources = re.findall(r"^(-?)Source (\d{1,5}): *(.*)", "\n".join(header.lines), re.MULTILINE)
    chips = [chip for _, _, description in sources if (chip := _find_chip(description))]
    # A line with a minus tells where the events came from before this file.
    cameras = {f"{number}/{name}": int(number) for minus, number, name in sources if not minus}
    camera = None
    if len(cameras) > 1:
        name = choose_recording(list(cameras), options.group)
        camera, chips = cameras[name], [chip for chip in [_find_chip(name)] if chip]

    def blocks(findings: Findings) -> Iterator[Block]:
        addresses: list[np.ndarray] = []
        times: list[np.ndarray] = []
        count = 0
        for run, overflows, progress in _polarity_packets(path, header.length, camera, findings):
            run = run[run["address"] & 1 == 1]  # the valid ones
            addresses.append(run["address"])
            times.append(run["t"].astype(np.int64) + (overflows << 31))
            if (count := count + len(run)) >= BLOCK_EVENTS:
                yield _caer_block(addresses, times, progress)
                addresses, times, count = [], [], 0
        if count:
            yield _caer_block(addresses, times, 1.0)

    return Decoder("AEDAT 3.1", _CHIP_SIZES[chips[0]] if chips else None, blocks)


def _caer_block(addresses: list[np.ndarray], times: list[np.ndarray], progress: float) -> Block:
    address, t = np.concatenate(addresses), np.concatenate(times)
    return make_block(address >> 17, address >> 2 & 0x7FFF, t, address >> 1 & 1, progress)


def _polarity_packets(
    path: Path, position: int, wanted: int | None, findings: Findings
) -> Iterator[tuple[np.ndarray, int, float]]:
    """Each packet's records, its count of clock overflows, and the fraction of the file read."""
    seen = set()
    with path.open("rb") as file:
        data_end, written, end = find_ends(file, position)
        while position + _CAER_PACKET.size <= data_end:
            file.seek(position)
            kind, camera, record_bytes, _, overflows, capacity, count, valid = _CAER_PACKET.unpack(
                file.read(_CAER_PACKET.size)
            )
            is_polarity = kind == _CAER_POLARITY_TYPE
            size_is_right = record_bytes == 8 if is_polarity else record_bytes > 0
            if not (size_is_right and 0 <= valid <= count <= capacity and 0 <= overflows < 1 << 21):
                raise EventFileError(f"is corrupt: there is no packet at byte {position:,}")
            start = position + _CAER_PACKET.size
            position = start + capacity * record_bytes
            if is_polarity and wanted in (None, camera):
                seen.add(camera)
                if len(seen) > 1:
                    raise EventFileError("holds several cameras, which its header does not name")
                # Each record says whether it is valid, which outranks the packet's counts.
                length = (min(position, written) - start) // 8 * 8
                for first in range(0, length, 8 * BLOCK_EVENTS):
                    run = np.frombuffer(
                        file.read(min(length - first, 8 * BLOCK_EVENTS)), _CAER_RECORD
                    )
                    yield run, overflows, min(position / end, 1.0)
            elif position <= end:
                findings.extras[_CAER_NOUNS.get(kind, "other event")] += valid
    if position != end:
        findings.cut = "it ends inside a packet"

"""Prophesee RAW, in EVT2, EVT2.1 and EVT3."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Block, Decoder, Findings, join
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats import prophesee
from torchevdown.io._formats.binary import Header, Records, read_header
from torchevdown.io._formats.compiled import decoded_blocks
from torchevdown.io._options import MAX_DISORDER, Options

NAMES = {"evt2": "EVT2", "evt21": "EVT2.1", "evt3": "EVT3"}
WORDS: dict[str, np.dtype] = {
    "evt2": np.dtype("<u4"),
    "evt21": np.dtype("<u8"),
    "evt3": np.dtype("<u2"),
}
_SAMPLE_BYTES = 1 << 16


def open_decoder(path: Path, options: Options) -> Decoder:
    header = read_header(path, b"%")
    encoding = options.format if options.format in WORDS else _stated_encoding(header)
    if encoding is None:
        raise EventFileError(
            "is not Prophesee RAW, or has lost its header: no '% evt' or '% format' line starts it",
            **likely_encoding(path),
        )
    words = Records(path, header.length, WORDS[encoding], prophesee.is_ours(header))
    offset = prophesee.time_offset(header)
    is_swapped = False
    if encoding == "evt21":
        order = prophesee.format_settings(header).get("endianness", header.fields.get("endianness"))
        is_swapped = order == "legacy" if order else _halves_are_swapped(_sample(path, header))

    def blocks(findings: Findings) -> Iterator[Block]:
        return decoded_blocks(encoding, words.runs(findings), findings, offset, is_swapped)

    return Decoder(NAMES[encoding], prophesee.sensor_size(header), blocks)


def _stated_encoding(header: Header) -> str | None:
    named = header.fields.get("format", "").partition(";")[0].strip()
    numbered = f"evt{header.fields['evt']}" if "evt" in header.fields else ""
    stated = {name.removesuffix(".0").replace(".", "") for name in (named, numbered) if name}
    if not stated:
        camera = prophesee.system(header)
        return camera.encoding if camera else None
    if unknown := stated - WORDS.keys():
        raise EventFileError(
            f"its encoding is {min(unknown).upper()}; only {', '.join(NAMES.values())} are read"
        )
    if len(stated) > 1:
        raise EventFileError(f"its header gives both {' and '.join(sorted(stated)).upper()}")
    return stated.pop()


def _sample(path: Path, header: Header) -> bytes:
    with path.open("rb") as file:
        file.seek(header.length)
        sample = file.read(_SAMPLE_BYTES)
    return sample[: len(sample) // 8 * 8]


def _halves_are_swapped(sample: bytes) -> bool:
    """Early cameras send the upper half of an EVT2.1 word first. A time word's lower half is 0."""
    first, second = np.frombuffer(sample, "<u4").reshape(-1, 2).T
    return ((first >> 28 == 8) & (second == 0)).sum() > ((second >> 28 == 8) & (first == 0)).sum()


def likely_encoding(path: Path) -> dict[str, object]:
    """The remedy for a file whose words make sense in one of the encodings, or else no remedy."""
    sample = _sample(path, read_header(path, b"%"))
    halves = np.frombuffer(sample, "<u4")
    # EVT2.1 can pass for EVT2, but shows itself by the zeros in each of its time words.
    times = halves >> 28 == 8
    is_paired = times.any() and (halves.reshape(-1, 2)[:, ::-1].ravel()[times] == 0).mean() > 0.5
    for encoding in ("evt21" if is_paired else "evt2", "evt3"):
        findings = Findings()
        runs = [(np.frombuffer(sample, WORDS[encoding]).copy(), 1.0)]
        with suppress(EventFileError):
            blocks = decoded_blocks(encoding, runs, findings, 0, _halves_are_swapped(sample))
            t = join(block.events for block in blocks)["t"]
            is_sound = findings.unknown_words <= findings.words // 1000
            if (
                len(t) > findings.unplaced_words
                and is_sound
                and (np.diff(t) >= -MAX_DISORDER).all()
            ):
                return {"format": encoding}
    return {}

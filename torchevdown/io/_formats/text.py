"""CSV and other text with one event a line."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchevdown.io._blocks import Size, Source
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.stamp import read_stamp
from torchevdown.io._options import TableOptions
from torchevdown.io._tables import Rows, choose_layout, layout_from_names, parse_name, table_source

MAX_PREAMBLE_LINES = 1000
MAX_LINE_LENGTH = 1 << 16

_SAMPLE_LINES = 1000
_BLOCK_CHARACTERS = 1 << 20
_DELIMITERS = ("\t", ";", "|", ",", None)  # None is any run of white space
# A spreadsheet's #N/A or #VALUE! is a broken cell, and no comment.
_HASH = r"(?<!#)#(?!n/a|[\w/]+[!?]|#+[,;\t]\s*\d)"
_COMMENT = re.compile(rf'(^\s*"?(%|//|```)|"?{_HASH}).*')
_PADDING = ' \t\n,;|"\x1a'
_WORDS = {"true": "1", "false": "0", "off": "0", "on": "1", "\N{MINUS SIGN}": "-"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_SIZE_LINE = re.compile(r"\s*(?:%\s*geometry\W+)?(\d+)[ \t,;x]+(\d+)[\s,;]*")


class _Dialect(NamedTuple):
    delimiter: str | None
    decimal_comma: bool
    header: str | None  # kept so that it can be skipped where files were joined


def open_source(path: Path, options: TableOptions) -> Source:
    lines = (line for block, _ in _line_blocks(path) for line in block)
    head = list(islice(lines, MAX_PREAMBLE_LINES + _SAMPLE_LINES))
    start = _first_row(head)
    preamble = head[:start]
    sample = [line for line in head[start:] if _has_content(line)]
    stamped_size = read_stamp("\n".join(preamble))
    size = stamped_size or _stated_size(preamble)
    if not sample:
        return Source("text", size, lambda: iter(()))

    delimiter = max(_DELIMITERS, key=lambda candidate: _count_values(sample[0], candidate))
    cells = [_split(line, delimiter) for line in sample]
    width = len(cells[0])
    if width < 4:
        raise EventFileError(f"line {start + 1} has {width} columns, and an event needs 4")
    header, names = _find_header(preamble, cells[0])
    has_decimal_comma = any(
        "," in cell and _NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)
        for row in cells
        for cell in row
    )
    dialect = _Dialect(delimiter, has_decimal_comma, header)

    def parse(block: list[str], first_line: int, types: dict[int, str]) -> list[np.ndarray]:
        dtype = np.dtype([(str(index), types.get(index, "U1")) for index in range(width)])
        table = _parse(block, first_line, dtype, dialect)
        return [table[str(index)] for index in range(width)]

    filled = _without_trailing_blanks(cells[0])
    layout = choose_layout(
        names,
        len(filled) if names is None else width,
        lambda: parse(head[start:], start + 1, dict.fromkeys(range(4), "f8"))[:4],
        options,
    )
    if stamped_size:
        layout = layout._replace(stamped=True)
    types = dict.fromkeys(layout.indices, "f8")
    first_time = cells[0][layout.indices[2]]
    if first_time.isdecimal() and len(first_time) > 16:  # more digits than a float holds
        types[layout.indices[2]] = "i8"

    def rows() -> Iterator[Rows]:
        seen = 0
        for block, progress in _line_blocks(path):
            skipped = max(start - seen, 0)
            columns = parse(block[skipped:], seen + skipped + 1, types)
            seen += len(block)
            x, y, t, p = (columns[index] for index in layout.indices)
            if len(t):
                yield Rows(x, y, t, p, progress)

    return table_source("text", size, rows, layout, options)


def _line_blocks(path: Path) -> Iterator[tuple[list[str], float]]:
    """Runs of lines in lower case, each with the fraction of the file read."""
    total = path.stat().st_size
    with path.open("rb") as binary, io.TextIOWrapper(binary, "utf-8-sig", "replace") as file:
        while text := file.read(_BLOCK_CHARACTERS):
            text += file.readline(MAX_LINE_LENGTH + 1)
            if "\0" in text:
                raise EventFileError("is corrupt, or is not UTF-8 text: save it as UTF-8")
            lines = text.lower().removesuffix("\n").split("\n")
            if max(map(len, lines)) > MAX_LINE_LENGTH:
                raise EventFileError(f"has a line of over {MAX_LINE_LENGTH} characters")
            yield lines, binary.tell() / total


def _has_content(line: str) -> bool:
    return bool(_COMMENT.sub("", line).strip(_PADDING))


def _split(line: str, delimiter: str | None) -> list[str]:
    line = _COMMENT.sub("", line)
    if delimiter is None:
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]


def _without_trailing_blanks(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _count_values(line: str, delimiter: str | None) -> int:
    cells = _split(line, delimiter)
    return sum(cell in _WORDS or bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _spellings(line: str) -> list[list[str]]:
    """The names that a line would give under each delimiter, were it a header."""
    line = re.sub(r" +(?=[(\[])", "", line.lstrip("#%/ "))
    line = re.sub(r"^(columns|fields|format)\s*:\s*", "", line)
    return [_without_trailing_blanks(_split(line, delimiter)) for delimiter in _DELIMITERS]


def _first_row(head: Sequence[str]) -> int:
    """The index of the first line of events: what comes before it is titles and the header."""
    after_header = False
    for index, line in enumerate(head[:MAX_PREAMBLE_LINES]):
        if not _has_content(line) or (not after_header and _SIZE_LINE.fullmatch(line)):
            continue
        if any(map(layout_from_names, _spellings(line))):
            after_header = True
            continue
        values = max(_count_values(line, delimiter) for delimiter in _DELIMITERS)
        words = len(re.findall(r"[^\W\d]{2,}", line))
        is_rule = not any(map(str.isalnum, line))
        if (after_header and not is_rule) or values >= 4 or values > max(words, 1):
            return index
    if len(head) <= MAX_PREAMBLE_LINES and after_header:
        return len(head)
    raise EventFileError(f"has no line of events among its first {MAX_PREAMBLE_LINES} lines")


def _stated_size(preamble: Sequence[str]) -> Size | None:
    sizes = (match for line in preamble if (match := _SIZE_LINE.fullmatch(line)))
    return next(((int(match[1]), int(match[2])) for match in sizes), None)


def _find_header(preamble: Sequence[str], row: list[str]) -> tuple[str | None, list[str] | None]:
    """The last line that names columns, and one name for each cell of ``row``."""
    filled = len(_without_trailing_blanks(row))
    for line in reversed(preamble):
        for names in _spellings(line):
            known = [name for name in names if parse_name(name)[0]]
            if len(known) >= 4 and len(known) == filled < len(names):
                names = known  # prose, such as "# events as t y x p"
            if len(known) >= 2 and filled <= len(names) <= len(row):
                return line, names + [""] * (len(row) - len(names))
            if len(known) >= 4:
                raise EventFileError(
                    f"its header has {len(names)} names, and its first row {filled} values"
                )
    return None, None


def _parse(lines: list[str], first_line: int, dtype: np.dtype, dialect: _Dialect) -> np.ndarray:
    """Clean lines go straight to NumPy; others are tidied, and a bad one is found and named."""

    def load(rows: list[str]) -> np.ndarray:
        if not any(map(_has_content, rows)):
            return np.empty(0, dtype)
        return np.loadtxt(
            rows, dtype, comments=None, delimiter=dialect.delimiter, quotechar='"', ndmin=1
        )

    if not re.search("[#%/]", "".join(lines)):
        with suppress(ValueError):
            return load(lines)
    tidied = [_tidy(line, dialect) for line in lines]
    try:
        return load(tidied)
    except ValueError as error:
        for index, line in enumerate(tidied):
            try:
                load([line])
            except ValueError:
                raise EventFileError(
                    f"line {first_line + index} is cut short or is not a row of "
                    f"{len(dtype.names or ())} plain values: {lines[index][:80]!r}"
                ) from None
        raise EventFileError(f"is corrupt after line {first_line} ({error})") from error


def _tidy(line: str, dialect: _Dialect) -> str:
    if not _has_content(line) or line == dialect.header:
        return ""
    line = _COMMENT.sub("", line)
    for word, number in _WORDS.items():
        if word in line:
            line = re.sub(rf"(?<!\w){word}(?![a-z])", number, line)
    if dialect.decimal_comma:
        if dialect.delimiter == ",":
            return re.sub(r'("[-+]?\d*),(\d+")', r"\1.\2", line)
        return line.replace(",", ".")
    return line

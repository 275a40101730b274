"""CSV and other text with one event a line."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchevdown.io._blocks import Decoder, Findings, Size
from torchevdown.io._errors import EventFileError, NotEvents
from torchevdown.io._formats.arrays import other_columns
from torchevdown.io._formats.binary import find_ends
from torchevdown.io._formats.stamp import read_stamp
from torchevdown.io._options import Options
from torchevdown.io._tables.columns import map_columns, map_from_names, parse_name
from torchevdown.io._tables.rows import Rows, Table, table_decoder, with_stamp
from torchevdown.io._tables.stated import stated_in_comments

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


class _Lines(NamedTuple):
    """A run of lines in lower case."""

    lines: list[str]
    progress: float
    is_open: bool  # the file ends here, with no line break
    padding: int  # zero bytes at the end of the file


def open_decoder(path: Path, options: Options) -> Decoder:
    lines = (line for block in _line_blocks(path) for line in block.lines)
    head = list(islice(lines, MAX_PREAMBLE_LINES + _SAMPLE_LINES))
    start = _first_row(head)
    preamble = head[:start]
    sample = [line for line in head[start:] if _has_content(line)]
    stamp = "\n".join(preamble)
    if not sample:
        words = [name for line in preamble for spelling in _spellings(line) for name in spelling]
        size = read_stamp(stamp) or _size_line(preamble) or stated_in_comments(preamble, words).size
        return Decoder("text", size, lambda _: iter(()))

    delimiter = max(_DELIMITERS, key=lambda candidate: _count_values(sample[0], candidate))
    cells = [_split(line, delimiter) for line in sample]
    width = len(cells[0])
    header, names = _find_header(preamble, cells[0])
    if width < 4:
        cause = f"line {start + 1} has {width} columns, and an event needs 4"
        has_roles = len({parse_name(name)[0] for name in names or ()} - {None}) >= 3
        if has_roles or any(_count_values(line, None) >= 4 for line in _spaced(sample)):
            raise EventFileError(cause)
        raise NotEvents(f"holds no events: {cause}")
    has_decimal_comma = any(
        "," in cell and _NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)
        for row in cells
        for cell in row
    )
    dialect = _Dialect(delimiter, has_decimal_comma, header)

    filled = len(_without_trailing_blanks(cells[0]))
    column_map = map_columns(
        names,
        filled if names is None else width,
        lambda: _sample_columns(cells, dialect),
        with_stamp(options, stamp),
    )
    types = dict.fromkeys(column_map.indices, "f8")
    time_index = column_map.indices[2]
    first_time = cells[0][time_index]
    if first_time.isdecimal() and len(first_time) > 16:  # more digits than a float holds
        types[time_index] = "i8"
    dtype = np.dtype([(str(index), types.get(index, "U1")) for index in range(width)])

    def rows(findings: Findings) -> Iterator[Rows]:
        seen, previous = 0, sample[0]
        for block, progress, is_open, padding in _line_blocks(path):
            if padding:
                findings.cut = f"it ends in {padding:,} zero bytes"
            skipped = max(start - seen, 0)
            first_line, seen, block = seen + skipped + 1, seen + len(block), block[skipped:]
            *_, previous, last = previous, previous, *filter(_has_content, block[-2:])
            if is_open and block[-1:] == [last] and _is_cut(last, previous, time_index, dialect):
                findings.cut = f"line {seen:,} stops short"
                block.pop()
            previous = last
            table = _parse(block, first_line, dtype, dialect)
            if len(table):
                x, y, t, p = (table[str(index)] for index in column_map.indices)
                yield Rows(x, y, t, p, progress)

    stated = stated_in_comments(preamble, names or ())
    stated.size = _size_line(preamble) or stated.size
    extras = tuple(other_columns((names or [""] * width)[:filled], column_map))
    return table_decoder(Table("text", rows, column_map, stated, stamp, extras), options)


def _line_blocks(path: Path) -> Iterator[_Lines]:
    with path.open("rb") as binary, io.TextIOWrapper(binary, "utf-8-sig", "replace") as file:
        end, _, total = find_ends(binary, 0)
        binary.seek(0)
        while text := file.read(_BLOCK_CHARACTERS):
            text += file.readline(MAX_LINE_LENGTH + 1)
            if 0 < end < min(total, binary.tell()) and not (text := text.rstrip("\0")):
                return
            if "\0" in text:
                raise EventFileError("is corrupt, or is not UTF-8 text: save it as UTF-8")
            lines = text.lower().removesuffix("\n").split("\n")
            if max(map(len, lines)) > MAX_LINE_LENGTH:
                raise EventFileError(f"has a line of over {MAX_LINE_LENGTH} characters")
            yield _Lines(lines, binary.tell() / total, not text.endswith("\n"), total - end)


def _is_cut(last: str, previous: str, time_index: int, dialect: _Dialect) -> bool:
    """Whether a last line with no line break has lost cells, or the end of its last one."""
    cells, whole = (
        _without_trailing_blanks(_split(_tidy(line, dialect), dialect.delimiter))
        for line in (last, previous)
    )
    if len(cells) != len(whole) or not cells:
        return len(cells) < len(whole)
    if not _NUMBER.fullmatch(whole[-1]):
        return False
    if not _NUMBER.fullmatch(cells[-1]):
        return cells[-1] in ("-", "+") or any(word.startswith(cells[-1]) for word in _WORDS)
    is_shorter_time = time_index == len(cells) - 1 and len(cells[-1]) < len(whole[-1])
    return is_shorter_time and _as_number(cells[-1], dialect) < _as_number(whole[-1], dialect)


def _as_number(cell: str, dialect: _Dialect) -> float:
    cell = _WORDS.get(cell, cell).replace("\N{MINUS SIGN}", "-")
    cell = cell.replace(",", ".") if dialect.decimal_comma else cell
    return float(cell) if _NUMBER.fullmatch(cell) and "," not in cell else math.nan


def _sample_columns(cells: list[list[str]], dialect: _Dialect) -> list[np.ndarray]:
    """The first rows as numbers. One with a bad cell is left for the parser to name."""
    width = len(cells[0])
    values = np.array([[_as_number(c, dialect) for c in row] for row in cells if len(row) == width])
    are_numbers = np.isnan(values).mean(axis=0) <= 0.5
    return list(values[~np.isnan(values[:, are_numbers]).any(axis=1)].T)


def _spaced(lines: Sequence[str]) -> Iterator[str]:
    return (re.sub(r"[,;|]", " ", line) for line in lines)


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
        if any(map(map_from_names, _spellings(line))):
            after_header = True
            continue
        values = max(_count_values(line, delimiter) for delimiter in _DELIMITERS)
        words = len(re.findall(r"[^\W\d]{2,}", line))
        is_rule = not any(map(str.isalnum, line))
        if (after_header and not is_rule) or values >= 4 or values > max(words, 1):
            return index
    if len(head) <= MAX_PREAMBLE_LINES and after_header:
        return len(head)
    is_all_preamble = len(head) > MAX_PREAMBLE_LINES and not _has_content(
        head[MAX_PREAMBLE_LINES - 1]
    )
    may_be_events = is_all_preamble or after_header or "\ufffd" in "".join(head)
    raise (EventFileError if may_be_events else NotEvents)(
        f"has no line of events among its first {MAX_PREAMBLE_LINES} lines"
    )


def _size_line(preamble: Sequence[str]) -> Size | None:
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

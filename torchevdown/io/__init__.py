"""Event files: read and write them whole, or in chunks. Nothing here imports torch."""

from torchevdown.io._blocks import EVENT_DTYPE
from torchevdown.io._conversion import Conversion, downscale_file
from torchevdown.io._errors import EventFileError, EventFileWarning, NotEvents
from torchevdown.io._folders import find_files
from torchevdown.io._formats import READABLE_SUFFIXES
from torchevdown.io._options import TIME_UNITS
from torchevdown.io._reader import Reader, Recording, read
from torchevdown.io._sinks import WRITABLE_SUFFIXES
from torchevdown.io._writer import Writer, write

__all__ = [
    "EVENT_DTYPE",
    "READABLE_SUFFIXES",
    "TIME_UNITS",
    "WRITABLE_SUFFIXES",
    "Conversion",
    "EventFileError",
    "EventFileWarning",
    "NotEvents",
    "Reader",
    "Recording",
    "Writer",
    "downscale_file",
    "find_files",
    "read",
    "write",
]

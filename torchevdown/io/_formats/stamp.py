"""The line that marks a file as ours, and gives the sensor size where the format cannot."""

import re

from torchevdown.io._blocks import Size
from torchevdown.io._errors import EventFileError

FORMAT_VERSION = 1


def make_stamp(size: Size) -> str:
    return f"torchevdown format={FORMAT_VERSION} sensor_size={size[0]}x{size[1]} time_unit=us"


def read_stamp(text: str) -> Size | None:
    """The sensor size in a stamp, or None if ``text`` has no stamp."""
    version = re.search(r"torchevdown format=(\d+)", text)
    if version is None:
        return None
    if int(version[1]) != FORMAT_VERSION:
        raise EventFileError(
            f"is in torchevdown's format {version[1]}, and this release reads only "
            f"format {FORMAT_VERSION}: upgrade torchevdown"
        )
    size = re.search(r"sensor_size=(\d+)x(\d+) time_unit=us", text)
    if size is None:
        raise EventFileError("is truncated or corrupt: its torchevdown line is incomplete")
    return int(size[1]), int(size[2])

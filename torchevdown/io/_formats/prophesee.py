"""What the headers of Prophesee's RAW and DAT files state."""

import re
from typing import NamedTuple

from torchevdown.io._blocks import MAX_TIME, Size
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.binary import Header
from torchevdown.io._formats.stamp import read_stamp


class System(NamedTuple):
    size: Size
    encoding: str | None  # what it sends, if the header does not say


_VGA, _HD, _GENX320 = (640, 480), (1280, 720), (320, 320)
# Old headers give only a system_ID. These are the numbers of OpenEB's psee_raw_file_header.cpp.
_SYSTEMS = {
    number: system
    for system, numbers in {
        System(_VGA, "evt2"): (21, 23, 25, 28, 29, 33, 34, 35, 41, 151, 153, 161, 162),
        System(_VGA, "evt3"): (40,),
        System(_HD, "evt2"): (26, 31, 39),
        System(_HD, "evt3"): (30, 46, 48, 49, 50),
        System(_GENX320, None): (59, 64),
    }.items()
    for number in numbers
}
_SENSORS = {"gen3": _VGA, "gen4": _HD, "imx636": _HD, "genx320": _GENX320}


def system(header: Header) -> System | None:
    """The camera that the header's system_ID means. Other makers have numbers of their own."""
    makers = {value for key, value in header.fields.items() if key.endswith("integrator_name")}
    number = header.fields.get("system_id", "")
    if makers <= {"prophesee"} and re.fullmatch(r"[0-9]{1,9}", number):
        return _SYSTEMS.get(int(number))
    return None


def format_settings(header: Header) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=(\w+)", header.fields.get("format", "")))


def sensor_size(header: Header) -> Size | None:
    """The size in any of the ways that a header spells it, or else that of the camera it names."""
    fields, settings = header.fields, format_settings(header)
    for width, height in (
        fields.get("geometry", "").partition("x")[::2],
        (settings.get("width"), settings.get("height")),
        (fields.get("width"), fields.get("height")),
    ):
        if width and height and re.fullmatch(r"[0-9]{1,9} *x *[0-9]{1,9}", f"{width}x{height}"):
            return int(width), int(height)
    if camera := system(header):
        return camera.size
    names = f"{fields.get('sensor_name')} {fields.get('plugin_name')}"
    return next((size for name, size in _SENSORS.items() if name in names), None)


def is_ours(header: Header) -> bool:
    return "torchevdown" in header.fields and read_stamp("\n".join(header.lines)) is not None


def time_offset(header: Header) -> int:
    """The microseconds to add to each time, which we write as time_offset_us, and faery as t0."""
    key = "time_offset_us" if is_ours(header) else "t0"
    text = header.fields.get(key, "0" if key == "t0" else "")
    if not re.fullmatch(r"-?[0-9]{1,16}", text) or abs(int(text)) >= MAX_TIME:
        raise EventFileError(f"is corrupt: its header has no valid {key}")
    return int(text)

import pytest

from tests.io.samples import (
    EPOCH,
    SIZE,
    assert_hint_works,
    assert_reads,
    assert_refused,
    random_events,
)
from torchevdown.io import NotEvents, read

EVENTS = random_events(200, start=900)


def table(header, row, events=EVENTS):
    lines = [
        row.format(x=x, y=y, t=t, s=t / 1e6, ms=t / 1e3, p=int(p), sign=2 * p - 1, two=p + 1, on=p)
        for x, y, t, p in events.tolist()
    ]
    return "\n".join([header, *lines] if header else lines) + "\n"


CLEAN = table("x,y,t,p", "{x},{y},{t},{p}")
SECONDS = table("", "{s:.9f} {x} {y} {p}")
SAME_EVENTS = {
    "clean": CLEAN,
    "headerless seconds": SECONDS,
    "headerless microseconds": table("", "{t} {x} {y} {p}"),
    "as Metavision exports it": table("", "{x},{y},{p},{t}"),
    "unit joined to the name": table("x,y,timestampNs,p", "{x},{y},{t}000,{p}"),
    "seconds under a header": table("t,x,y,p", "{s},{x},{y},{p}"),
    "order and case": table("Polarity,TimeStamp,Y,X", "{p},{t},{y},{x}"),
    "unit in the name": table("x y Time (ms) p", "{x} {y} {ms} {p}"),
    "nanoseconds": table("x,y,t_ns,p", "{x},{y},{t}000,{p}"),
    "commented header": table("# timestamp y x polarity", "{s:.6f} {y} {x} {p}"),
    "header in prose": table("# events stored as t y x p", "{s:.6f} {y} {x} {p}"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", " , "),
    "decimal commas": table("t;x;y;p", "{s:.6f};{x};{y};{p}").replace(".", ","),
    "quotes": table('"x","y","t","p"', '"{x}","{y}","{t}","{on}"'),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "titles": "Recording 3, take 2\n\n% from the lab\n" + CLEAN,
    "title without a header": "Events of 2024\n" + SECONDS,
    "blank rows and comments": CLEAN.replace("\n", "\n\n,,,\n  \n# note\n", 9),
    "signed polarity": table("x,y,t,p", "{x},{y},{t},{sign:+}"),
    "polarity 1 and 2": table("x,y,t,p", "{x},{y},{t},{two}"),
    "true and false": table("x,y,t,p", "{x},{y},{t},{on}"),
    "index and label": table(",x,y,t,p,label", "7,{x},{y},{t},{p},wave"),
    "trailing delimiter": table("x,y,t,p", "{x},{y},{t},{p},"),
    "whole floats": table("x,y,t,p", "{x}.0,{y}.0,{t}.0,{p}.0"),
    "comments after rows": table("## x,y,t,p", "{x},{y},{t},{p} # fine") + "########\n",
    "row commented out": table(",x,y,t,p", "7,{x},{y},{t},{p}") + "%8,1,1,99999,1\n",
    "no last newline": CLEAN.rstrip(),
    "joined files": "".join(
        table("x,y,t,p", "{x},{y},{t},{p}", part) for part in (EVENTS[:50], EVENTS[50:])
    ),
}


@pytest.mark.parametrize("name", SAME_EVENTS)
def test_a_file_as_people_save_it_gives_the_same_events(saved, name):
    assert assert_reads(saved(".csv", SAME_EVENTS[name]), EVENTS).sensor_size == SIZE


@pytest.mark.parametrize(
    "line",
    [
        "100 80",
        "%geometry:100,80",
        "# width: 100\n# height: 80",
        "# Sensor size = 100 x 80",
        "# width=100, height=80",
        '# {"width": 100, "height": 80}',
        "# resolution: (80, 100)",
        "t x@100 y@80 on",
    ],
)
def test_a_size_line_gives_the_sensor(saved, line):
    recording = assert_reads(saved(".txt", f"{line}\n{SECONDS}"), EVENTS)
    assert (recording.sensor_size, recording.size_source) == ((100, 80, 2), "header")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (table("", "{p},{x},{y},{t}"), {"columns": "p,x,y,t"}),
        (table("", "{ms} {x} {y} {p}"), {"time_unit": "ms"}),
        (table("", "{t}000 {x} {y} {p}"), {"time_unit": "ns"}),
        (table("x,y,t,p", "{x},{y},{ms},{p}"), {"time_unit": "ms"}),
        (table("when,y,x,kind", "{t},{y},{x},{p}"), {"columns": "tyxp"}),
        (table("", "9 {s:.6f} {x} {y} {p}"), {"columns": "_txyp"}),
    ],
    ids=range(6),
)
def test_an_ambiguous_file_names_the_option_that_settles_it(saved, text, options):
    path = saved(".csv", text)
    assert_hint_works(path, EVENTS, *options)
    assert_reads(path, EVENTS, **options)


@pytest.mark.parametrize(("row", "unit"), [("{t}499", "ns"), ("{s:.6f}", None)])
def test_epoch_times_keep_every_microsecond(saved, row, unit):
    events = random_events(start=EPOCH)
    path = saved(".txt", table("t x y p", row + " {x} {y} {p}", events))
    assert_reads(path, events, time_unit=unit)


def test_a_date_in_milliseconds_is_not_taken_for_microseconds(saved):
    assert_refused(saved(".csv", "x,y,t,p\n1,2,1700000000123,1\n"), "time_unit='ms'")


def test_one_based_pixels_are_shifted_only_if_they_are_one_based(saved):
    path = saved(".csv", "x,y,t,p\n1,34,5,2\n")
    assert read(path, origin=1).events.tolist() == [(0, 33, 5, True)]
    assert_refused(saved(".csv", CLEAN), "does not count from 1", origin=1)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,99999", "line 202"),
        ("1,2,99,999,1", "line 202"),
        ('1,2,"99,999",1', "line 202"),
        ("1,,99999,1", "line 202"),
        ("1,2,soon,1", "line 202"),
        ("#VALUE!,2,99999,1", "line 202"),
        ("#N/A,2,99999,1", "line 202"),
        ("#####,2,99999,1", "line 202"),
        ("1.5,2,99999,1", "x = 1.5"),
        ("inf,2,99999,1", "x = inf"),
        ("1,2,nan,1", "nan"),
        ("1,2,99999,2", "polarity 2"),
    ],
)
def test_a_bad_row_is_named(saved, row, cause):
    assert_refused(saved(".csv", f"{CLEAN}{row}\n"), cause)


def test_thousands_points_in_our_own_csv_are_not_read_as_fractions(saved):
    text = "# torchevdown format=1 sensor_size=4x4 time_unit=us\nx;y;t;p\n1;2;900;1\n1;2;1.060;1\n"
    assert_refused(saved(".csv", text), "fractions")


def test_a_bad_first_row_is_not_skipped_as_a_title(saved):
    assert_refused(saved(".txt", "0.0001 3 ? 1\n" + SECONDS), "line 1")


def test_a_long_file_is_read_across_blocks_and_its_lines_are_counted(saved):
    events = random_events(90_000)
    text = table("x,y,t,p", "{x},{y},{t},{p}", events)
    assert_reads(saved(".csv", text), events)
    assert_refused(saved(".csv", text + "1,2\n"), "line 90002")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(CLEAN.encode("utf-16"), "UTF-8"), ("7" * 70_000, "over 65536"), ("Dear Sam\n", "no line")],
    ids=range(3),
)
def test_what_is_not_a_table_is_refused(saved, content, cause):
    assert_refused(saved(".txt", content), cause)


@pytest.mark.parametrize(
    "comment",
    [
        "# time_unit: ms",
        "# Timestamps are in milliseconds",
        "% units = ms",
        "# Format is time (float ms), x, y, polarity",
        "// x, y in pixels, t in ms",
        "Time unit,ms",
        '# {"time_unit": "ms"}',
        "# exposure time in us: 40\n# t [ms]",
    ],
)
def test_a_unit_in_a_comment_is_used(saved, comment):
    text = f"{comment}\n" + table("x,y,t,p", "{x},{y},{ms},{p}")
    assert assert_reads(saved(".csv", text), EVENTS).notes == ()


@pytest.mark.parametrize(
    "comment",
    [
        "# duration: 4 s",
        "# exposure time in ms",
        "# time: 12 s",
        "# it's fine",
        "# rate in events/s",
    ],
)
def test_other_times_in_a_comment_are_not_taken_for_the_unit(saved, comment):
    assert (
        "took microseconds" in assert_reads(saved(".csv", f"{comment}\n{CLEAN}"), EVENTS).notes[0]
    )


def test_comments_that_disagree_on_the_unit_ask_for_it(saved):
    assert_refused(saved(".csv", f"# t in ms\n# t in ns\n{CLEAN}"), "time_unit=")


def test_extra_columns_are_listed(saved):
    recording = read(saved(".csv", table("x,y,t,p,label", "{x},{y},{t},{p},wave")))
    assert recording.extras == ("the column label",)


@pytest.mark.parametrize("row", ["{x},{y},{t},{sign}", "{x},{y},{p},{t}", "{s:.6f} {x} {y} {on}"])
def test_a_line_that_is_cut_at_any_point_never_gives_a_wrong_event(saved, row):
    text = table("", row).rstrip()
    for end in range(text.rindex("\n") + 2, len(text)):
        assert_reads(saved(".csv", text[:end]), EVENTS[:-1], loss="line 200 stops short")


@pytest.mark.parametrize(
    "text",
    [
        "Recorded in the lab.\n",
        "".join(f"{EPOCH + 50_000 * index}\n" for index in range(1500)),
        "".join(f"0.{index:03} images/frame_{index:08}.png\n" for index in range(1500)),
        "class,startTime_usec,endTime_usec\n1,80048239,85092709\n2,89431170,95231007\n",
        "0 0.51 0.42 0.1 0.33\n0 0.21 0.52 0.12 0.3\n",
        "199.09 198.82 132.19 110.71 -0.368 0.150 -0.0002 -0.0007 0.0\n",
        "".join(f"0.{index:03} 0.2 -9.8 0.13 0.01 0.02 0.5\n" for index in range(50)),
    ],
    ids=["notes", "timestamps", "images", "labels", "boxes", "calibration", "imu"],
)
def test_text_that_lies_beside_a_recording_is_not_events(saved, text):
    assert type(assert_refused(saved(".txt", text), "")) is NotEvents


@pytest.mark.parametrize("comment", ["# pixel size: 15x15", "# pulse width 9, lamp height 9"])
def test_other_sizes_in_a_comment_are_not_the_sensors(saved, comment):
    assert assert_reads(saved(".csv", f"{comment}\n{CLEAN}"), EVENTS).size_source == "extent"


def test_an_offset_in_a_comment_is_added(saved):
    text = f"# t_offset: {EPOCH}\n{CLEAN}"
    assert_reads(saved(".csv", text), random_events(200, start=EPOCH + 900))

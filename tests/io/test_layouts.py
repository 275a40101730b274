"""An output keeps the layout of an input of the same format."""

import h5py
import hdf5plugin
import numpy as np
import pytest

from tests.io.samples import EPOCH, SIZE, assert_reads, random_events
from tests.layouts import BLOSC, DSEC_OFFSET, DSEC_TYPES, write_dsec, write_rvt
from torchevdown.io import EventFileError, Reader, downscale_file, read, write
from torchevdown.methods import EventCount, Funnel, LIFPool

EVENTS = random_events(150_000)
FEW = EVENTS[:3000]
HALVE = Funnel(SIZE, 2, merge=False)


def converted(source, down=HALVE, **options):
    """The output's path, once it has read back, with no options, as a call's events."""
    output = source.with_stem("small")
    downscale_file(Reader(source, sensor_size=SIZE, **options), output, down)
    recording = assert_reads(output, down(read(source, **options).events))
    assert (recording.sensor_size, recording.size_source) == (down.output_size, "header")
    return output


def filters_of(dataset):
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(index)[:3] for index in range(properties.get_nfilters())]


@pytest.mark.parametrize(
    "packing",
    [
        BLOSC,
        {},
        {"compression": 32001},
        {"compression": "gzip"},
        {"compression": "gzip", "compression_opts": 1, "shuffle": True},
        {"compression": "lzf", "fletcher32": True},
        hdf5plugin.Bitshuffle(),
        hdf5plugin.Zstd(),
        hdf5plugin.LZ4(),
        hdf5plugin.Blosc2(),
    ],
    ids=lambda packing: "-".join(map(str, packing.values())),
)
def test_dsec_keeps_its_types_compression_offset_and_index(tmp_path, packing):
    write_dsec(tmp_path / "events.h5", [EVENTS], packing)
    output = converted(tmp_path / "events.h5")
    with h5py.File(tmp_path / "events.h5") as source, h5py.File(output) as file:
        for name, dtype in DSEC_TYPES.items():
            assert file["events"][name].dtype == dtype
            assert filters_of(file["events"][name]) == filters_of(source["events"][name])
        assert file["t_offset"][()] == DSEC_OFFSET
        np.testing.assert_array_equal(file["events/t"], EVENTS["t"])
        np.testing.assert_array_equal(file["ms_to_idx"][:], source["ms_to_idx"][:], strict=True)
        assert (file["events/width"][()], file["events/height"][()]) == (32, 24)
        if packing:
            assert file["events/x"].id.get_storage_size() < 0.95 * 2 * len(EVENTS)


@pytest.mark.parametrize("threshold", [1, 1e6])
def test_the_index_covers_all_the_inputs_time_though_the_output_ends_sooner(tmp_path, threshold):
    events = EVENTS.copy()
    events["t"][-1] += 500_000
    write_dsec(tmp_path / "events.h5", [events])
    with h5py.File(
        converted(tmp_path / "events.h5", EventCount(SIZE, 2, threshold=threshold))
    ) as file:
        edges = np.arange(events["t"][-1] // 1000 + 1) * 1000
        np.testing.assert_array_equal(file["ms_to_idx"], np.searchsorted(file["events/t"], edges))


def test_rvt_finds_the_new_size(tmp_path):
    write_rvt(tmp_path / "a_td.h5", FEW, SIZE)
    with h5py.File(converted(tmp_path / "a_td.h5")) as file:
        assert set(file) == {"events"}
        assert (file["events/width"][()], file["events/height"][()]) == (32, 24)
        assert (file["events/width"].dtype, file["events/p"].dtype) == ("i4", "i2")


@pytest.mark.parametrize("start", [2500, EPOCH])
def test_hdf5_from_another_format_has_an_index_unless_its_times_are_dates(tmp_path, start):
    events = random_events(70_000, start=start)
    write(tmp_path / "out.h5", events, SIZE)
    with h5py.File(tmp_path / "out.h5") as file:
        assert (file["events/width"][()], file["events/height"][()]) == SIZE[:2]
        if start == EPOCH:
            assert "ms_to_idx" not in file
        else:
            edges = np.arange(events["t"][-1] // 1000 + 1) * 1000
            np.testing.assert_array_equal(file["ms_to_idx"], np.searchsorted(events["t"], edges))


def test_mvsec_stays_a_table_of_seconds_and_signs(tmp_path):
    table = np.stack([FEW["x"], FEW["y"], (FEW["t"] + EPOCH) / 1e6, 2.0 * FEW["p"] - 1], 1)
    with h5py.File(tmp_path / "day.hdf5", "w") as file:
        file["davis/left/events"], file["davis/left/imu"] = table, np.zeros((9, 6))
    output = converted(
        tmp_path / "day.hdf5", group="davis/left/events", columns="xytp", time_unit="s"
    )
    with h5py.File(output) as file:
        table[:, :2] //= 2
        np.testing.assert_array_equal(file["davis/left/events"][:], table, strict=True)


@pytest.mark.parametrize("packing", [BLOSC, {"compression": "lzf"}], ids=["direct", "by h5py"])
def test_a_table_with_an_event_in_each_column_stays_so(tmp_path, packing):
    table = np.stack([EVENTS[name] for name in "txyp"])
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("events", data=table, **packing)
    with h5py.File(converted(tmp_path / "in.h5", time_unit="us")) as file:
        np.testing.assert_array_equal(file["events"], table // [[1], [2], [2], [1]])


@pytest.mark.parametrize("place", ["events", "meta"])
def test_a_unit_and_an_offset_in_attributes_still_hold(tmp_path, place):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        for name in "xytp":
            file[f"events/{name}"] = FEW[name] * 1000 if name == "t" else FEW[name]
        file["events/t"].attrs["units"] = "ns"
        file.require_group(place).attrs["t_offset_ms"] = 5
    output = converted(tmp_path / "in.h5")
    assert read(output).events["t"][0] == FEW["t"][0] + 5000
    with h5py.File(output) as file:
        assert (file["events/t"][0], file["events/t"].attrs["units"]) == (FEW["t"][0] * 1000, "ns")


def test_records_keep_their_fields_and_every_stated_size_is_the_new_one(tmp_path):
    dtype = np.dtype([("x", "u2"), ("y", "u2"), ("p", "i2"), ("t", "i8")], align=True)
    with h5py.File(tmp_path / "in.hdf5", "w") as file:
        file["CD/events"] = FEW[["x", "y", "p", "t"]].astype(dtype)
        file.attrs.update(geometry="64x48", sensor_resolution=[48, 64], num_events=len(FEW))
        file.attrs.update(place="roof", format="EVT3;height=48;width=64")
    with h5py.File(converted(tmp_path / "in.hdf5")) as file:
        assert file["CD/events"].dtype == dtype
        assert (file.attrs["geometry"], list(file.attrs["sensor_resolution"])) == (
            "32x24",
            [24, 32],
        )
        assert file.attrs["place"] == "roof"
        assert not {"num_events", "format"} & set(file.attrs)


@pytest.mark.parametrize("count", [3000, 5, 0])
@pytest.mark.parametrize(
    ("columns", "dtype", "unit", "is_transposed"),
    [("txyp", "i8", "us", False), ("xypt", "f8", "ms", False), ("xytp", "i8", "ns", True)],
)
def test_a_plain_array_keeps_its_shape_and_order(
    tmp_path, columns, dtype, unit, is_transposed, count
):
    def table(events):
        values = {name: events[name] for name in "xyp"}
        values["t"] = (
            events["t"] * {"us": 1, "ns": 1000}[unit] if unit != "ms" else events["t"] / 1e3
        )
        rows = np.stack([values[name] for name in columns], 1).astype(dtype)
        return np.ascontiguousarray(rows.T) if is_transposed else rows

    np.save(tmp_path / "in.npy", table(FEW))
    like = Reader(tmp_path / "in.npy", columns=columns, time_unit=unit)
    write(tmp_path / "out.npy", FEW[:count], SIZE, like=like)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), table(FEW[:count]), strict=True)
    assert_reads(tmp_path / "out.npy", FEW[:count])


def test_counting_from_one_is_kept_even_if_all_the_output_is_off(tmp_path):
    table = np.stack([FEW["x"] + 1, FEW["y"] + 1, FEW["p"] + 1, FEW["t"], FEW["t"]], 1)
    np.save(tmp_path / "in.npy", table)
    like = Reader(tmp_path / "in.npy", columns="xyp_t", time_unit="us", origin=1)
    write(tmp_path / "out.npy", FEW[~FEW["p"]], SIZE, like=like)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), table[~FEW["p"]] * (1, 1, 1, 0, 1))
    assert_reads(tmp_path / "out.npy", FEW[~FEW["p"]])


def test_a_field_that_is_not_carried_is_dropped(tmp_path):
    fields = [("ts", "u4"), ("depth", "f4"), ("x", "u1"), ("y", "u1"), ("pol", "i1")]
    columns = FEW["t"], FEW["t"], FEW["x"], FEW["y"], 2 * FEW["p"] - 1
    np.save(tmp_path / "in.npy", np.rec.fromarrays(columns, fields))
    output = np.load(converted(tmp_path / "in.npy"))
    assert output.dtype == np.dtype([fields[0], *fields[2:]])
    assert set(output["pol"]) == {-1, 1}


@pytest.mark.parametrize(("dtype", "unit", "widened"), [("u4", "ms", "f8"), ("u2", "us", "i8")])
def test_times_that_the_inputs_type_lacks_widen_it(tmp_path, dtype, unit, widened):
    events = np.zeros(3000, [("x", "u1"), ("y", "u1"), ("t", dtype), ("p", "?")])
    events["t"], events["p"] = np.arange(3000) // 10 + 65_236, True
    np.save(tmp_path / "in.npy", events)
    down = LIFPool(SIZE, 2, dt=700)
    assert np.load(converted(tmp_path / "in.npy", down, time_unit=unit)).dtype["t"] == widened
    reader = Reader(tmp_path / "in.npy", time_unit=unit)
    with pytest.raises(EventFileError, match="cannot be held"):
        write(tmp_path / "out.npy", down(np.concatenate(list(reader))), SIZE, like=reader)

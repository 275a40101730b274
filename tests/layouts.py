"""Files in the layouts of the detection data sets, written without this package."""

import h5py
import hdf5plugin
import numpy as np

DSEC_OFFSET = 49_599_300_523
DSEC_TYPES = {"x": "u2", "y": "u2", "t": "u4", "p": "u1"}
BLOSC = dict(hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.BITSHUFFLE))
PROPHESEE_BOX = np.dtype(
    {
        "names": ["t", *"xywh", "class_id", "track_id", "class_confidence"],
        "formats": ["i8", *["f4"] * 4, "u4", "u4", "f4"],
    },
    align=True,
)


def write_dsec(path, chunks, packing=BLOSC):
    """The times of `chunks` count from `DSEC_OFFSET`."""
    with h5py.File(path, "w") as file:
        columns = {
            name: file.create_dataset(
                f"events/{name}", (0,), dtype, maxshape=(None,), chunks=(40_000,), **packing
            )
            for name, dtype in DSEC_TYPES.items()
        }
        index, count = [], 0
        for events in chunks:
            for name, column in columns.items():
                column.resize((count + len(events),))
                column[count:] = events[name].astype(column.dtype)
            edges = np.arange(len(index), events["t"][-1] // 1000 + 1) * 1000
            index += (count + np.searchsorted(events["t"], edges)).tolist()
            count += len(events)
        file.create_dataset("ms_to_idx", data=np.array(index, "u8"), **packing)
        file["t_offset"] = np.int64(DSEC_OFFSET)


def write_rvt(path, events, size):
    with h5py.File(path, "w") as file:
        for name, dtype in {"x": "u2", "y": "u2", "t": "i8", "p": "i2"}.items():
            file.create_dataset(f"events/{name}", data=events[name].astype(dtype), **BLOSC)
        file["events/width"], file["events/height"] = np.int32(size[0]), np.int32(size[1])


def write_dat(path, events, size=None):
    sides = f"% Height {size[1]}\n% Width {size[0]}\n" if size else ""
    x, y, t, p = (events[name].astype("<u4") for name in "xytp")
    header = f"% Data file containing Event2D events.\n% Version 2\n{sides}".encode()
    path.write_bytes(header + b"\x00\x08" + np.stack([t, x | y << 14 | p << 28], 1).tobytes())


def rectify_map(size):
    """A little zoom and a shift."""
    x, y = np.meshgrid(np.arange(size[0]), np.arange(size[1]))
    return np.stack([1.05 * x - 2, 1.05 * y + 1], -1).astype("f4")


def prophesee_boxes(rows):
    """From rows of t, x, y, w and h."""
    return np.array([(*row, i % 3, i, 0.5) for i, row in enumerate(rows)], PROPHESEE_BOX)

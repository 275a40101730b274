import numpy as np

from tests.io.files import save_bag
from tests.io.samples import arrays_of, random_events
from tests.io.test_prophesee import EVT2, evt2_words


def test_info_lists_extra_columns_and_the_unit_that_it_took(cli, tmp_path):
    np.save(path := tmp_path / "a.npy", np.rec.fromarrays(
        arrays_of(random_events(), label=np.zeros(500)).values(), names="x,y,t,p,label"
    ))  # fmt: skip
    printed = cli.succeeds("info", path).out
    assert printed.count("the column label") == 1
    assert "took microseconds; --time-unit overrides that" in printed


def test_info_counts_triggers_and_says_what_was_lost_once(cli, tmp_path):
    words = evt2_words(random_events()) + b"\1\0\0\xa0" * 3
    (path := tmp_path / "a.raw").write_bytes(EVT2 + words + b"\1")
    result = cli.succeeds("info", path)
    assert "3 triggers" in result.out
    assert (result.out + result.err).count("cut off") == 1


def test_info_takes_the_folder_of_a_ros2_bag(cli, tmp_path):
    path = save_bag(tmp_path / "run", {"/events": random_events(), "/log": "hi"}, "evt3")
    printed = cli.succeeds("info", path).out
    assert all(fact in printed for fact in ("ROS 2 bag", "500 (", "1 message on /log"))

"""The manual's `python` blocks run, page by page, and its links lead somewhere."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import tonic
import torch

from tests.recordings import DATA, GESTURE_SIZE, needs_data, write_five_byte_events
from tests.synthetic import random_events
from tests.training.runs import quick_run
from torchevdown import Funnel
from torchevdown.io import write
from torchevdown.training import datasets
from torchevdown.training.simulated import SimulatedGestures

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What each page's code must leave non-empty, where that is not `small`.
RESULTS = {
    "slayer": "counts",
    "datasets": "spikes",
    "command-line": "methods",
    "detection": "found",
}


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def gesture_sized():
    events = SimulatedGestures()[0][0]
    events["x"] += 32
    events["y"] += 32
    return events


def for_datasets(monkeypatch):
    monkeypatch.setattr(tonic.datasets, "NMNIST", datasets.NMNIST)  # It takes a few files.
    for digit in range(10):
        (folder := Path(f"data/NMNIST/Train/{digit}")).mkdir(parents=True)
        # The two-event sample comes out empty.
        for count in (2, 5000, 20_000):
            events = random_events(count, (34, 34), 300_000, digit)
            write_five_byte_events(folder / f"{count}.bin", events)
    return {}


def for_export(_):
    pytest.importorskip("nest")
    pytest.importorskip("spynnaker")
    events = gesture_sized()
    return {"events": events[events["t"] < 40_000]}


def for_live(_):
    pytest.importorskip("dv_processing")
    write("street.aedat4", gesture_sized(), GESTURE_SIZE)
    return {}


def for_slayer(_):
    Path("path/to").mkdir(parents=True)
    Path("path/to/TrainedFull").symlink_to(DATA / "slayer/nmnist")
    samples = [random_events(4000, (34, 34), 300_000, seed) for seed in range(4)]
    return {"samples": samples, "labels": torch.arange(4), "down": Funnel((34, 34), 2)}


def for_study(_):
    down, events = Funnel(GESTURE_SIZE, 4), gesture_sized()
    pairs = [(events, 0), (events[::2], 1)]
    model = SimpleNamespace(predict=lambda small: int(len(small) < 100))
    return {
        "down": down, "other_small": down(events)[::2], "training_set": pairs, "test_set": pairs,
        "train_my_model": lambda samples: model,
    }  # fmt: skip


def for_training(_):
    quick_run(Path("outputs/my-run"))
    return {"events": SimulatedGestures()[0][0]}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[needs_data] * (page.stem == "slayer"))
        for page in PAGES
        if code_of(page)
    ],
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("street.raw", gesture_sized(), GESTURE_SIZE)
    prepare = globals().get(f"for_{page.stem}", lambda _: {})
    names = {} if page.stem == "README" else {"events": gesture_sized(), **prepare(monkeypatch)}
    exec(compile(code_of(page), f"<{page.name}>", "exec"), names)
    assert len(names[RESULTS.get(page.stem, "small")]) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

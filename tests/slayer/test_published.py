import numpy as np
import pytest
import torch

from tests.recordings import DATA, DIGIT_SIZE, GESTURE_SIZE, digits, gestures, needs_data
from torchevdown.slayer import SpikeBatch, load_published


@needs_data
@pytest.mark.parametrize(("kind", "right"), [("nmnist", 100), ("gesture", 7)])
def test_published_weights_classify_every_test_sample(kind, right):
    network = load_published(DATA / "slayer" / kind)
    pairs = digits("Test") if kind == "nmnist" else [item[::-1] for item in gestures().items()]
    samples, labels = zip(*pairs, strict=True)
    size = DIGIT_SIZE if kind == "nmnist" else GESTURE_SIZE
    with torch.no_grad():
        counts = network(SpikeBatch.from_events(samples, size, network.steps))
    assert len(labels) == right and counts.argmax(1).tolist() == list(labels)


def test_a_file_lists_weights_by_neuron_then_polarity_row_and_column(tmp_path):
    lines = ["0"] * (512 * 2312)
    lines[np.ravel_multi_index((5, 1, 20, 3), (512, 2, 34, 34))] = "8"
    (tmp_path / "NMNISTFc1.txt").write_text("\n".join(lines))
    (tmp_path / "NMNISTFc2.txt").write_text("2\n" * 5120)
    assert load_published(tmp_path).layers[0].weight.nonzero().tolist() == [[20, 3, 1, 5]]


def test_a_wrong_folder_is_told_which_files_it_needs(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"NMNISTFc1\.txt.*conv1\.txt"):
        load_published(tmp_path / "missing")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"2\n4\n", "holds 2 weights"), (b"\x80\x04K\x01.", "not a text file")]
)
def test_a_damaged_file_is_named(tmp_path, content, cause):
    for name in ("NMNISTFc1.txt", "NMNISTFc2.txt"):
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"NMNISTFc1.txt .*{cause}"):
        load_published(tmp_path)

import inspect

import pytest

from tests.export.samples import SIZE, needs_spynnaker
from tests.synthetic import events_of, in_output_order, random_events, rows_of
from torchevdown import LIFPool
from torchevdown.export import LiveLink, to_pynn


class FakeConnection:
    def __init__(self, receive_labels, send_labels):
        self.sent = {label: [] for label in send_labels}
        self.callbacks = {label: [] for label in receive_labels}

    def add_send_label(self, label):
        self.sent[label] = []

    def add_receive_label(self, label):
        self.callbacks[label] = []

    def add_receive_callback(self, label, live_event_callback, translate_key=True):
        self.callbacks[label].append(live_event_callback)

    def send_spikes(self, label, neuron_ids, send_full_keys=False):
        assert send_full_keys or max(neuron_ids) < 2**16
        self.sent[label] += neuron_ids

    def fire(self, step, neurons, label="torchevdown_output"):
        for callback in self.callbacks[label]:
            callback(label, step, neurons)


@pytest.fixture
def connection():
    return FakeConnection(**LiveLink.labels())


@pytest.mark.parametrize(
    ("width", "height", "sources"),
    [(128, 128, [1, 262, 2 * 128 * 128 - 1]), (346, 260, [1, 0, 2 * 87 * 65 - 1])],
    ids=["by-pixel", "by-cell"],
)
def test_events_reach_their_sources(connection, width, height, sources):
    link = LiveLink(LIFPool((width, height), 4), connection)
    link.send(events_of([(0, 0, 5, 1), (3, 1, 6, 0), (width - 1, height - 1, 7, 1)]))
    link.send(events_of([]))
    with pytest.raises(ValueError, match=f"outside the {width}x{height} sensor"):
        link.send(events_of([(1, 1, 8, 1), (width, 0, 9, 1)]))
    assert list(connection.sent.values()) == [sources]


def test_spikes_come_back_once_as_sorted_events(connection):
    link = LiveLink(LIFPool(SIZE, 4, dt=1000), connection, origin=10**15)
    connection.fire(7, [23, 0])
    connection.fire(2, [11])
    assert rows_of(link.receive()) == [
        (1, 1, 10**15 + 3000, 1),
        (0, 0, 10**15 + 8000, 0),
        (3, 2, 10**15 + 8000, 1),
    ]
    assert len(link.receive()) == 0


@needs_spynnaker
def test_the_fake_has_the_real_connections_arguments():
    from spynnaker.pyNN.connections import SpynnakerLiveSpikesConnection as Real

    for name in ("add_send_label", "add_receive_label", "add_receive_callback", "send_spikes"):
        real, fake = (inspect.signature(getattr(cls, name)) for cls in (Real, FakeConnection))
        assert list(real.parameters) == list(fake.parameters)
    assert set(LiveLink.labels()) <= set(inspect.signature(Real).parameters)


@needs_spynnaker
def test_the_live_layer_has_the_links_labels_and_wiring(virtual_spynnaker, connection):
    down = LIFPool(SIZE, 4, dt=1000)
    layer = to_pynn(down, virtual_spynnaker, live=True)
    virtual_spynnaker.run(10)
    wiring = [{pre: post for pre, post, _ in p.get("weight", "list")} for p in layer.projections]
    virtual_spynnaker.end()

    link = LiveLink(down, connection)
    link.send(events_of([(13, 5, 0, 1)]))
    (source,) = connection.sent[layer.source.label]
    assert connection.callbacks[layer.output.label]
    for step, targets in enumerate(wiring):
        connection.fire(step, [targets[source]])
    assert rows_of(link.receive()) == [(3, 1, 1000, 1), (3, 1, 2000, 0)]


@needs_spynnaker
@pytest.mark.parametrize(
    ("size", "factor", "options", "parts"),
    [
        ((1280, 720), 4, {}, (29, 29)),
        ((240, 180), 8, {"per_cell": False, "by_polarity": True}, (3, 2)),
    ],
)
def test_a_split_layer_gets_each_event_to_its_cell(
    virtual_spynnaker, connection, size, factor, options, parts
):
    down = LIFPool(size, factor, mutual=False, dt=1000)
    layer = to_pynn(down, virtual_spynnaker, live=True, **options)
    virtual_spynnaker.end()
    assert (len(layer.sources), len(layer.outputs)) == parts
    with pytest.raises(ValueError, match=rf"its {parts[0]} parts are in layer.sources"):
        _ = layer.source

    link, events = LiveLink(layer, connection), random_events(500, size, 100)
    link.send(events)
    # Each neuron answers each spike that the projections, as built, would bring it.
    for projection in layer.projections:
        rows = projection._synapse_information.connector.conn_list[:, :2].astype(int)
        targets, sent = dict(rows.tolist()), connection.sent[projection.pre.label]
        connection.fire(0, [targets[s] for s in sent if s in targets], projection.post.label)
    wanted = [(x // factor, y // factor, 1000, on) for x, y, _, on in rows_of(events)]
    assert rows_of(link.receive()) == in_output_order(wanted)

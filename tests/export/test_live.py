import inspect

import pytest

from tests.export.samples import SIZE, busy_events, needs_spynnaker
from tests.synthetic import events_of, rows_of
from torchevdown import LIFPool
from torchevdown.export import LiveLink, map_to_board, to_pynn


class FakeConnection:
    def __init__(self, receive_labels, send_labels):
        self.sent = {label: [] for label in send_labels}
        self.callbacks = {label: [] for label in receive_labels}

    def add_receive_callback(self, label, live_event_callback, translate_key=True):
        self.callbacks[label].append(live_event_callback)

    def send_spikes(self, label, neuron_ids, send_full_keys=False):
        assert send_full_keys or max(neuron_ids) < 2**16
        self.sent[label] += neuron_ids

    def fire(self, step, neurons):
        for label, callbacks in self.callbacks.items():
            for callback in callbacks:
                callback(label, step, neurons)


@pytest.fixture
def connection():
    return FakeConnection(**LiveLink.labels())


def test_events_reach_their_pixels_sources(connection):
    link = LiveLink(LIFPool((346, 260), 4), connection)
    link.send(events_of([(0, 0, 5, 1), (3, 1, 6, 0), (345, 259, 7, 1)]))
    link.send(events_of([]))
    with pytest.raises(ValueError, match="outside the 346x260 sensor"):
        link.send(events_of([(1, 1, 8, 1), (346, 0, 9, 1)]))
    assert list(connection.sent.values()) == [[1, 698, 2 * 346 * 260 - 1]]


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

    for name in ("add_receive_callback", "send_spikes"):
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
def test_the_live_path_maps_with_one_injector():
    report = map_to_board(LIFPool(SIZE, 4, dt=1000), busy_events(), live=True)
    assert (report.mapping.source_cores, report.synapses) == (1, 4 * 14 * 10)
    # One more than a recording's five: the core that sends spikes to the host.
    assert report.mapping.system_cores == 6

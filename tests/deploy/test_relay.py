"""The way from a worker on another host to the spool, through vLLM's own queue and messages."""

import itertools
import queue
import threading
import time
from types import SimpleNamespace as Fields

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.probe import relay
from specviz.probe.relay import Parcel, QueueOutlet, Receiver
from specviz.wire import spool


def numbered(numbers):
    return [spool.encode({"kind": "test", "number": number}) for number in numbers]


def eventually(read):
    deadline = time.monotonic() + 30
    while not (found := read()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return found


def spooled(folder, engine):
    """The numbers of the records in the spool, and how many it says were lost."""
    records = list(spool.read(folder, {engine: (0, 0, 0)}, None).records())
    numbers = [record["number"] for record in records if record["kind"] == "test"]
    return numbers, sum(record["dropped"] for record in records if record["kind"] == "trouble")


def parcel(frames_before, frames=(), status=None):
    return msgspec.msgpack.encode(Parcel(frames_before, frames, status))


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=8))
def test_every_frame_arrives_in_order_or_is_counted_as_lost(tmp_path_factory, sent):
    folder = tmp_path_factory.mktemp("spool")
    receiver, count, arrived = Receiver(folder, 3), 0, []
    for size, arrives in sent:
        if arrives:
            receiver.put(parcel(count, numbered(range(count, count + size))))
            arrived += range(count, count + size)
        count += size
    receiver.put(parcel(count, status={"setup": "done"}))
    assert eventually(lambda: spool.read_statuses(folder)) == {3: {"setup": "done"}}
    assert spooled(folder, 3) == (arrived, count - len(arrived))


def test_a_stalled_disk_neither_stops_the_servers_loop_nor_hides_the_loss(tmp_path, monkeypatch):
    disk, append = threading.Event(), spool.Writer.append
    monkeypatch.setattr(spool.Writer, "append", lambda *args: disk.wait() and append(*args))
    receiver, count = Receiver(tmp_path, 0), 2 * relay.MAX_WAITING_PARCELS
    for number in range(count):
        receiver.put(parcel(number, numbered([number])))
    disk.set()
    last = parcel(count, status={"setup": "done"})
    eventually(lambda: receiver.put(last) or spool.read_statuses(tmp_path))
    numbers, lost = spooled(tmp_path, 0)
    assert len(numbers) <= relay.MAX_WAITING_PARCELS + 1
    assert len(numbers) + lost == count


def test_a_spool_that_cannot_be_written_for_a_while_is_used_again(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(relay.logger, "warning", lambda *words: warnings.append(words))
    folder = tmp_path / "late"
    receiver = Receiver(folder, 0)
    receiver.put(parcel(0, numbered([0, 1])))
    eventually(lambda: warnings)
    folder.mkdir()
    receiver.put(parcel(2, numbered([2]), {"setup": "done"}))
    eventually(lambda: spool.read_statuses(folder))
    assert spooled(folder, 0) == ([2], 2)


def test_records_cross_vllms_queue_and_output_messages(tmp_path):
    pytest.importorskip("vllm")
    from vllm.v1.engine import EngineCoreOutputs
    from vllm.v1.engine.core_client import _process_utility_output
    from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

    from specviz.probe.engine_core import forward
    from specviz.probe.frontend import StandingCall

    pending, core = {}, Fields(output_queue=queue.Queue())
    call = StandingCall(pending, Receiver(tmp_path, 1))

    def deliver_until(done):
        while not done():
            client, outputs = core.output_queue.get(timeout=30)
            assert client == 0
            sent = MsgpackEncoder().encode(outputs)
            reply = MsgpackDecoder(EngineCoreOutputs).decode(sent).utility_output
            _process_utility_output(reply, pending)

    message_queue = relay.open_queue(Fields(use_ray=False, nnodes_within_dp=1))
    handle = message_queue.export_handle()
    assert handle.remote_subscribe_addr.startswith("tcp://127.0.0.1:")
    outlet = QueueOutlet(message_queue)
    outlet.set_status({"setup": {"path": tmp_path}})
    outlet.start()
    outlet.append(numbered([0]))  # Nobody has connected yet.
    forward(core, handle, call.call_id)
    deliver_until(lambda: spool.read_statuses(tmp_path))
    assert spool.read_statuses(tmp_path) == {1: {"setup": {"path": str(tmp_path)}}}
    for start, stop in itertools.pairwise([1, 2, 5, 300]):
        outlet.append(numbered(range(start, stop)))
    outlet.set_status({"error": "given up"})
    deliver_until(lambda: "error" in spool.read_statuses(tmp_path)[1])
    assert spooled(tmp_path, 1) == (list(range(1, 300)), 1)

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz import wire
from specviz.wire import frames, spool


def numbered(*numbers):
    return [frames.encode({"n": number}) for number in numbers]


def read_all(folder, cursor, reader=None):
    numbers, lost = [], 0
    while True:
        page = spool.read(folder, {0: cursor}, reader)
        numbers += [record["n"] for record in page.records()]
        lost, cursor = lost + page.lost, page.cursors[0]
        if page.caught_up:
            return numbers, lost, cursor


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), max_size=40))
def test_a_reader_gets_each_record_once_or_is_told_that_it_is_lost(writes):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "SEGMENT_BYTES", 100)
        patch.setattr(spool, "READ_BYTES", 30 + len(writes))
        patch.setattr(spool, "MAX_SEGMENTS", 3)
        folder = Path(name)
        writer, cursor = spool.Writer(folder, 0), spool.end(folder, 0)
        got, lost, written = [], 0, 0
        for count, then_read in [*writes, (1, True)]:
            writer.append(numbered(*range(written, written + count)))
            written += count
            assert len(list(folder.iterdir())) <= 3
            if then_read:
                numbers, missed, cursor = read_all(folder, cursor)
                got, lost = got + numbers, lost + missed
        assert got == sorted(set(got))
        assert len(got) + lost == written
        assert lost == 0 or not all(then_read for _, then_read in writes)
        assert spool.end(folder, 0) == cursor
        writer.close()


def test_half_a_frame_waits_for_its_other_half(tmp_path):
    writer, start = spool.Writer(tmp_path, 0), spool.end(tmp_path, 0)
    writer.append(numbered(0, 1))
    segment = next(tmp_path.iterdir())
    whole = segment.read_bytes()
    segment.write_bytes(whole[:-2])
    numbers, _, cursor = read_all(tmp_path, start)
    segment.write_bytes(whole)
    assert (numbers, read_all(tmp_path, cursor)[0]) == ([0], [1])


def test_records_that_a_full_disk_refused_count_as_lost(tmp_path):
    writer, start = spool.Writer(tmp_path, 0), spool.end(tmp_path, 0)
    writer.append(numbered(0))
    writer.close()
    (tmp_path / "engine-0.1.frames").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        writer.append(numbered(1, 2))
    (tmp_path / "engine-0.1.frames").unlink()
    writer.append(numbered(3))
    assert read_all(tmp_path, start)[:2] == ([0, 3], 2)


@given(
    st.sampled_from(["chatcmpl-{}", "cmpl-{}-0"]),
    st.sampled_from(["", "-0a1b2c3d", "-12345678"]),
    st.none() | st.integers(0, 20),
    st.integers(0, 10**6),
)
def test_a_request_is_recognised_whatever_vllm_adds_to_its_id(form, suffix, choice, number):
    ours = wire.request_id(wire.reader_tag("s"), "probs", number)
    worker_id = ("" if choice is None else f"{choice}_") + form.format(ours) + suffix
    assert wire.parse_worker_id(worker_id) == (ours, wire.reader_tag("s"), "probs", choice or 0)


@given(st.none() | st.integers(0, 20), st.sampled_from(["chatcmpl-{}", "cmpl-{}-0"]))
def test_a_request_whose_id_a_proxy_replaced_is_recognised_by_its_argument(choice, form):
    ours = wire.request_id(wire.reader_tag("s"), "tokens", 7)
    worker_id = ("" if choice is None else f"{choice}_") + form.format("5f2c-41") + "-0a1b2c3d"
    found = wire.parse_worker_id(wire.tagged_id(worker_id, ours))
    assert found == (ours, wire.reader_tag("s"), "tokens", choice or 0)
    assert {wire.tagged_id(worker_id, other) for other in (None, 7, "x", ours + "-x")} == {
        worker_id
    }


def test_a_reader_sees_only_the_frames_that_its_secret_unlocks(tmp_path):
    writer, start = spool.Writer(tmp_path, 0), spool.end(tmp_path, 0)
    readers = [wire.reader_tag("a"), wire.reader_tag("b"), frames.WATCHERS, frames.EVERYONE]
    writer.append([frames.encode({"n": n}, reader) for n, reader in enumerate(readers)])
    assert read_all(tmp_path, start, wire.reader_tag("a"))[0] == [0, 3]
    assert read_all(tmp_path, start, wire.reader_tag(wire.reader_tag("a")))[0] == [3]
    assert read_all(tmp_path, start)[0] == [0, 1, 2, 3]


def test_a_cursor_that_points_into_a_frame_is_refused(tmp_path):
    writer, (segment, _, _) = spool.Writer(tmp_path, 0), spool.end(tmp_path, 0)
    # A client's token ids may look like a frame's head.
    bait = frames.encode({"pad": bytes(60)})[: frames.HEAD_BYTES]
    own = frames.encode({"ids": bait}, wire.reader_tag("a"))
    writer.append([own, frames.encode({"n": "secret" * 20}, wire.reader_tag("b"))])
    for offset in range(1, spool.MARKER_BYTES + len(own)):
        with pytest.raises(ValueError, match="start of a frame"):
            spool.read(tmp_path, {0: (segment, offset, 0)}, wire.reader_tag("a"))

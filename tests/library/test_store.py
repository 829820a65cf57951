"""Names, notes and the trash, also under several processes at once."""

import io
import multiprocessing
import os
import random
import time
from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.errors import InputError
from specviz.library import labels, saved_runs, store, trash
from specviz.trace.file import parse_trace, to_bytes
from specviz.trace.journal import Journal
from tests.trace.scripted import events, trace_of

SCRIPT = [([], 0, 1), ([2, 3], 1, 4)]
RUN = to_bytes(trace_of(SCRIPT))
# Forking spares each process the imports; none of them uses the parent's threads.
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.fixture(autouse=True)
def key(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECVIZ_DATA", str(tmp_path))
    return saved_runs.add(RUN, "run")


def saved():
    return {run.key: run for run in saved_runs.list_runs() if run.kind == "saved"}


def side_by_side(*jobs):
    processes = [FORK.Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(jobs)


@settings(max_examples=15)
@given(st.text(max_size=40).map(lambda name: f"a{name}b"), st.text())
def test_a_name_and_notes_show_and_travel_and_the_file_is_untouched(key, name, notes):
    labels.rename(key, name)
    labels.annotate(key, notes)
    run = saved()[key]
    exported = parse_trace(io.BytesIO(to_bytes(saved_runs.load(run.path))), "exported")
    for header in (run.header, exported.header):
        assert (header.name, header.notes) == (" ".join(name.split()), notes.strip())
    assert run.path.read_bytes() == RUN


def test_an_empty_or_unreadable_label_leaves_the_runs_own_name(key):
    labels.rename(key, "mine")
    labels.rename(key, " ")
    assert saved()[key].header.name is None
    labels.path_of(key).write_text("{")
    assert saved()[key].header.name is None
    with pytest.raises(InputError, match="120 characters"):
        labels.rename(key, "x" * 121)


@pytest.mark.parametrize("odd", ["saved/../runs", "sweep/..", "table/", "example/eagle3", "saved"])
def test_a_key_is_never_a_path(odd):
    for change in (labels.rename, trash.delete):
        with pytest.raises(InputError, match="no longer in the library"):
            change(odd, "x")
    with pytest.raises(InputError, match="no longer in the trash"):
        trash.restore("../runs")


def test_delete_and_undo(key):
    labels.rename(key, "mine")
    ticket = trash.delete(key, "mine")
    assert not saved()
    assert [(one.ticket, one.title) for one in trash.contents()] == [(ticket, "mine")]
    assert saved_runs.add(RUN, "again") == key
    assert saved()[key].header.name is None
    trash.restore(ticket)
    assert (saved()[key].header.name, trash.contents()) == ("mine", [])


def test_undo_never_replaces_another_file(key):
    path, ticket = saved()[key].path, trash.delete(key, "mine")
    path.write_bytes(b"newer")
    with pytest.raises(InputError, match="Delete that first"):
        trash.restore(ticket)
    assert (path.read_bytes(), len(trash.contents())) == (b"newer", 1)


def test_only_old_trash_and_abandoned_halves_are_cleared(key, tmp_path):
    ticket = trash.delete(key, "recent")
    (tmp_path / "trash" / "20200101-000000-0123abcd").mkdir()
    old, fresh = (saved_runs.runs_dir() / f".{name}.partial" for name in ("old", "fresh"))
    old.touch(), fresh.touch(), os.utime(old, (0, 0))
    trash.empty(timedelta(trash.KEPT_DAYS))
    assert [one.ticket for one in trash.contents()] == [ticket]
    assert list(saved_runs.runs_dir().iterdir()) == [fresh]
    trash.empty()
    assert not trash.contents()


def test_a_damaged_file_is_listed_with_its_cause_and_can_be_deleted():
    (saved_runs.runs_dir() / "cut.specviz").write_bytes(RUN[:200])
    (damaged,) = saved_runs.list_damaged()
    assert damaged.cause.startswith("cut.specviz is damaged or cut short")
    trash.delete(damaged.key, "cut")
    assert not saved_runs.list_damaged()


def test_a_run_that_another_process_records_is_renamed_but_not_deleted():
    path, written = saved_runs.new_run_path(), FORK.Event()
    key = saved_runs.saved_key(path)

    def record():
        journal = Journal(path)
        for event in list(events(SCRIPT))[:-1]:
            journal.append(event)
        written.set()
        time.sleep(600)

    recorder = FORK.Process(target=record)
    recorder.start()
    try:
        assert written.wait(60)
        labels.rename(key, "live")
        with pytest.raises(InputError, match="still being recorded"):
            trash.delete(key, "live")
    finally:
        recorder.kill()
        recorder.join()
    with saved()[key].path.open("rb"):
        trash.restore(trash.delete(key, "live"))
    trace = saved_runs.load(saved()[key].path)
    assert (trace.header.name, len(trace.rounds)) == ("live", len(SCRIPT))


def test_one_process_naming_and_one_noting_lose_no_edit(key):
    def edit(change, field):
        for number in range(40):
            change(key, str(number))
            assert getattr(labels.read(key), field) == str(number)

    side_by_side(lambda: edit(labels.rename, "name"), lambda: edit(labels.annotate, "notes"))
    assert labels.read(key) == labels.Label(name="39", notes="39")


def churn(key, seed, rounds):
    chance = random.Random(seed)
    changes = [
        lambda: labels.rename(key, f"by {seed}"),
        lambda: trash.delete(key, "run"),
        lambda: [trash.restore(one.ticket) for one in trash.contents()],
    ]
    for _ in range(rounds):
        with suppress(InputError):
            chance.choice(changes)()
        assert not saved_runs.list_damaged()


def assert_whole_after_restoring(key):
    for one in trash.contents():
        trash.restore(one.ticket)
    assert [path.read_bytes() for path in store.files_of(key)] == [RUN]
    assert labels.read(key).notes == "kept"


def test_processes_that_rename_delete_and_restore_at_once_damage_nothing(key):
    labels.annotate(key, "kept")
    side_by_side(*(lambda seed=seed: churn(key, seed, 60) for seed in range(3)))
    assert_whole_after_restoring(key)


def test_a_process_killed_at_any_moment_damages_nothing(key):
    labels.annotate(key, "kept")
    for seed in range(10):
        process = FORK.Process(target=churn, args=(key, seed, 10**9))
        process.start()
        time.sleep(0.03 + seed * 0.007)
        process.kill()
        process.join()
        assert_whole_after_restoring(key)

"""The watcher against servers that fail on cue. test_live.py has it against real vLLM."""

import resource
import signal
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.fleet import PAGE, ROUNDS, Fleet
from specviz.cli import main
from specviz.engine.watch.history import History
from specviz.engine.watch.scrape import parse_scrape
from specviz.runs.files import parse_file
from specviz.series.folder import WatchState, read_series, read_state
from specviz.series.writing import FolderWriter
from tests.diagnose.kit import found
from tests.watch.kit import watching

QUICKLY = ("--interval", "0.1")


@pytest.fixture
def fleet():
    with Fleet() as servers:
        threading.Thread(target=servers.serve_forever, daemon=True).start()
        yield servers
        servers.shutdown()


def test_a_real_page_is_read_as_the_importer_reads_it():
    scrape, [imported] = parse_scrape(PAGE), parse_file(PAGE.encode(), "metrics.prom")
    [counts] = scrape.engines.values()
    assert counts["rounds"] == imported.tally.rounds > 0
    assert counts["accepted"] == imported.tally.accepted
    assert counts["first_kept"] == imported.tally.accepted_at[0]
    assert counts["output_tokens"] == imported.workload.output_tokens
    assert counts["requests"] == imported.workload.requests
    assert (scrape.model, scrape.num_speculative_tokens) == (imported.model, 4)


@given(st.integers(0, len(PAGE)), st.text(max_size=20))
def test_a_damaged_page_is_read_or_refused(cut, noise):
    try:
        assert parse_scrape(PAGE[:cut] + noise + PAGE[cut + 7 :]).engines
    except ValueError:
        assert "vllm:" in PAGE[:cut] + PAGE[cut + 7 :]


def test_a_fall_on_one_server_is_told_exported_and_diagnosed(fleet, tmp_path):
    with watching(tmp_path / "w", *map(fleet.url, range(3)), *QUICKLY) as watcher:
        watcher.saves(20)
        assert not watcher.said("Alarm")
        fleet[1].length = 1.02
        assert "/1" in watcher.says("Alarm", "was 3.0", "and then 1.0")
        fallen = watcher.samples("specviz_acceptance_fallen")
        assert [one.labels["server"][-2:] for one in fallen if one.value] == ["/1"]
        finding = found("R24", watcher.folder)
        assert finding.severity == "error"
        fleet[1].length = 3.0
        watcher.says("Ended: acceptance is back")
        assert watcher.stop() == 0
    assert not read_state(watcher.folder).running


def test_an_outage_is_a_gap_and_a_restart_is_no_negative_count(fleet, tmp_path):
    with watching(tmp_path / "w", fleet.url(0), fleet.url(1), *QUICKLY) as watcher:
        watcher.saves(3)
        fleet[0].answers = False
        watcher.says("503")
        watcher.saves(3)
        assert sorted(one.value for one in watcher.samples("specviz_up")) == [0, 1]
        with fleet.lock:
            fleet[0].restart()
            fleet[0].answers = True
        watcher.says("/0 restarted")
        watcher.saves(3)
        assert watcher.stop(signal.SIGTERM) == 0
    series = read_series(watcher.folder)
    gap, restart = series.events
    assert (gap.kind, restart.kind, gap.server[-2:]) == ("gap", "restart", "/0")
    own = series.engines[gap.server]
    assert not own["at_s"].between(gap.at_s, gap.until_s, inclusive="left").any()
    assert set(series.windows["rounds"]) == {ROUNDS}
    assert not watcher.said("Alarm")


def test_a_killed_watcher_loses_no_window_and_remembers_the_usual_level(fleet, tmp_path):
    with watching(tmp_path / "w", fleet.url(0), *QUICKLY) as first:
        first.saves(20)
        [counted] = first.samples("specviz_rounds_total")
        first.stop(signal.SIGKILL)
    kept = read_series(first.folder).windows
    assert kept["rounds"].sum() >= counted.value
    with next(first.folder.glob("*.jsonl")).open("a") as journal:
        journal.write('\n{"windows":[{"at_s":17')
    fleet[0].length = 1.5
    with watching(first.folder, fleet.url(0), *QUICKLY) as second:
        second.says("Alarm", "and then 1.")
    series = read_series(first.folder)
    assert series.windows[: len(kept)].equals(kept)
    assert [(event.kind, event.text) for event in series.events] == [
        ("gap", "Nothing was watching.")
    ]


def test_windows_wait_for_room_on_a_full_disk(fleet, tmp_path):
    with watching(tmp_path / "w", fleet.url(0), *QUICKLY) as watcher:
        watcher.saves(3)
        unlimited = resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE)
        size = next(watcher.folder.glob("*.jsonl")).stat().st_size
        resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, (size + 500, unlimited[1]))
        watcher.says("cannot be written")
        watcher.until(lambda: watcher.samples("specviz_unwritten_windows")[0].value > 5)
        resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, unlimited)
        watcher.says("written again")
        watcher.stop()
    windows = read_series(watcher.folder).windows
    assert windows["at_s"].is_unique
    ends = (windows["at_s"] + windows["duration_s"]).to_numpy()
    assert windows["at_s"][1:].to_numpy() == pytest.approx(ends[:-1], abs=0.002, rel=0)


def test_the_budget_takes_requests_first_and_the_newest_windows_last(tmp_path):
    (tmp_path / "requests").mkdir()
    (tmp_path / "requests" / "1-2-a.specviz").write_bytes(bytes(50_000))
    writer, state = FolderWriter(tmp_path, 100_000), WatchState(interval_s=10)
    for hour in range(60):
        writer.add(3600 * hour, {"windows": [{"at_s": 3600 * hour, "engine": "a"}]}, state)
        assert sum(path.stat().st_size for path in tmp_path.rglob("[0-9]*")) <= 100_000
    assert not list((tmp_path / "requests").iterdir())
    hours = (read_series(tmp_path).windows["at_s"] / 3600).tolist()
    assert hours == list(range(60 - len(hours), 60))
    assert 3 < len(hours) < 60


def test_the_budget_holds_while_a_journal_and_its_parquet_files_both_exist(tmp_path, monkeypatch):
    sizes, unlink = [], Path.unlink

    def measure_first(path, **options):
        sizes.append(sum(one.stat().st_size for one in tmp_path.glob("[0-9]*")))
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", measure_first)
    writer, state = FolderWriter(tmp_path, 200_000), WatchState(interval_s=10)
    for at_s in range(300):
        windows = [{"at_s": at_s, "engine": str(n), "rounds": at_s * n} for n in range(64)]
        writer.add(at_s, {"windows": windows}, state)
    assert read_series(tmp_path).windows["at_s"].min() > 0
    assert 150_000 < max(sizes) <= 200_000


def test_history_stops_growing_and_keeps_its_sums():
    history, sizes = History(), []
    for moment in range(80_000):
        history.add([{"at_s": 10 * moment, "duration_s": 10, "engine": "a", "rounds": 7}])
        if moment in (5000, 70_000, 79_999):
            windows = history.windows(["a"])
            assert 10 * windows["rounds"].sum() == 7 * windows["duration_s"].sum()
            assert windows["accepted"].isna().all()
            sizes.append((len(windows), windows["duration_s"].sum()))
    assert sizes[0][1] == 50_010
    assert all(rows < 900 and seconds > 7 * 86_400 for rows, seconds in sizes[1:])


def test_a_load_balancer_is_named(fleet, tmp_path):
    page = fleet[0].page
    fleet[0].page = lambda: fleet[0].restart() or page()
    with watching(tmp_path / "w", fleet.url(0), *QUICKLY) as watcher:
        watcher.says("load balancer")
    assert not len(read_series(watcher.folder).windows)


def test_a_server_with_no_counters_is_named(fleet, tmp_path):
    fleet[0].page = lambda: "<html>Sign in</html>"
    with watching(tmp_path / "w", fleet.url(0), *QUICKLY) as watcher:
        watcher.says("--disable-log-stats")


def test_two_watchers_do_not_share_a_folder(fleet, tmp_path, capsys):
    with watching(tmp_path / "w", fleet.url(0), *QUICKLY) as watcher:
        watcher.saves(1)
        assert main(["watch", fleet.url(0), "-o", str(watcher.folder)]) == 2
    assert "Another watcher" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "Give the address"),
        (["ftp://x"], "not a server's address"),
        (["URL", "--budget", "5"], "500M"),
        (["URL", "--interval", "0.01"], "0.1 to 600"),
        (["URL", "--listen", "http"], "needs a port"),
        (["URL", "-o", "FOLDER"], "other than a watch"),
        (["URL", "--baseline", "traces/eagle3.specviz"], "No baseline"),
    ],
)
def test_bad_input(words, cause, fleet, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    given = [{"URL": fleet.url(0), "FOLDER": str(tmp_path)}.get(word, word) for word in words]
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(["watch", *given]))
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]

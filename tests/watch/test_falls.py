"""Falls in seeded series, and in logs. `benchmarks.alarms` has the same at full size."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.alarms import WINDOW_S, detection, false_alarms, simulate
from specviz.analysis.watch.falls import falls_in
from specviz.analysis.watch.health import health_of
from specviz.cli import main
from specviz.runs.files import open_file, parse_file
from specviz.series.model import Series
from tests.diagnose.kit import alarms, counted, found, passes

SHARED = Path(os.environ.get("SPECVIZ_SHARED", "no such folder"))
WINDOW = (
    "INFO 03-04 {at} [loggers.py:1] Engine {engine:03}: Avg prompt throughput: 0.0 tokens/s, Avg "
    "generation throughput: {speed:.1f} tokens/s, Running: {running} reqs, Waiting: 0 reqs, GPU KV "
    "cache usage: 5.0%, Prefix cache hit rate: 0.0%\n"
    "INFO 03-04 {at} [metrics.py:1] SpecDecoding metrics: Mean acceptance length: {length:.2f}, "
    "Accepted throughput: 1.00 tokens/s, Drafted throughput: 1.00 tokens/s, Accepted: {accepted} "
    "tokens, Drafted: 2000 tokens, Per-position acceptance rate: {first:.3f}, {second:.3f}, Avg "
    "Draft acceptance rate: {rate:.1f}%\n"
)


def log(*engines, running=lambda window: 8):
    """Each engine is a list of accepted lengths at N=2, one for each window."""
    lines = []
    for window, lengths in enumerate(zip(*engines, strict=True)):
        at = f"10:{window // 6:02}:{window % 6}0"
        for engine, length in enumerate(lengths):
            kept = round(1000 * (length - 1))
            shares = {"first": 0.6 * kept / 1000, "second": 0.4 * kept / 1000, "rate": kept / 20}
            load = {"speed": 100 * length, "running": running(window)}
            lines.append(
                WINDOW.format(at=at, engine=engine, length=length, accepted=kept, **shares, **load)
            )
    return parse_file("".join(lines).encode(), "server.log")


def test_falls_by_a_fifth_are_found_within_three_windows():
    assert detection(users=32, trials=40).within_three >= 0.95


@pytest.mark.parametrize("users", [1, 8])
@pytest.mark.parametrize("scheduled", [False, True])
def test_nights_and_schedules_raise_no_alarm(users, scheduled):
    assert false_alarms(0, users, days=2, scheduled=scheduled) == 0


@settings(max_examples=20)
@given(st.integers(20, 100), st.floats(0.4, 0.7), st.integers(0, 1000))
def test_a_fall_is_dated(at, scale, seed):
    windows = simulate(seed, np.full(130, 32), np.where(np.arange(130) < at, 1, scale))
    [fall] = falls_in(windows)
    assert (fall.at_s, fall.until_s, fall.slow) == (at * WINDOW_S, None, False)


def test_a_slow_slide_is_found_and_called_one():
    scale = np.concatenate([np.ones(200), np.linspace(1, 0.6, 800)])
    [incident] = health_of(Series(simulate(1, np.full(1000, 16), scale), "run")).incidents
    assert incident.fall.slow
    assert "slid from 2.8" in incident.text


def test_a_fall_under_a_schedule_is_still_found():
    n = np.where(np.arange(200) // 20 % 2, 1, 4)
    [fall] = falls_in(simulate(2, np.full(200, 16), np.where(np.arange(200) < 150, 1, 0.5), n))
    assert fall.at_s == 150 * WINDOW_S


def test_a_collapse_in_a_log_is_an_error_with_its_time():
    finding = found("R24", log([2.5] * 5 + [1.0] * 5))
    assert finding.severity == "error"
    assert "was 2.50, and then 1.00 from 10:00:50 on 03-04" in finding.evidence
    assert "load and the context length did not change" in finding.evidence


def test_a_partial_fall_says_that_load_changed_with_it():
    finding = found("R24", log([2.5] * 8 + [1.9] * 8, running=lambda w: 8 if w < 8 else 40))
    assert finding.severity == "warning"
    assert "from 8.0 to 40.0 requests in flight" in finding.evidence


def test_a_steady_log_passes():
    assert passes("R24", log([2.5, 2.4, 2.55, 2.45] * 4))


def test_a_dead_engine_among_its_peers():
    finding = found("R25", log(*[[2.5] * 3] * 3, [1.01] * 3))
    assert finding.severity == "error"
    assert "003 is at an accepted length of 1.01" in finding.evidence
    assert passes("R25", log(*[[2.5] * 3] * 3, [2.45] * 3))


def test_a_weak_drafter_is_a_warning():
    assert found("R28", counted(5000, 1100, 100)).severity == "warning"
    assert passes("R28", counted(5000, 3500, 2000))


def test_the_published_range_stands_beside_a_known_pair():
    known = counted(5000, 4000, 3000, 2000, model="Qwen/Qwen3-8B", method="eagle3")
    finding = found("R30", known)
    assert "2.80" in finding.evidence
    assert "text" in finding.evidence + finding.cause
    assert found("R30", counted(5000, 4000, 3000, 2000, model="mine", method="eagle3")) is None


def test_what_was_not_checked_is_printed_on_request(examples, capsys):
    main(["diagnose", str(examples / "eagle3.specviz")])
    brief = capsys.readouterr().out
    main(["diagnose", str(examples / "eagle3.specviz"), "--verbose"])
    assert "R13" in capsys.readouterr().out
    assert "R13" not in brief


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs SPECVIZ_SHARED")
@pytest.mark.parametrize(
    ("name", "rule", "severity", "words"),
    [
        ("collapse_over_time.log", "R24", "error", "3.10, and then 1.00 from 10:00:40"),
        ("one_engine_dead.log", "R25", "error", "003 is at an accepted length of 1.01"),
        ("mtp_weights_missing.log", "R27", "error", "MTP"),
        ("weak_mtp.log", "R28", "warning", "1.24"),
        ("dead_no_counts.txt", "R7", "warning", ""),
        ("kv_padding_waste.log", "R29", "warning", "89%"),
        ("scheduled_tokens_cap.log", "R29", "info", ""),
    ],
)
def test_reported_faults(name, rule, severity, words):
    finding = found(rule, open_file(SHARED / "cases" / name))
    assert finding.severity == severity
    assert words in finding.evidence + finding.cause
    assert alarms(open_file(SHARED / "cases" / name)) <= {rule, "R9"}

"""Rules that read a run over time and by engine, and those that read a start's log."""

import os
from pathlib import Path

import pytest

from specviz.cli import main
from specviz.runs.files import open_file, parse_file
from tests.diagnose.kit import alarms, counted, found, passes
from tests.imports.made import drafts_line, load_line, logged, start_lines

SHARED = Path(os.environ.get("SPECVIZ_SHARED", "no such folder"))


def lines(*engines, running=lambda window: 8, first_s=0):
    """Each engine is a list of accepted lengths at N=2, one for each window."""
    text = ""
    for window, lengths in enumerate(zip(*engines, strict=True)):
        for engine, length in enumerate(lengths):
            kept, second = round(1000 * (length - 1)), first_s + 10 * window
            text += load_line(100 * length, second, engine, running(window))
            text += drafts_line(1000, [kept - kept * 2 // 5, kept * 2 // 5], second)
    return text


def log(*engines, **load):
    return parse_file(lines(*engines, **load).encode(), "server.log")


def test_r24_a_collapse_in_a_log_is_an_error_with_its_time():
    finding = found("R24", log([2.5] * 5 + [1.0] * 5))
    assert finding.severity == "error"
    assert "was 2.50, and then 1.00 from 09:00:50 on 03-14" in finding.evidence
    assert "load and the context length did not change" in finding.evidence


def test_r24_a_partial_fall_says_that_load_changed_with_it():
    finding = found("R24", log([2.5] * 8 + [1.9] * 8, running=lambda w: 8 if w < 8 else 40))
    assert finding.severity == "warning"
    assert "from 8.0 to 40.0 requests in flight" in finding.evidence


def test_r24_a_steady_log_passes():
    assert passes("R24", log([2.5, 2.4, 2.55, 2.45] * 4))


def test_r25_a_dead_engine_among_its_peers():
    finding = found("R25", log(*[[2.5] * 3] * 3, [1.01] * 3))
    assert finding.severity == "error"
    assert "003 is at an accepted length of 1.01" in finding.evidence
    assert passes("R25", log(*[[2.5] * 3] * 3, [2.45] * 3))


def test_r26_a_restart_is_noted_and_shown_to_have_cured_a_collapse(tmp_path):
    text = start_lines(n=2) + lines([2.5] * 5 + [1.0] * 5)
    text += start_lines(n=2).replace("09:00:00", "09:09:00")
    runs = tmp_path / "server.log"
    runs.write_text(text + lines([2.5] * 5, first_s=600))
    assert found("R26", runs).severity == "info"
    assert "After the restart at line" in found("R24", runs).evidence
    assert found("R26", log([2.5] * 5)) is None


def test_r27_a_failed_start_is_an_error_and_never_too_little_data():
    error = logged("ValueError: No available memory for the cache blocks.", level="ERROR")
    runs = parse_file((start_lines() + error).encode(), "server.log")
    assert found("R27", runs).severity == "error"
    assert "No available memory" in found("R27", runs).evidence
    assert found("too-little-data", runs) is None


@pytest.mark.parametrize(("percent", "raised"), [("75.00", {"R29"}), ("6.25", set())])
def test_r29_padding_that_wastes_the_kv_cache(percent, raised):
    warning = f"Add 3 padding layers, may waste at most {percent}% KV cache memory"
    text = start_lines(n=2) + logged(warning, level="WARNING") + lines([2.5] * 3)
    assert alarms(parse_file(text.encode(), "server.log")) == raised


def test_r28_a_weak_drafter_is_a_warning():
    assert found("R28", counted(5000, 1100, 100)).severity == "warning"
    assert passes("R28", counted(5000, 3500, 2000))


def test_r30_the_published_range_stands_beside_a_known_pair():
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

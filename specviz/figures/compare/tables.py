"""The tables and the launch command that the Compare page and `specviz compare` both show."""

from __future__ import annotations

from collections.abc import Sequence

from specviz.analysis.compare.comparison import JudgedCell
from specviz.analysis.compare.correctness import WORST_FIRST, Check, margin_text
from specviz.analysis.compare.goals import NO_GOALS, Goals
from specviz.analysis.compare.verdict import Verdict
from specviz.formatting import UNKNOWN, count_of, number, short_name
from specviz.metrics import setup_diff
from specviz.metrics.percentiles import TOO_FEW, USUAL, Reading
from specviz.runs.cells import Cell
from specviz.runs.run import Setting

Table = list[dict[str, str]]

LATENCIES = {
    "ttft_ms": "TTFT",
    "tpot_ms": "TPOT",
    "itl_token_ms": "ITL per token",
    "itl_round_ms": "ITL per round",
    "e2e_ms": "End to end",
}
_MEDIAN_AND_TAIL = [one for one in USUAL if one.percentile in (50, 99)]
_SPELLINGS = {"kv": "KV", "vllm": "vLLM", "gib": "GiB", "len": "length"}
_WITHHELD, NONE = "withheld", "–"
_SAID_ALREADY = tuple(
    f"--speculative-config.{key}" for key in ("method", "model", "num_speculative_tokens")
)
_TABLE_SETUP = (
    *Setting._fields, "method", "draft_model", "num_speculative_tokens", "variant", "runner",
    "vllm_version", "command",
)  # fmt: skip


def verdict_table(verdicts: Sequence[Verdict]) -> Table:
    rows = [
        {
            "Target": short_name(v.setting.target),
            "Hardware": v.setting.hardware or UNKNOWN,
            "Prompt set": v.setting.dataset or NONE,
            "Context": number(v.setting.context_tokens, ",d"),
            "Requests/s": number(v.setting.request_rate, "g"),
            "Concurrency": number(v.setting.concurrency, "d"),
            "Verdict": v.outcome,
            "Fastest": v.leader.label if v.leader else NONE,
            "Speedup": number(v.speedup.value, unit="×") if v.speedup else NONE,
            "95% interval": v.speedup.range if v.speedup else NONE,
        }
        for v in verdicts
    ]
    alike = (
        [name for name in list(rows[0])[:6] if len({row[name] for row in rows}) == 1]
        if rows
        else []
    )
    return [{name: cell for name, cell in row.items() if name not in alike} for row in rows]


def speed_table(entries: Sequence[JudgedCell]) -> Table:
    return without_empty_columns([_speed_row(entry) for entry in entries])


def _speed_row(entry: JudgedCell) -> dict[str, str]:
    cell, gain, split = entry.cell, entry.speedup, entry.split
    figures = {
        "Speedup": number(gain.value if gain else None, unit="×"),
        "95% interval": gain.range if gain and gain.interval else UNKNOWN,
        "Accepted length": number(cell.accepted_length),
        "Break-even length": number(split and split.break_even_length),
        "Tokens per decode step": number(split and split.tokens),
        "Step cost": number(split and split.cost, unit="×"),
    }
    row = {"Run": cell.label, "Repeats": str(len(cell.runs))}
    row["Throughput"] = _WITHHELD if entry.wrong else number(cell.throughput, ",.1f", " tok/s")
    row |= figures if cell.speculates else dict.fromkeys(figures, NONE)
    return row | {"Speedup": _WITHHELD} if entry.obstacle else row


def latency_table(entries: Sequence[JudgedCell]) -> Table:
    """Empty when no run has a latency."""
    return without_empty_columns([
        {"Run": entry.cell.label}
        | {
            f"{words}, ms": number(entry.cell.mean(name), ",.1f")
            for name, words in LATENCIES.items()
        }
        for entry in entries
        if not entry.obstacle and any(map(entry.cell.mean, LATENCIES))
    ])  # fmt: skip


def reading_text(reading: Reading | None) -> str:
    """Return a latency in milliseconds, with a star if it rests on too few requests."""
    if reading is None:
        return UNKNOWN
    return f"{reading.ms:,.1f}{'*' if reading.too_few else ''}"


def percentile_table(entries: Sequence[JudgedCell], goals: Goals = NO_GOALS) -> Table:
    """Return the median and p99 of each latency, and any other that has a limit."""
    shown = dict.fromkeys([*_MEDIAN_AND_TAIL, *(limit.statistic for limit in goals.limits)])
    rows = []
    for cell in (entry.cell for entry in entries if not entry.obstacle):
        readings = {one: cell.latency(one) for one in shown}
        if any(readings.values()):
            row = {f"{one.short_label}, ms": reading_text(ms) for one, ms in readings.items()}
            goodput = number(goals.goodput(cell), ",.2f", " req/s")
            rows.append({"Run": cell.label, **row, "Goodput": goodput})
    return without_empty_columns(rows)


def star_note(*tables: Table) -> str | None:
    """Return what a star means, if one of these tables has any."""
    latencies = (text for rows in tables for row in rows for k, text in row.items() if ", ms" in k)
    return TOO_FEW if any(text.endswith("*") for text in latencies) else None


def checks_of(entries: Sequence[JudgedCell]) -> list[tuple[Cell, Check]]:
    found = [(entry.cell, entry.check) for entry in entries if entry.check]
    return sorted(found, key=lambda pair: WORST_FIRST.index(pair[1].status))


def correctness_lines(entries: Sequence[JudgedCell]) -> list[str]:
    """A line for each run that differs, one for those that do not, and the control."""
    checks = checks_of(entries)
    lines = [f"The output of {cell.label} {check.text}." for cell, check in checks if check.worst]
    if same := [check for _, check in checks if check.status == "identical"]:
        who = "every speculative run" if len(same) == len(checks) else count_of(len(same), "run")
        answers = count_of(sum(check.compared for check in same), "greedy answer")
        lines.append(f"The output of {who} equals the baseline's, token for token, in {answers}.")
    unchecked = [(cell, check) for cell, check in checks if check.status == "unchecked"]
    for why in dict.fromkeys(check.text for _, check in unchecked):
        labels = [cell.label for cell, check in unchecked if check.text == why]
        who = "" if len(labels) == len(checks) else f" of {'; '.join(labels)}"
        lines.append(f"The output{who} cannot be checked: {why}.")
    if control := next((check.control for _, check in checks if check.control), None):
        lines.append(
            f"As a control, the baseline differs from its own repeats in {control[0]:,} of "
            f"{count_of(control[1], 'answer')}."
        )
    elif len(unchecked) < len(checks):
        lines.append("The baseline has no repeat to serve as a control.")
    return lines


def divergence_table(entries: Sequence[JudgedCell]) -> Table:
    return [
        {
            "Run": cell.label,
            "Request": str(worst.answer.request + 1),
            "Token": str(worst.position + 1),
            "After": repr(worst.before),
            "Baseline wrote": repr(worst.expected),
            "It wrote": repr(worst.got),
            "Margin": margin_text(worst),
            "Judged": check.status,
        }
        for cell, check in checks_of(entries)
        if (worst := check.worst)
    ]


def _in_words(setting: str) -> str:
    """Flags and variables stay as they are typed."""
    if setting.startswith(("-", "env.")):
        return setting
    words = [_SPELLINGS.get(word, word) for word in setting.replace(".", ": ").split("_")]
    return " ".join(words)


def setup_table(first: Cell, second: Cell) -> Table:
    setups = []
    for cell in (first, second):
        if first.traces and second.traces:
            prompts = {"prompts": cell.first.setup["prompts"]}
            setups.append(setup_diff.setup_of(cell.traces[0].header) | prompts)
        else:
            stated = {name: getattr(cell.first, name) for name in _TABLE_SETUP}
            setups.append({name: str(value) for name, value in stated.items() if value})
    return [
        {"Setting": _in_words(name), "First": ours, "Second": theirs}
        for name, (ours, theirs) in setup_diff.differences(setups).items()
        if name not in _SAID_ALREADY
    ]


def without_empty_columns(rows: Table) -> Table:
    """Leave out what no row knows. A row that lacks a column of another gets a dash there."""
    kept = {name for row in rows for name, cell in row.items() if cell not in (UNKNOWN, NONE)}
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name in kept]
    return [{name: row.get(name, NONE) for name in names} for row in rows]

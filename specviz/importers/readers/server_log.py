"""A vLLM server's log. A restart, another container or another N makes another run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from specviz.formatting import count_of
from specviz.importers.imported import Imported, Printed, Speed, Workload
from specviz.importers.logs.entries import Drafts, entries, tally_of
from specviz.importers.logs.order import oldest_first, without_repeats
from specviz.importers.logs.startup import setup_of
from specviz.importers.logs.windows import Tick, by_server, window_of
from specviz.importers.pastes.lines import Line
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.tallies import checked, pooled

_STATISTICS = ("generation throughput", "acceptance rate:", "acceptance length:")
MARKS = (
    *_STATISTICS, "non-default args", "LLM engine (v", " version 0.", "Resolved architecture",
    "max model len", "potential backends", " backend", "cudagraph_mode", "KV cache size",
    "Model loading took", "Loading drafter", "Model Runner", "scheduling is", "overridden by",
    "detected platform", "AMD_Instinct", "access fault", "memory access", "Error: ", "WARNING",
    "Skipping weight", "Backends selected", "attention |", "Loading weights took", "from scratch",
)  # fmt: skip

# A start has three stages, which are this pattern's groups, in order. Serving is the fourth.
_ENGINE_STARTS, _SERVING = 3, 4
_START = re.compile(
    r"(?:server|█) {1,9}(version) \d|(non-default args)|(Initializing an? (?:V\d )?LLM engine)"
)
_MOST_SETUP_LINES = 20_000
_LIMITS = (
    "A log has no tokens, no single requests and no time per round.",
    "Its throughput follows the traffic, so it cannot tell whether speculation is faster.",
)


def read(pasted: Pasted) -> list[Imported]:
    runs: list[Imported] = []
    in_order = oldest_first(pasted.lines)
    once = without_repeats(in_order)
    starts = _starts(once)
    pasted.check_runs(len(starts))
    for lines in starts:
        other = [line for line in lines if not _is_statistics(line)]
        setup = setup_of(other[:_MOST_SETUP_LINES] + other[_MOST_SETUP_LINES:][-1000:])
        servers = by_server(entries(lines))
        telling = any(notice.topic != "error" for notice in setup["notices"])
        telling = telling or any(line.level == "ERROR" and line.process for line in other[-1000:])
        if not servers and (telling or setup["model"]):
            servers = [[]]
        pasted.check_runs(len(runs) + len(servers))
        for ticks in servers:
            runs.append(_run(pasted, ticks, setup, lines[0].number))
            setup = {}
    notes = []
    if in_order is not pasted.lines:
        notes.append("The log has its newest line first, and was read from its end.")
    if repeats := len(in_order) - len(once):
        notes.append(
            f"Left out as repeats, with the same time and words: {count_of(repeats, 'line')}."
        )
    return [replace(run, notes=(*notes, *run.notes)) for run in runs]


def _is_statistics(line: Line) -> bool:
    return len(line.text) < 1000 and line.text.startswith(("Engine 0", "SpecDecoding", "Avg "))


def _starts(lines: Iterable[Line]) -> list[list[Line]]:
    """Split the lines by container, and again at each restart of its server."""
    parts: list[list[Line]] = []
    current: dict[str, tuple[list[Line], int]] = {}
    container = ""
    for line in lines:
        container = line.container if line.level else container
        part, reached = current.get(container) or ([], 0)
        if any(mark in line.text for mark in _STATISTICS):
            stage = _SERVING
        else:
            start = _START.search(line.text)
            stage = (start and start.lastindex) or 0
            # A stage that has been passed means a restart. Only the engines' own line may repeat.
            if stage and (stage < reached or stage == reached != _ENGINE_STARTS):
                part, reached = [], 0
        if not part:
            parts.append(part)
        part.append(line)
        current[container] = part, max(reached, stage)
    return parts


def _run(pasted: Pasted, ticks: Sequence[Tick], setup: dict[str, Any], start: int) -> Imported:
    every = [drafts for tick in ticks for drafts in tick.drafts]
    logged_n = next((drafts.n for drafts in every if drafts.n), None)
    if logged_n and setup.get("num_speculative_tokens") not in (None, logged_n):
        # These statistics are another server's than the start above them.
        setup = {}
    n = logged_n or setup.get("num_speculative_tokens")
    first_s = next((tick.line.at_s for tick in ticks if tick.line.at_s is not None), 0)
    windows = tuple(window_of(tick, n, first_s, pasted) for tick in ticks)
    counted = [window.tally for window in windows if window.tally.drafted is not None]
    tally = pooled(counted)
    if totals := [drafts for drafts in every if drafts.cumulative]:
        last = next((one for one in reversed(totals) if one.emitted is not None), totals[-1])
        every = [last]
        tally = checked(tally_of(last, n), pasted.where(ticks[-1].line.number))
    busy = [window.output_tok_s for window in windows if window.output_tok_s]
    rates = [window.prefix_hit_rate for window in windows if window.prefix_hit_rate is not None]
    run = Imported(
        "log",
        pasted.name,
        start if setup or not ticks else ticks[0].line.number,
        tally=tally,
        printed=every[-1].printed if len(every) == 1 or (every and not counted) else Printed(),
        workload=Workload(prefix_hit_rate=rates[-1] if rates else None),
        speed=Speed(output_tok_s=fmean(busy) if busy else None),
        windows=windows,
        clock_s=first_s if windows and windows[0].at_s is not None else None,
        **_by_engine(pasted, ticks, n, first_s),
        **setup,
    )
    run = replace(run, num_speculative_tokens=n)
    return replace(run, limits=(*_gaps(run, every), *_LIMITS), notes=tuple(_notes(run, every)))


def _by_engine(
    pasted: Pasted, ticks: Sequence[Tick], n: int | None, first_s: int
) -> dict[str, Any]:
    """Return each engine's windows and totals, as fields of `Imported`, if there are several."""
    if len({engine for tick in ticks for engine in tick.loads} - {""}) < 2:
        return {}
    windows = defaultdict(list)
    for tick in ticks:
        for engine in filter(None, tick.loads):
            windows[engine].append(window_of(tick.of_engine(engine), n, first_s, pasted))
    return {
        "engine_windows": {engine: tuple(own) for engine, own in windows.items()},
        "by_engine": {
            engine: pooled([window.tally for window in own if window.tally.drafted is not None])
            for engine, own in windows.items()
        },
    }


def _gaps(run: Imported, every: Sequence[Drafts]) -> Iterator[str]:
    if not every and run.method != "baseline":
        yield "No line counts a draft: speculation was off or idle, or this part has no such line."
    elif every and run.tally.drafted is None:
        yield "Its lines have no counts, so the rates are as printed and nothing can be pooled."
    elif every and run.tally.rounds is None and run.printed.mean_accepted_length is None:
        yield "These lines give neither N nor rounds, so the accepted length is unknown."


def _notes(run: Imported, every: Sequence[Drafts]) -> Iterator[str]:
    if run.tally.emitted is not None:
        yield (
            "This is vLLM V0, which also counts matches after a rejection. Accepted length is "
            "taken from emitted tokens; the acceptance rate is not comparable with today's."
        )
    if run.tally.approximate:
        yield "Rounds are worked back from the printed rates, since drafts varied in length."
    uncounted = sum(drafts.drafted is None or drafts.accepted is None for drafts in every)
    if uncounted and run.tally.drafted is not None:
        yield f"Left out, being cut short or without counts: {count_of(uncounted, 'line')}."
    elif uncounted > 1:
        yield f"The rates are those of the last of {uncounted:,} lines."
    if busy := sum(bool(window.output_tok_s) for window in run.windows):
        yield f"Throughput is the mean of {count_of(busy, 'window')} in which tokens were made."
    if (heat := run.resolved.get("default_sampling", {}).get("temperature")) is not None:
        yield f"A request that sets no temperature ran at {heat:g}, from the generation config."

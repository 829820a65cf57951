"""A log's lines of statistics as windows: one for each moment, over all of a server's engines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from specviz.importers.imported import Printed, Tally, Window
from specviz.importers.logs.entries import Drafts, StatisticsLine, drafts_of, tally_of
from specviz.importers.pastes.lines import Line
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.tallies import checked, pooled, whole

_SAME_TICK_S = 2
_INTERVAL_S = 10
_DAY_S = 86_400
_YEAR_S = 366 * _DAY_S
_NO_TALLY, _NOT_PRINTED = Tally(), Printed()


@dataclass(slots=True)
class Tick:
    """What the engines logged at one moment."""

    line: Line
    loads: dict[str, dict[str, str]] = field(default_factory=dict)
    drafts: list[Drafts] = field(default_factory=list)
    # The engine of each of `drafts`. vLLM logs an engine's drafts straight after its load.
    drafted_by: list[str] = field(default_factory=list)

    def of_engine(self, engine: str) -> Tick:
        own = [one for one, by in zip(self.drafts, self.drafted_by, strict=True) if by == engine]
        return Tick(self.line, {engine: self.loads[engine]}, own, [engine] * len(own))


def by_server(entries: Iterable[StatisticsLine]) -> list[list[Tick]]:
    """Return each server's ticks. Another N, or a fall in V0's totals, means another server."""
    servers = [list(_ticks(server)) for server in _servers(list(entries))]
    return [part for ticks in servers if ticks for part in _by_n(ticks)]


def _servers(entries: list[StatisticsLine]) -> list[list[StatisticsLine]]:
    """Group the lines by server. Data-parallel engines may each have their own API process. A new
    process that logs for an engine which already has one is a restart, or another server."""
    engines_of: dict[str, set[str]] = {}
    for line, fields in entries:
        if line.process.startswith("APIServer "):
            engines = engines_of.setdefault(line.process, set())
            if "engine" in fields:
                engines.add(fields["engine"])
    servers: list[list[StatisticsLine]] = []
    server_of: dict[str, list[StatisticsLine]] = {}
    taken: set[str] = set()
    for process, engines in engines_of.items():
        if not (taken and engines and taken.isdisjoint(engines)):
            servers.append([])
            taken = set()
        taken |= engines
        server_of[process] = servers[-1]
    if not servers:
        return [entries]
    # A line that names no API process belongs with the line before it.
    current = servers[0]
    for entry in entries:
        current = server_of.get(entry.line.process, current)
        current.append(entry)
    return servers


def _by_n(ticks: list[Tick]) -> list[list[Tick]]:
    """Split a server's ticks where N changes, or where V0's running totals fall."""
    parts: list[list[Tick]] = [[]]
    n, total = None, 0
    for tick in ticks:
        for drafts in tick.drafts[:1]:
            so_far = (drafts.drafted or total) if drafts.cumulative else 0
            if (n and drafts.n and drafts.n != n) or so_far < total:
                parts.append([])
            n, total = drafts.n or n, so_far
        parts[-1].append(tick)
    return parts


def _ticks(entries: Iterable[StatisticsLine]) -> Iterator[Tick]:
    tick = None
    latest: dict[str, str] = {}
    for line, fields in entries:
        drafts = None if "output_tok_s" in fields else drafts_of(fields)
        engine = fields.get("engine", "")
        if drafts is None and "output_tok_s" not in fields:
            continue
        if tick is None or not _belongs(tick, line, engine, drafts):
            if tick:
                yield tick
            tick = Tick(line)
        if drafts:
            tick.drafts.append(drafts)
            tick.drafted_by.append(latest.get(line.process, ""))
        else:
            tick.loads[engine], latest[line.process] = fields, engine
    if tick:
        yield tick


def _belongs(tick: Tick, line: Line, engine: str, drafts: Drafts | None) -> bool:
    """Return whether a line is part of this tick, as another engine's load or as drafts."""
    then, now = tick.line.at_s, line.at_s
    # Each process has its own timer, so another's turn may come anywhere in the interval.
    longest_gap_s = _SAME_TICK_S if line.process == tick.line.process else _INTERVAL_S - 1
    if then is not None and now is not None and abs(now - then) > longest_gap_s:
        return False
    if drafts is None:
        return bool(tick.loads) and engine != "" and engine not in tick.loads
    same_n = all(other.n == drafts.n for other in tick.drafts)
    return same_n and len(tick.drafts) < len(tick.loads)


def window_of(tick: Tick, n: int | None, first_s: int, pasted: Pasted) -> Window:
    sums: dict[str, float] = {}
    for load in tick.loads.values():
        for name, value in load.items():
            sums[name] = sums.get(name, 0) + float(value)

    def mean_share(name: str) -> float | None:
        return sums[name] / len(tick.loads) / 100 if name in sums else None

    own = [drafts for drafts in tick.drafts if not drafts.cumulative]
    tallies = [tally_of(drafts, n) for drafts in own]
    counted = [checked(t, pasted.where(tick.line.number)) for t in tallies if t.drafted is not None]
    at_s = tick.line.at_s
    return Window(
        line=tick.line.number,
        at_s=None if at_s is None else (at_s - first_s + _DAY_S) % _YEAR_S - _DAY_S,
        prompt_tok_s=sums.get("prompt_tok_s"),
        output_tok_s=sums.get("output_tok_s"),
        running=whole(sums.get("running")),
        waiting=whole(sums.get("waiting", sums.get("pending"))),
        kv_cache_usage=mean_share("kv_percent"),
        prefix_hit_rate=mean_share("hit_percent"),
        tally=pooled(counted) if counted else _NO_TALLY,
        printed=own[0].printed if len(own) == 1 and not counted else _NOT_PRINTED,
    )

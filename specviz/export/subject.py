"""The runs that an export shows, after requests were chosen and text was redacted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from specviz import methods
from specviz.analysis.acceptance.pools import Pool, pools_of
from specviz.analysis.compare.comparison import Comparison, comparison_of
from specviz.analysis.compare.crossover import speed_of
from specviz.errors import InputError
from specviz.export.excerpt import excerpt
from specviz.export.options import Options
from specviz.export.redact_totals import redact_runs
from specviz.figures.compare import race
from specviz.formatting import count_of, short_name
from specviz.metrics import provenance
from specviz.miniatures import target_of
from specviz.runs.building import run_of_trace
from specviz.runs.inputs import Loadable
from specviz.runs.over_time import timed_runs
from specviz.runs.run import Run, Setting
from specviz.runs.run_set import RunSet, load
from specviz.series.model import Series
from specviz.trace.model import Trace

_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class Subject:
    runs: RunSet
    options: Options

    @classmethod
    def of(cls, given: RunSet | Loadable, options: Options) -> Subject:
        runs = load(given)
        if options.requests is not None:
            runs = _excerpts(runs, options.requests)
        return cls(redact_runs(runs) if options.redact else runs, options)

    @property
    def traces(self) -> list[Trace]:
        return self.runs.traces

    @property
    def single(self) -> bool:
        """Whether it is one trace and nothing else."""
        return len(self.traces) == len(self.runs) == 1

    @property
    def trace(self) -> Trace:
        """The run to draw where only one fits: the first that speculates, or else the first."""
        if not self.traces:
            raise InputError(
                "This needs a recorded trace, and these files hold only totals. "
                "Export them as csv or markdown, or choose a figure that compares runs."
            )
        return next((t for t in self.traces if t.header.method != "baseline"), self.traces[0])

    @property
    def answered(self) -> Trace:
        if not len(self.trace.tables["requests"]):
            raise InputError("This run holds no request, so it has no tokens to show.")
        return self.trace

    @cached_property
    def series(self) -> list[tuple[Run, Series]]:
        found = timed_runs(self.runs)
        if not found:
            raise InputError(
                "This needs counts over time: a watch, a server log, snapshots of /metrics, or a "
                "trace from the probe."
            )
        return found

    @property
    def comparison(self) -> Comparison:
        return comparison_of(self.runs)

    @property
    def setting(self) -> Setting:
        settings, chosen = self.comparison.settings, self.options.setting
        if chosen is None and settings:
            return max(settings, key=self._telling)
        if chosen is None or not 0 <= chosen < len(settings):
            raise InputError(
                f"These runs have {count_of(len(settings), 'timed setting')}; --list numbers them."
            )
        return settings[chosen]

    def _telling(self, setting: Setting) -> tuple[bool, ...]:
        entries = [entry for entry in self.comparison.at(setting) if entry.cell.speculates]
        ranked = any(entry.speedup and not entry.unranked for entry in entries)
        return ranked, any(entry.speedup for entry in entries), bool(entries)

    @cached_property
    def pools(self) -> list[Pool]:
        """Those of the first speculative run's target, and that run's own first."""
        first = self.trace
        target = target_of(first.header.model or "unknown")
        pools = [pool for pool in pools_of(self.traces, self.runs) if pool.target == target]
        if not pools:
            raise InputError("A baseline makes no drafts. Give a run that speculates.")
        return sorted(pools, key=lambda pool: first not in pool.traces)

    @cached_property
    def lanes(self) -> list[race.Lane]:
        """Every run; of too many, each method's fastest in the chosen setting."""
        if len(self.traces) <= race.MOST_LANES and self.options.setting is None:
            return list(map(race.Lane, lane_labels(self.traces), self.traces))
        entries = [e for e in self.comparison.at(self.setting) if e.cell.traces and not e.wrong]
        fastest = {entry.cell.family: entry for entry in sorted(entries, key=speed_of)}
        leading = [e.cell for e in entries if e in fastest.values() or len(fastest) < 2]
        return [race.Lane(cell.label, cell.traces[0]) for cell in leading[: race.MOST_LANES]]

    def races(self) -> list[list[int]]:
        """For each prompt that all lanes answered, its request in each."""
        prompts = race.shared_prompts([lane.trace for lane in self.lanes])
        if len(self.lanes) < 2 or not prompts:
            raise InputError("A race needs two or more recorded runs that answered one prompt.")
        return list(prompts.values())


def _excerpts(runs: RunSet, requests: Sequence[int]) -> RunSet:
    """Requests are numbered as in the first trace, and found in the others by their prompt."""
    if not runs.traces:
        raise InputError("These files hold only totals, so no request can be chosen.")

    def prompts(trace: Trace) -> list[tuple[object, ...]]:
        rows = trace.tables["requests"].select(["prompt", "turn"]).to_pylist()
        return [(row["prompt"], row["turn"] or 0) for row in rows]

    first = excerpt(runs.traces[0], requests)
    wanted = set(prompts(first))

    def part_of(trace: Trace) -> Trace:
        if trace is runs.traces[0]:
            return first
        same = [request for request, key in enumerate(prompts(trace)) if key in wanted]
        if not same:
            label = provenance.run_label(trace.header)
            raise InputError(f"{label} answered none of the chosen prompts. Leave that run out.")
        return excerpt(trace, same)

    parts = []
    for run in runs:
        if run.trace:
            part = run_of_trace(part_of(run.trace), run.name, run.inputs[0])
            run = replace(part, variant=run.variant, **run.setting._asdict())
        parts.append(run)
    return RunSet(parts, list(map(part_of, runs.references)), runs.notes)


def lane_labels(traces: Sequence[Trace]) -> list[str]:
    one_model = len({target_of(trace.header.model or "") for trace in traces}) == 1
    labels = [
        provenance.method_label(h) + ("" if one_model else f" · {short_name(h.model)}")
        for h in (trace.header for trace in traces)
    ]
    times = Counter(labels)
    return [
        f"{label} (run {i})" if times[label] > 1 else label for i, label in enumerate(labels, 1)
    ]


def names(runs: Sequence[tuple[str | None, str | None, int | None]]) -> list[str]:
    """The models, then the methods with their N, of runs given as (model, method, N)."""
    models = list(dict.fromkeys(short_name(target_of(model or "")) for model, _, _ in runs))
    drafts: dict[str, set[int]] = {}
    for _, method, n in runs:
        drafts.setdefault(methods.describe(method).label, set()).update([n] if n else [])
    used = [
        f"{label}, N={','.join(map(str, sorted(ns)))}" if ns else label
        for label, ns in drafts.items()
    ]
    return [*(models if len(models) <= _MOST_NAMED else [count_of(len(models), "model")]), *used]


def names_of(traces: Sequence[Trace]) -> list[str]:
    headers = [trace.header for trace in traces]
    return names([(h.model, h.method, h.num_speculative_tokens) for h in headers])

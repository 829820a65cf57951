"""The runs of one engine set-up, with their rounds laid end to end."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from specviz.analysis.compare.comparability import obstacle
from specviz.analysis.intervals import Interval, bootstrap_ratio
from specviz.metrics import provenance, setup_diff
from specviz.metrics.counts import COUNT_COLUMNS, Counts, count_rounds, is_counted, pooled
from specviz.metrics.summary import counts_of
from specviz.miniatures import target_of
from specviz.runs.run_set import RunSet, load
from specviz.trace.columns import as_numpy, codes_of, joined
from specviz.trace.header import Header
from specviz.trace.model import Trace

# What a client chooses may differ within a pool: the slices tell its values apart.
_NOT_THE_ENGINE = (
    *setup_diff.OUTCOMES, "prompt set", "concurrency", "capture level", "sampling.", "--port",
    *setup_diff.PLACEMENT,
)  # fmt: skip
_FIELD = re.compile(r"(?:^|(?<=, ))([a-z_]+)=")


def in_words(variant: str) -> str:
    """Rewrite a variant's `some_field=value` as "some field: value". Flags stay as typed."""
    return _FIELD.sub(lambda found: f"{found[1].replace('_', ' ')}: ", variant)


class Place(NamedTuple):
    """`run` indexes the traces given to `pools_of`, and `round` indexes `trace.rounds_of`."""

    run: int
    request: int
    round: int


@dataclass(frozen=True, eq=False)
class Pool:
    """The runs of one set-up, treated as one long run.

    Its arrays have a value for each round of each trace, in order, unless they say otherwise.
    """

    traces: tuple[Trace, ...]
    runs: tuple[int, ...]
    variant: str = ""
    speedups: tuple[float, ...] = ()
    baseline: Pool | None = None

    @property
    def header(self) -> Header:
        return self.traces[0].header

    @property
    def target(self) -> str:
        return target_of(self.header.model or "unknown")

    @property
    def label(self) -> str:
        method = provenance.method_label(self.header)
        return f"{method}, {in_words(self.variant)}" if self.variant else method

    def joined(self, of_trace: Callable[[Trace], np.ndarray]) -> np.ndarray:
        parts = [of_trace(trace) for trace in self.traces]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def column(self, name: str, table: str = "rounds") -> np.ndarray:
        return self.joined(lambda trace: trace.column(table, name))

    def lists(self, name: str) -> pa.Array:
        parts = [joined(trace.tables["rounds"][name]) for trace in self.traces]
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)

    def _starts(self, table: str) -> np.ndarray:
        return np.cumsum([0, *(len(trace.tables[table]) for trace in self.traces)])

    @cached_property
    def member(self) -> np.ndarray:
        """The index in `traces` of the trace that holds each round."""
        return np.repeat(np.arange(len(self.traces)), np.diff(self._starts("rounds")))

    @cached_property
    def request(self) -> np.ndarray:
        """Each round's request, numbered through the pool as in `column(name, "requests")`."""
        numbers: np.ndarray = self.column("request") + self._starts("requests")[self.member]
        return numbers

    @cached_property
    def prompt(self) -> np.ndarray:
        """A number for each round's prompt. Repeats share one, as they are not independent."""
        tables = [trace.tables["requests"] for trace in self.traces]
        sent = pa.concat_arrays([joined(pc.coalesce(t["messages"], t["prompt"])) for t in tables])
        known = as_numpy(sent.is_valid())
        codes = len(sent) + np.arange(len(sent))
        codes[known] = codes_of([sent.drop_null()])
        numbers: np.ndarray = np.unique(codes, return_inverse=True)[1][self.request]
        return numbers

    @cached_property
    def repeats(self) -> float:
        """How often a prompt was sent, on average."""
        requests, prompts = (np.count_nonzero(np.bincount(c)) for c in (self.request, self.prompt))
        return float(requests / prompts) if prompts else 1

    @cached_property
    def longest_draft(self) -> float:
        return float(self.rounds["verified"].max(initial=0))

    @cached_property
    def rounds(self) -> dict[str, np.ndarray]:
        return {name: self.column(name) for name in (*COUNT_COLUMNS, "padded")}

    @cached_property
    def counted(self) -> np.ndarray:
        return is_counted(self.rounds)

    @cached_property
    def drafting(self) -> np.ndarray:
        """True for each counted round whose draft is real, not filler."""
        chosen: np.ndarray = self.counted & ~self.rounds["padded"]
        return chosen

    @cached_property
    def filler_rounds(self) -> int:
        return int(np.count_nonzero(self.counted & ~self.drafting))

    @cached_property
    def rejected(self) -> np.ndarray:
        chosen: np.ndarray = self.drafting & (self.rounds["accepted"] < self.rounds["verified"])
        return chosen

    def counts_in(self, rows: np.ndarray | slice) -> Counts:
        chosen = {name: values[rows] for name, values in self.rounds.items()}
        return count_rounds(chosen, self.header.num_speculative_tokens)

    @cached_property
    def counts(self) -> Counts | None:
        """The pool's totals: from its rounds if it has any, else from the servers' counters."""
        if len(self.member):
            return self.counts_in(slice(None))
        known = [counts for counts in map(counts_of, self.traces) if counts]
        return pooled(known) if known else None

    def interval(
        self, rows: np.ndarray, values: np.ndarray, top: float = np.inf
    ) -> Interval | None:
        """Bootstrap the mean of `values`, one for each of `rows`, by resampling whole prompts."""
        prompts = self.prompt[rows]
        return bootstrap_ratio(np.bincount(prompts, values), np.bincount(prompts), top)

    def length_interval(self, rows: np.ndarray) -> Interval | None:
        """Bootstrap the mean accepted length of `rows`, which must be counted rounds."""
        found = self.interval(rows, self.rounds["accepted"][rows], self.longest_draft)
        return found and (1 + found[0], 1 + found[1])

    @cached_property
    def whole_interval(self) -> Interval | None:
        return self.length_interval(np.flatnonzero(self.counted)) if self.counted.any() else None

    def place(self, row: int) -> Place:
        member, request = int(self.member[row]), int(self.request[row])
        first = int(np.searchsorted(self.request, self.request.dtype.type(request)))
        own = request - int(self._starts("requests")[member])
        return Place(self.runs[member], own, int(row) - first)

    def trace_of(self, row: int) -> Trace:
        return self.traces[int(self.member[row])]


def groups(codes: np.ndarray, rows: np.ndarray) -> dict[int, np.ndarray]:
    """Split row numbers by their value in `codes`, keeping their order within each group."""
    if not len(rows):
        return {}
    own = codes[rows]
    # NumPy sorts 16-bit integers in linear time.
    narrow = own.astype(np.int16) if max(own.max(), -own.min()) < 2**15 else own
    order = np.argsort(narrow, kind="stable")
    rising = narrow[order]
    starts = np.flatnonzero(rising[1:] != rising[:-1]) + 1
    found = rising[np.append(0, starts)].tolist()
    return dict(zip(found, np.split(rows[order], starts), strict=True))


def mean_accepted(pool: Pool, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the counted rounds by `codes`. Return each code, its rounds and mean accepted."""
    own = codes[pool.counted]
    sizes, sums = np.bincount(own), np.bincount(own, pool.rounds["accepted"][pool.counted])
    present = np.flatnonzero(sizes)
    return present, sizes[present], sums[present] / sizes[present]


def _identity(header: Header) -> tuple[str | int, ...]:
    names = (header.model, provenance.hardware(header), header.method, header.draft_model)
    return (*(name or "" for name in names), header.num_speculative_tokens or 0)


def _engine(header: Header) -> setup_diff.Setup:
    if "variant" in header.asked:
        return {"variant": str(header.asked["variant"] or ""), "runner": _runner(header)}
    setup = setup_diff.setup_of(header)
    return {name: value for name, value in setup.items() if not name.startswith(_NOT_THE_ENGINE)}


def _runner(header: Header) -> str:
    return str(header.resolved.get("runner") or setup_diff.NOT_SET)


def _variants(headers: Sequence[Header]) -> list[str]:
    """The fewest words that tell different set-ups apart."""
    telling = setup_diff.telling_differences([_engine(header) for header in headers])
    said = [
        values if name == "variant" else [f"{name}={value}" for value in values]
        for name, values in telling.items()
    ]
    return [", ".join(filter(None, (words[i] for words in said))) for i in range(len(headers))]


def pools_of(traces: Sequence[Trace], among: RunSet | None = None) -> list[Pool]:
    """A pool for each set-up that speculates, over its repeats, concurrencies and prompt sets.

    Baselines and speedups are those of `among`, a set that holds the traces and maybe more.
    """
    run_set = load(traces) if among is None else among
    places = {trace: place for place, trace in enumerate(traces)}
    cell_of = {trace: cell for cell in run_set.cells for trace in cell.traces}

    def pool(runs: list[int], variant: str) -> Pool:
        # Server counters cannot be sliced, so they are left out wherever rounds are known.
        runs = [run for run in runs if len(traces[run].tables["rounds"])] or runs
        cells = dict.fromkeys(cell_of[traces[run]] for run in runs if traces[run] in cell_of)
        plain = [trace for cell in cells if cell.baseline for trace in cell.baseline.traces]
        matched = tuple(sorted({places[trace] for trace in plain if trace in places}))
        baseline = Pool(tuple(traces[run] for run in matched), matched) if matched else None
        speedups = tuple(cell.speedup for cell in cells if cell.speedup and not obstacle(cell))
        return Pool(tuple(traces[run] for run in runs), tuple(runs), variant, speedups, baseline)

    alike = defaultdict(list)
    for run, trace in enumerate(traces):
        if trace in run_set.by_trace and run_set.by_trace[trace].speculates:
            alike[_identity(trace.header)].append(run)
    found = []
    for _, runs in sorted(alike.items()):
        variants = _variants([traces[run].header for run in runs])
        for variant in dict.fromkeys(variants):
            same = [run for run, own in zip(runs, variants, strict=True) if own == variant]
            found.append(pool(same, variant))
    return found

"""The view of a run that every rule reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from specviz import methods
from specviz.analysis.acceptance.pools import Pool
from specviz.analysis.compare.comparison import Comparison, JudgedCell
from specviz.importers.imported import Notice, Spread, Topic
from specviz.metrics.counts import length_from_shares
from specviz.metrics.setup_diff import PLACEMENT, differences
from specviz.runs.cells import Cell
from specviz.runs.over_time import series_of
from specviz.runs.run import UNKNOWN_METHOD, Run
from specviz.series.model import Series

# Common EAGLE-3 heads stop at this length, so a longer prompt is no fair test of a drafter.
SHORT_TOKENS = 2048
PROMPTS = ("prompts", "prompt set", "prompt length")


class Family:
    """The runs of one target and method."""

    def __init__(self) -> None:
        self.runs: list[Evidence] = []
        self._groups: dict[tuple[str, ...], dict[Evidence, list[Evidence]]] = {}

    def alike(self, run: Evidence, varying: tuple[str, ...]) -> list[Evidence]:
        if varying not in self._groups:
            by_key: dict[frozenset[tuple[str, str]], list[Evidence]] = defaultdict(list)
            groups = self._groups[varying] = {}
            for member in self.runs:
                fixed = (pair for pair in member.conditions.items() if pair[0] not in varying)
                groups[member] = by_key[frozenset(fixed)]
                groups[member].append(member)
        return self._groups[varying][run]


class Evidence:
    """The repeats of one run, as the rules read them. What is unknown is None or empty."""

    def __init__(
        self, label: str, runs: Sequence[Run], entry: JudgedCell | None, comparison: Comparison
    ) -> None:
        self.label, self.runs, self.entry, self.comparison = label, runs, entry, comparison
        # The run with most rounds stands for its repeats, which are no independent evidence.
        self.run = run = max(runs, key=lambda one: one.rounds or 0)
        self.baseline: Evidence | None = None
        self.family = Family()

        self.method = None if run.method == UNKNOWN_METHOD else run.method
        self.n, self.draft_model = run.num_speculative_tokens or None, run.draft_model
        self.demonstration, self.workload = run.demonstration, run.workload
        self.tokens_per_step = None if run.source == "table" else run.tokens_per_step
        self.ttft = run.distributions.get("ttft_ms", Spread())
        # What the engine resolved, under the keys of a trace's `Header.resolved`.
        self.setup = {**run.resolved, "command": run.command, "hardware": run.hardware}
        # Everything that tells this run from another.
        self.conditions = {k: v for k, v in run.setup.items() if not k.startswith(PLACEMENT)}
        # A table's row is a finished measurement, even where it gives no sample size.
        self.whole = run.source == "table"
        self.logged = run.source == "log"
        self.configured = bool(run.imported and run.imported.speculative_config)

        traces = [one.trace for one in runs if one.trace]
        with_rounds = tuple(trace for trace in traces if len(trace.tables["rounds"]))
        self.traces = with_rounds or tuple(traces)
        pool = Pool(self.traces, tuple(range(len(self.traces))))
        self.pool = pool if with_rounds else None
        self.counts = pool.counts if len(traces) > 1 else run.counts
        self.verified = self.counts.verified if self.counts else None
        self.per_position = run.per_position_acceptance or ()
        self.accepted_length = Cell(list(runs)).accepted_length or _rough_length(run)
        if len(traces) > 1 and self.counts:
            self.per_position = self.counts.per_position or ()

    @property
    def series(self) -> Series | None:
        return series_of(self.run, self.comparison.runs)

    @property
    def most_waiting(self) -> int | None:
        return max((w.waiting for w in self.run.windows if w.waiting is not None), default=None)

    @property
    def drafting(self) -> methods.Drafting:
        return methods.describe(self.method).drafting

    @property
    def n_varies(self) -> bool:
        """Then a position is also empty wherever it was not drafted or not verified."""
        if self.setup.get("n_per_batch_size") or self.setup.get("adaptive_verification"):
            return True
        if self.drafting == "lookup":
            return True
        counts = self.counts
        if counts is None:
            return False
        verified = counts.verified or counts.drafted
        return verified < 0.9 * counts.rounds * len(self.per_position)

    @property
    def prompt_tokens(self) -> float | None:
        load = self.workload
        return load.input_tokens / load.requests if load.input_tokens and load.requests else None

    def text(self, name: str) -> str:
        return str(self.setup.get(name) or "")

    def whole_number(self, name: str) -> int | None:
        value = self.setup.get(name)
        return value if isinstance(value, int) and 0 < value < 2**31 else None

    def noticed(self, topic: Topic) -> list[Notice]:
        notices = self.run.imported.notices if self.run.imported else ()
        return [notice for notice in notices if notice.topic == topic]

    def differences(self, other: Evidence) -> dict[str, list[str]]:
        return differences([self.conditions, other.conditions])

    def alike(self, *varying: str) -> list[Evidence]:
        """This run, and the others of its family that differ from it in nothing but `varying`."""
        return self.family.alike(self, varying)


def _rough_length(run: Run) -> float | None:
    """For a table's row with no accepted length: from some positions, or as if drafts were full."""
    if run.source != "table":
        return None
    if run.per_position_acceptance:
        return length_from_shares(run.per_position_acceptance)
    if run.acceptance_rate is not None and run.num_speculative_tokens:
        return 1 + run.acceptance_rate * run.num_speculative_tokens
    return None


def pool_of(runs: Sequence[Evidence]) -> Pool | None:
    """The rounds of all of them, or None where none has any."""
    pools = [run.pool for run in runs if run.pool]
    if len(pools) < 2:
        return next(iter(pools), None)
    traces = tuple(trace for pool in pools for trace in pool.traces)
    return Pool(traces, tuple(range(len(traces))))

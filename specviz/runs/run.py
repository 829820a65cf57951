"""One run, described in the same way whether it came from a trace, a log or a table's row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from specviz.formatting import short_name
from specviz.importers.imported import Imported, Kind, Spread, Window, Workload
from specviz.methods import Lossy
from specviz.metrics.client_times import times_of
from specviz.metrics.counts import Counts
from specviz.metrics.draft_lengths import Schedule, schedule_of
from specviz.metrics.percentiles import Metric, Reading, RequestTimes, Statistic, reading
from specviz.metrics.setup_diff import Setup
from specviz.runs import imported_figures
from specviz.trace.model import Trace

UNKNOWN_MODEL, UNKNOWN_METHOD = "an unnamed model", "unknown"
VLLM = "vLLM"
# The field of `Run` that holds each latency's mean.
MEAN_OF: dict[Metric, str] = {
    "ttft": "ttft_ms", "tpot": "tpot_ms", "itl": "itl_round_ms", "e2el": "e2e_ms",
}  # fmt: skip


class Setting(NamedTuple):
    """What a run was measured on. Speeds are compared only within one setting."""

    target: str
    dataset: str | None
    concurrency: int | None
    hardware: str | None
    # Without a rate, each user sends a request as soon as the last is answered. With one,
    # `concurrency` is only a cap.
    request_rate: float | None = None
    context_tokens: int | None = None

    @property
    def any_load(self) -> Setting:
        """The same setting without its concurrency and rate. One server has to serve them all."""
        return self._replace(concurrency=None, request_rate=None)

    @property
    def load(self) -> str:
        parts = [
            self.dataset,
            self.context_tokens and f"{self.context_tokens:,} tokens of context",
            self.request_rate and f"{self.request_rate:g} requests/s",
            self.concurrency and f"concurrency {self.concurrency}",
        ]
        return ", ".join(part for part in parts if part)

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [short_name(self.target), self.load, self.hardware]))


class Configuration(NamedTuple):
    """How a run was served."""

    method: str
    draft_model: str | None
    num_speculative_tokens: int
    variant: str
    runner: str | None
    lossy: Lossy | None


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One measurement of one way of serving. Whatever its source does not say is None or empty."""

    # Made from what was measured, so that no name, label or file name changes it.
    id: str
    name: str
    source: Kind | Literal["trace", "table"]
    # The keys of the inputs that it came from. A difference of two snapshots has two.
    inputs: tuple[str, ...]

    # These are the columns of a results table, under the same names.
    target: str = UNKNOWN_MODEL
    dataset: str | None = None
    concurrency: int | None = None
    hardware: str | None = None
    request_rate: float | None = None
    context_tokens: int | None = None
    method: str = UNKNOWN_METHOD
    draft_model: str | None = None
    num_speculative_tokens: int = 0
    variant: str = ""
    runner: str | None = None
    vllm_version: str | None = None
    command: str | None = None
    repeat: int | None = None
    demonstration: bool = False
    requests: float | None = None
    output_tokens: float | None = None
    rounds: float | None = None
    mean_accepted_length: float | None = None
    acceptance_rate: float | None = None
    per_position_acceptance: Sequence[float] | None = None
    tokens_per_step: float | None = None
    step_ms: float | None = None
    output_tok_s: float | None = None
    # Only as a table states it. `Cell.speedup_of` also works one out from the baseline.
    speedup: float | None = None
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    itl_token_ms: float | None = None
    itl_round_ms: float | None = None
    e2e_ms: float | None = None
    weights_gib: float | None = None
    kv_cache_tokens: float | None = None

    finished: bool = True
    served_by: str = VLLM
    # Set when its way of verifying drafts changes the output.
    lossy: Lossy | None = None
    # The variant of the baseline to hold it to. A baseline has its own, as it was stated.
    baseline_variant: str = ""
    # A digest of the prompts, where they are known.
    prompts_id: str | None = None
    # Every setting that tells this run from another, as text.
    setup: Setup = field(default_factory=dict)
    # What the engine resolved, under the keys of a trace's `Header.resolved`.
    resolved: Mapping[str, Any] = field(default_factory=dict)
    workload: Workload = field(default_factory=Workload)
    tokens_per_decode_step: float | None = None

    # The counts of the whole run, and the same split by engine and by window of time.
    counts: Counts | None = None
    engines: Mapping[str, Counts] = field(default_factory=dict)
    windows: Sequence[Window] = ()
    # Percentiles of a latency, under the name of its mean above, such as "ttft_ms".
    distributions: Mapping[str, Spread] = field(default_factory=dict)

    # What its source cannot tell, in sentences.
    lacks: Sequence[str] = ()
    # The source itself, for what only it holds: tokens and steps, or a log's lines.
    trace: Trace | None = None
    imported: Imported | None = None

    def __repr__(self) -> str:
        how = f"{self.method}, N={self.num_speculative_tokens}"
        return f"<Run {self.id} from {self.name}: {self.target}, {how}>"

    @cached_property
    def setting(self) -> Setting:
        return Setting(*(getattr(self, name) for name in Setting._fields))

    @cached_property
    def times(self) -> RequestTimes | None:
        """Each request's latencies, which a trace and a detailed benchmark result hold."""
        if self.trace:
            return times_of(self.trace)
        return imported_figures.request_times(self.imported) if self.imported else None

    def latency(self, statistic: Statistic) -> Reading | None:
        """Return a latency's mean or percentile: as its source states it, or from its requests."""
        name = MEAN_OF[statistic.metric]
        if statistic.percentile is None:
            ms = getattr(self, name)
        else:
            spread = self.distributions.get(name)
            ms = spread.percentiles_ms.get(statistic.percentile) if spread else None
        if ms is None:
            return self.times.latency(statistic) if self.times else None
        requests = None if self.requests is None else round(self.requests)
        values = requests
        if statistic.metric == "itl":
            # Every round gives a gap. The tokens stand in where the rounds are not counted.
            values = round(self.rounds or self.output_tokens or 0) or None
        return reading(statistic, ms, requests, values)

    @cached_property
    def configuration(self) -> Configuration:
        n = self.num_speculative_tokens
        return Configuration(
            self.method, self.draft_model, n, self.variant, self.runner, self.lossy
        )

    @property
    def speculates(self) -> bool:
        return self.method != "baseline"

    @property
    def schedule(self) -> Schedule | None:
        """The N of each batch size, for a run whose N was not fixed."""
        return schedule_of(self.resolved)

    @property
    def steps(self) -> float | None:
        """How many steps its requests took, each request's counted apart."""
        if self.output_tokens and self.tokens_per_step:
            return self.output_tokens / self.tokens_per_step
        return None

"""One run, as another tool's output describes it. Whatever the source does not say is None.

These are the facts as given. `specviz.runs` derives every rate from them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal[
    "log", "metrics", "bench", "per_request", "offline", "guidellm", "speculators", "config",
    "watch",
]  # fmt: skip
KINDS: dict[Kind, str] = {
    "log": "vLLM server log",
    "metrics": "vLLM /metrics",
    "bench": "vllm bench serve result",
    "per_request": "per-request metrics",
    "offline": "offline example's output",
    "guidellm": "guidellm report",
    "speculators": "speculators evaluation",
    "config": "speculative config",
    "watch": "specviz watch",
}
Topic = Literal[
    "graph_downgrade",
    "attention_backend",
    "kv_cache",
    "sampling_override",
    "skipped_weights",
    "memory_fault",
    "speculation_warning",
    "kv_padding",
    "error",
]


@dataclass(frozen=True, slots=True)
class Tally:
    """Totals over the rounds that had a draft. `accepted_at[i]` rounds kept position i.

    `verified` counts the drafts that the target was shown, and `verified_at[i]` the rounds in
    which it was shown position i. Under adaptive verification that is not every draft.
    `approximate` marks rounds that were worked back from rounded figures.
    Only V0 gives `emitted`; its `accepted` also counts matches that follow a rejection.
    """

    rounds: int | None = None
    drafted: int | None = None
    accepted: int | None = None
    accepted_at: tuple[int, ...] | None = None
    emitted: int | None = None
    approximate: bool = False
    verified: int | None = None
    verified_at: tuple[int, ...] | None = None


@dataclass(frozen=True, slots=True)
class Printed:
    """Rates as the source printed them, as fractions. They serve only where counts are missing."""

    mean_accepted_length: float | None = None
    acceptance_rate: float | None = None
    per_position: tuple[float, ...] | None = None


@dataclass(frozen=True, slots=True)
class Window:
    """One interval of a server's log, summed over its engines. `at_s` counts from the first.

    A window between two snapshots of /metrics has no clock, and `output_tokens` for a speed.
    """

    line: int
    at_s: float | None = None
    prompt_tok_s: float | None = None
    output_tok_s: float | None = None
    running: int | None = None
    waiting: int | None = None
    kv_cache_usage: float | None = None
    prefix_hit_rate: float | None = None
    tally: Tally = Tally()
    printed: Printed = Printed()
    output_tokens: int | None = None
    step_ms: float | None = None
    after_restart: bool = False


@dataclass(frozen=True, slots=True)
class Spread:
    """One latency. `others_ms` pairs any further percentile with its value, as in (95, 31.2)."""

    mean_ms: float | None = None
    median_ms: float | None = None
    p99_ms: float | None = None
    others_ms: tuple[tuple[float, float], ...] = ()

    @property
    def percentiles_ms(self) -> dict[float, float]:
        named = {50.0: self.median_ms, 99.0: self.p99_ms}
        return dict(self.others_ms) | {share: ms for share, ms in named.items() if ms is not None}


@dataclass(frozen=True, slots=True)
class Workload:
    """What was sent. `outputs` holds the start of the first answers, where the source has them."""

    dataset: str | None = None
    concurrency: int | None = None
    request_rate: float | None = None
    requests: int | None = None
    failed: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    warmups: int | None = None
    chat_template: bool | None = None
    ignore_eos: bool | None = None
    temperature: float | None = None
    prefix_hit_rate: float | None = None
    outputs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Speed:
    """`itl_round` is the gap between chunks, as vLLM reports it; `itl_token` is per token.

    `by_request` has each answered request's TTFT and end-to-end time in ms, and its tokens.
    """

    output_tok_s: float | None = None
    duration_s: float | None = None
    ttft: Spread = Spread()
    tpot: Spread = Spread()
    itl_round: Spread = Spread()
    itl_token: Spread = Spread()
    e2e: Spread = Spread()
    by_request: tuple[tuple[float, float, int], ...] = ()


@dataclass(frozen=True, slots=True)
class Notice:
    """A line of a log that bears on speculation, without its prefix."""

    topic: Topic
    line: int
    text: str


@dataclass(frozen=True)
class Imported:
    """`method` is one of our names, and "baseline" only where the source says so.

    `resolved` uses the keys of a trace's `Header.resolved` (vllm_version, device_type,
    architecture, target_attention_backend, draft_attention_backend, graph_mode, max_model_len,
    draft_max_model_len, draft_sample_method, rejection_sample_method, kv_cache_tokens, ...),
    and holds only those that are known. `speculative_config` has vLLM's own keys.
    `by_request` holds each request's own tally, and `undrafted_steps` the steps with no draft.
    `by_engine` holds each engine's own tally, where there are several, and `engine_windows` its
    own windows. `clock_s` is the time of a log's first window, in seconds of its year.
    `watched` is a `series.folder.Watched`, for a watch's folder. It is never saved.
    `counters` holds a lone /metrics snapshot by engine, so that another can be taken from it.
    `limits` says what this source cannot tell, and `notes` how it was read.
    """

    kind: Kind
    name: str
    line: int = 1
    model: str | None = None
    method: str | None = None
    draft_model: str | None = None
    num_speculative_tokens: int | None = None
    hardware: str | None = None
    variant: str = ""
    speculative_config: dict[str, Any] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)
    tally: Tally = Tally()
    printed: Printed = Printed()
    by_request: tuple[Tally, ...] = ()
    undrafted_steps: int | None = None
    counters: dict[str, dict[str, float]] = field(default_factory=dict)
    workload: Workload = Workload()
    speed: Speed = Speed()
    windows: tuple[Window, ...] = ()
    notices: tuple[Notice, ...] = ()
    limits: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    served_by: str = "vLLM"
    by_engine: dict[str, Tally] = field(default_factory=dict)
    engine_windows: dict[str, tuple[Window, ...]] = field(default_factory=dict)
    clock_s: int | None = None
    watched: Any = None

    @property
    def source(self) -> str:
        """What it was read from, in words."""
        if self.kind == "bench" and self.served_by != "vLLM":
            return f"{self.served_by} benchmark result"
        return KINDS[self.kind].replace("vLLM", self.served_by)

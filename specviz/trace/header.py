"""The JSON header of a trace: what was run, on what, and whether all of it was recorded."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from specviz import wire
from specviz.version import __version__
from specviz.wire import Level

FORMAT = "specviz"
VERSION = 1
HEADER_MEMBER = "header.json"
MAX_DRAFTS = wire.MAX_DRAFTS

# Beyond this a float, and so JSON in a browser, cannot hold a whole number.
MAX_COUNT = 2**53

Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]


def _encodable(value: Any) -> Any:
    """A file name that is not UTF-8 leaves lone surrogates in a string, which nothing can write."""
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


class Counters(BaseModel):
    """How far vLLM's own /metrics counters moved during the run."""

    rounds: Count = 0
    drafted: Count = 0
    accepted: Count = 0
    accepted_at: list[Count] = Field(default=[], max_length=MAX_DRAFTS)
    # Drafts that the target judged. Unknown where vLLM has no counter for them.
    verified: Count | None = None

    def plus(self, other: Counters, sign: int = 1) -> Counters:
        """Raises ValueError when a difference is negative, as after a restart."""
        width = max(len(self.accepted_at), len(other.accepted_at))
        ours, theirs = ([*c.accepted_at, *[0] * width][:width] for c in (self, other))
        verified = None
        if self.verified is not None or other.verified is not None:
            verified = (self.verified or 0) + sign * (other.verified or 0)
        return Counters(
            verified=verified,
            rounds=self.rounds + sign * other.rounds,
            drafted=self.drafted + sign * other.drafted,
            accepted=self.accepted + sign * other.accepted,
            accepted_at=[a + sign * b for a, b in zip(ours, theirs, strict=True)],
        )


class Profiling(BaseModel):
    """What py-spy and the kernel profiler did, and why either fell short of what was asked."""

    rate_hz: int | None = Field(default=None, ge=1, le=MAX_COUNT)
    kernel_steps: Count = 0
    notes: list[str] = []


class ClientLoad(BaseModel):
    """How well the recorder's own clients kept up. Each figure is that of the worst of them."""

    model_config = ConfigDict(allow_inf_nan=False)

    processes: Count = 1
    longest_stall_ms: float = 0.0
    stalled_share: float = 0.0
    busy_share: float = 0.0

    def with_worst_of(self, other: ClientLoad | None) -> ClientLoad:
        theirs = (other or self).model_dump()
        return ClientLoad(**{name: max(value, theirs[name]) for name, value in self})


class SentTraffic(BaseModel):
    """How requests were paced and lengthened. Arrivals count from `start_s` on the run's clock."""

    model_config = ConfigDict(allow_inf_nan=False)

    arrivals: Literal["poisson", "logged"] | None = None
    request_rate: float | None = Field(default=None, gt=0)
    start_s: float | None = None
    context_tokens: Count | None = None


class Excerpt(BaseModel):
    """Which requests of a run this file holds, by their numbers there, and how many it had."""

    requests: list[Count]
    of: Count


class Header(BaseModel):
    model_config = ConfigDict(extra="allow", protected_namespaces=())

    format: Literal["specviz"] = "specviz"
    version: int = VERSION
    specviz_version: str = __version__
    name: str | None = None
    notes: str | None = None
    created: str | None = None
    source: Literal["launched", "attached", "stock"] = "launched"
    model: str | None = None
    method: str | None = None
    draft_model: str | None = None
    num_speculative_tokens: int | None = Field(default=None, ge=0, le=MAX_DRAFTS)
    level: Level = "tokens"
    finished: bool = False
    dropped: Count = 0
    problems: list[str] = []
    asked: dict[str, Any] = {}
    resolved: dict[str, Any] = {}
    server_counters: Counters | None = None
    profiling: Profiling | None = None
    client: ClientLoad | None = None
    traffic: SentTraffic | None = None
    excerpt: Excerpt | None = None
    redacted: bool = False

    @model_validator(mode="before")
    @classmethod
    def _with_encodable_text(cls, fields: Any) -> Any:
        return _encodable(fields)

    @property
    def complete(self) -> bool:
        return self.finished and not self.problems and not self.dropped

    @property
    def demonstration(self) -> bool:
        """A miniature or an interpreted runner shows a mechanism, and must not rank methods."""
        return bool(self.resolved.get("miniature") or self.resolved.get("interpreted"))

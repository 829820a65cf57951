"""The file in which imported runs are saved: what was read, without the text that may hold a key.

The classes here are the file's schema, and `Imported` may change without them. A key that a file
lacks takes its default and one that the schema lacks is ignored, so adding a key needs no new
version. Renaming one, or changing its meaning, needs a new VERSION and a migration.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal, Required

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from specviz.errors import InputError, describe_invalid
from specviz.importers.imported import Imported
from specviz.importers.pastes import privacy
from specviz.importers.pastes.pasted import MAX_RUNS
from specviz.importers.tallies import MAX_N, checked

SUFFIX = ".import.json"
VERSION = 1
# About twenty for each window of the longest log that is read.
_MOST_VALUES = 25_000_000
_START = b'{"format":"specviz-import"'


def _safe_to_divide_by(value: float) -> float:
    if 0 < value <= 1e-30:
        raise ValueError("a figure is too small to be right")
    return value


# Anyone can write such a file, so its numbers are held to what the readers would let through.
_Count = Annotated[int, Field(ge=0, lt=2**63)]
_Amount = Annotated[float, Field(ge=0, lt=2**63), AfterValidator(_safe_to_divide_by)]


class _Tally(TypedDict, total=False):
    rounds: _Count
    drafted: _Count
    verified: _Count
    accepted: _Count
    emitted: _Count
    accepted_at: list[_Count]
    verified_at: list[_Count]
    approximate: bool


class _Printed(TypedDict, total=False):
    mean_accepted_length: _Amount
    acceptance_rate: _Amount
    per_position: list[_Amount]


class _Window(TypedDict, total=False):
    line: Required[int]
    at_s: float
    prompt_tok_s: float
    output_tok_s: float
    running: int
    waiting: int
    kv_cache_usage: float
    prefix_hit_rate: float
    tally: _Tally
    printed: _Printed
    output_tokens: _Count
    step_ms: _Amount
    after_restart: bool


class _Workload(TypedDict, total=False):
    dataset: str
    concurrency: _Count
    request_rate: _Amount
    requests: _Count
    failed: _Count
    input_tokens: _Count
    output_tokens: _Count
    warmups: _Count
    chat_template: bool
    ignore_eos: bool
    temperature: _Amount
    prefix_hit_rate: _Amount
    outputs: list[str]


class _Spread(TypedDict, total=False):
    mean_ms: _Amount
    median_ms: _Amount
    p99_ms: _Amount
    others_ms: list[tuple[Annotated[float, Field(gt=0, lt=100)], _Amount]]


class _Speed(TypedDict, total=False):
    output_tok_s: _Amount
    duration_s: _Amount
    ttft: _Spread
    tpot: _Spread
    itl_round: _Spread
    itl_token: _Spread
    e2e: _Spread
    by_request: list[tuple[_Amount, _Amount, _Count]]


class _Notice(TypedDict):
    topic: str
    line: int
    text: str


class _Run(TypedDict, total=False):
    kind: Required[str]
    name: Required[str]
    line: int
    served_by: str
    model: str
    method: str
    draft_model: str
    num_speculative_tokens: Annotated[int, Field(ge=0, le=MAX_N)]
    hardware: str
    variant: str
    speculative_config: dict[str, Any]
    resolved: dict[str, Any]
    tally: _Tally
    printed: _Printed
    by_request: list[_Tally]
    by_engine: dict[str, _Tally]
    undrafted_steps: _Count
    counters: dict[str, dict[str, _Amount]]
    workload: _Workload
    speed: _Speed
    windows: list[_Window]
    engine_windows: dict[str, list[_Window]]
    clock_s: Annotated[int, Field(ge=0, le=400 * 86_400)]
    notices: list[_Notice]
    limits: list[str]
    notes: list[str]


@with_config(ConfigDict(allow_inf_nan=False))
class _File(TypedDict):
    format: Literal["specviz-import"]
    version: Annotated[int, Field(ge=1, le=VERSION)]
    runs: Annotated[list[_Run], Field(min_length=1, max_length=MAX_RUNS)]


@cache
def _adapters() -> tuple[TypeAdapter[_File], TypeAdapter[list[Imported]]]:
    return TypeAdapter(_File), TypeAdapter(list[Imported])


def dump_runs(runs: Sequence[Imported]) -> bytes:
    """Returns the file's bytes. `parse_saved` reads them back."""
    schema, imported = _adapters()
    plain = imported.dump_python(list(runs), mode="json", exclude_defaults=True)
    # A field of `Imported` that the schema lacks must fail here, and not be lost in silence.
    file = {"format": "specviz-import", "version": VERSION, "runs": plain}
    schema.validate_python(file, extra="forbid")
    return json.dumps(file, separators=(",", ":"), ensure_ascii=False).encode()


def is_saved(data: bytes) -> bool:
    return b"".join(data[:80].split()).startswith(_START)


def parse_saved(data: bytes, name: str) -> list[Imported]:
    schema, imported = _adapters()
    try:
        if sum(map(data.count, (b",", b"[", b"{"))) > _MOST_VALUES:
            raise ValueError(f"it holds more than {_MOST_VALUES:,} values")
        runs = imported.validate_python(schema.validate_json(data)["runs"])
        for run in runs:
            json.dumps([run.speculative_config, run.resolved], allow_nan=False)
            checked(run.tally, name)
    except ValueError as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else error
        raise InputError(
            f"{name} cannot be read ({cause}). Import the original again, or upgrade specviz."
        ) from None
    return privacy.scrubbed(runs, ())

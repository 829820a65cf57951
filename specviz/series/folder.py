"""The folder of a watch, and how to read it while the watcher writes. docs/watch.md describes it.

Each moment is first a line of a journal. Every hour the journal becomes Parquet files of the same
name, so a journal that is there is the truth, whatever else a kill left behind.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from specviz.errors import InputError, describe_invalid
from specviz.series import WATCH_STATE
from specviz.series.model import SLICE_COLUMNS, WINDOW_COLUMNS, Event, Series, server_of, table_of
from specviz.trace.header import Header

STATE = WATCH_STATE
JOURNAL = ".journal.jsonl"
REQUESTS = "requests"
COLUMNS = {"windows": WINDOW_COLUMNS, "slices": SLICE_COLUMNS}
HEADLINE = ("model", "method", "draft_model", "num_speculative_tokens", "resolved")
_EVENTS = TypeAdapter(list[Event])
_NAMES = ("engine", "by", "value")

# One moment's rows for each of COLUMNS, and its events.
Moment = dict[str, list[Any]]


class WatchedServer(BaseModel):
    """What a server said of itself, and when it last answered. `problem` says why it does not."""

    model_config = ConfigDict(protected_namespaces=(), allow_inf_nan=False)

    model: str | None = None
    method: str | None = None
    draft_model: str | None = None
    num_speculative_tokens: int | None = None
    resolved: dict[str, Any] = {}
    probed: bool = False
    shares_rounds: bool = False
    # Changes when the server restarts.
    instance: str | None = None
    # False for a server that an earlier watcher followed, and the latest was not given.
    watched: bool = True
    seen_s: float | None = None
    problem: str | None = None

    @property
    def header(self) -> Header:
        """The same facts, as a trace's header would hold them."""
        return Header(**self.model_dump(include=set(HEADLINE)))

    @property
    def kind(self) -> str:
        """Equal for the servers whose engines should accept alike."""
        return repr((self.model, self.method, self.draft_model, self.num_speculative_tokens))


class WatchState(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal["specviz-watch"] = "specviz-watch"
    version: Literal[1] = 1
    interval_s: float
    updated_s: float = 0
    running: bool = False
    servers: dict[str, WatchedServer] = {}

    def by_kind(self) -> list[list[str]]:
        """Return the servers that have ever answered, in groups that should accept alike."""
        kinds: dict[str, list[str]] = {}
        for name, server in self.servers.items():
            if server.seen_s:
                kinds.setdefault(server.kind, []).append(name)
        return list(kinds.values())


class Watched(NamedTuple):
    """Some of a watch's servers, with their windows."""

    folder: Path
    state: WatchState
    servers: Sequence[str]
    series: Series


def read_state(folder: Path) -> WatchState:
    try:
        return WatchState.model_validate_json((folder / STATE).read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{folder / STATE} is damaged, or from a newer specviz ({describe_invalid(error)}). "
            "Upgrade specviz, or watch into another folder."
        ) from None


def parts(folder: Path) -> list[int]:
    """Return the second at which each journal, or set of Parquet files, begins."""
    names = (path.name.partition(".")[0] for path in folder.iterdir())
    return sorted({int(name) for name in names if name.isdecimal() and name.isascii()})


def moments_in(journal: Path) -> Iterator[Moment]:
    """A kill or a full disk can leave half a line, which is passed over."""
    for line in journal.read_bytes().splitlines():
        try:
            moment = json.loads(line)
        except ValueError:
            continue
        if isinstance(moment, dict):
            yield moment


def as_arrow(moments: Sequence[Moment], name: str) -> pa.Table:
    columns = COLUMNS[name]
    rows = [row for moment in moments for row in moment.get(name, ())]
    schema = pa.schema({one: pa.string() if one in _NAMES else pa.float64() for one in columns})
    table = pa.Table.from_pylist(rows, schema)
    events = [event for moment in moments for event in moment.get("events", ())]
    return table.replace_schema_metadata({"events": json.dumps(events)})


def _read_part(folder: Path, start: int, name: str) -> pa.Table | None:
    try:
        try:
            return as_arrow(list(moments_in(folder / f"{start}{JOURNAL}")), name)
        except FileNotFoundError:
            return pq.ParquetFile(folder / f"{start}.{name}.parquet").read(use_threads=False)
    except FileNotFoundError:
        # The disk budget has taken it.
        return None
    except (pa.ArrowException, OSError, TypeError) as error:
        raise _damaged(f"{folder}/{start}.*", error) from None


def _damaged(what: object, error: Exception) -> InputError:
    return InputError(f"{what} is damaged ({str(error)[:200]}). Move that file out of the watch.")


def _frame(tables: Sequence[pa.Table], name: str, servers: Sequence[str] | None) -> pd.DataFrame:
    if not tables:
        return table_of((), COLUMNS[name])
    joined = pa.concat_tables(tables, promote_options="default")
    rows: pd.DataFrame = joined.to_pandas(categories=["engine"]).reindex(columns=COLUMNS[name])
    engines = rows["engine"].cat.categories
    wanted = [engine for engine in engines if servers is None or server_of(engine) in servers]
    if len(wanted) < len(engines):
        rows = rows[rows["engine"].isin(wanted)].reset_index(drop=True)
    return rows.assign(engine=rows["engine"].cat.set_categories(sorted(wanted)))


def read_series(folder: Path, servers: Sequence[str] | None = None) -> Series:
    """Return the windows of these servers, or of all. Slices are read when they are asked for."""
    return _series(folder, servers, parts(folder))


def read_parts(folder: Path, servers: Sequence[str], since_s: float) -> Iterator[Series]:
    """Yield the same an hour or less at a time, oldest first."""
    for start in _overlapping(parts(folder), since_s, float("inf")):
        yield _series(folder, servers, [start])


def _series(folder: Path, servers: Sequence[str] | None, starts: Sequence[int]) -> Series:
    tables = [
        table for start in starts if (table := _read_part(folder, start, "windows")) is not None
    ]
    try:
        listed = ((table.schema.metadata or {}).get(b"events", "[]") for table in tables)
        every = [event for text in listed for event in _EVENTS.validate_json(text)]
    except ValidationError as error:
        raise _damaged(f"An event in {folder}", error) from None
    events = [event for event in every if servers is None or event.server in ("", *servers)]
    windows = _frame(tables, "windows", servers)
    in_tokens = bool(windows["timed_steps"].notna().any())
    return Series(windows, "utc", events, partial(read_slices, folder, servers), in_tokens)


def read_slices(
    folder: Path, servers: Sequence[str] | None, start_s: float, end_s: float
) -> pd.DataFrame:
    starts = _overlapping(parts(folder), start_s, end_s)
    tables = [table for start in starts if (table := _read_part(folder, start, "slices"))]
    rows = _frame(tables, "slices", servers)
    return rows[(rows["at_s"] >= start_s) & (rows["at_s"] < end_s)]


def _overlapping(starts: Sequence[int], start_s: float, end_s: float) -> list[int]:
    ends = [*starts[1:], float("inf")]
    return [one for one, end in zip(starts, ends, strict=False) if one <= end_s and end > start_s]


def kept_traces(folder: Path, start_s: float = 0, end_s: float = float("inf")) -> list[Path]:
    """Return the traces of the requests that began in this span, oldest first.

    A trace is named after the first and last second in which it took requests.
    """
    found = []
    for path in sorted((folder / REQUESTS).glob("[0-9]*-[0-9]*-*.specviz")):
        first, last, _ = path.name.split("-", 2)
        if last.isdecimal() and first.isdecimal() and int(first) < end_s and int(last) >= start_s:
            found.append(path)
    return found

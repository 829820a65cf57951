"""Which set of runs a page shows. The choice lives in the address as keys, never as paths."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specviz import paths
from specviz.analysis.baselines import with_speedup
from specviz.analysis.compare.comparison import Comparison
from specviz.analysis.runs import is_reference, results_of
from specviz.engine.sweep import folder as sweeps
from specviz.errors import InputError
from specviz.importers import files
from specviz.library import saved_runs
from specviz.trace.model import Trace
from specviz.ui import address, shell, text
from specviz.ui.sources import runs
from specviz.ui.sources import uploads as compare_uploads

PUBLISHED = "published"
_OPENED, _EXAMPLES, _PICKED = "opened", "examples", "picked"
_CHOSEN, _ITEMS, _FOLLOWED = "chosen_source", "chosen_items", "followed_run"


@dataclass(eq=False)
class Source:
    """`keys` runs beside `traces`. `references` are untimed passes, kept out of both.

    Sources that hold the same are equal, so that what was worked out from one serves the next.
    """

    key: str = PUBLISHED
    traces: list[Trace] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    references: list[Trace] = field(default_factory=list)
    tables: list[pd.DataFrame] = field(default_factory=list)
    table_versions: list[object] = field(default_factory=list)
    sweep: Path | None = None

    def _content(self) -> tuple[object, ...]:
        return (*self.traces, *self.references, *self.table_versions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    @property
    def chosen(self) -> Trace | None:
        """The run that was chosen on another page, if it is among these."""
        return dict(zip(self.keys, self.traces, strict=True)).get(runs.chosen_key() or "")

    @property
    def comparison(self) -> Comparison:
        return _comparison(self)

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each trace, in their order, and then the rows of the tables."""
        parts = [results_of(self.traces), *map(with_speedup, self.tables)]
        return pd.concat(parts, ignore_index=True)

    def add(self, key: str, trace: Trace) -> None:
        if is_reference(trace):
            self.references.append(trace)
        else:
            self.traces.append(trace)
            self.keys.append(key)

    def add_table(self, version: object, table: pd.DataFrame) -> None:
        self.tables.append(table)
        self.table_versions.append(version)


@lru_cache(maxsize=4)
def _comparison(source: Source) -> Comparison:
    return Comparison([*source.traces, *source.references], source.tables)


@dataclass(frozen=True)
class _Offer:
    label: str
    fill: Callable[[Source], None]


def _remember(key: str, items: Sequence[str] = ()) -> None:
    st.session_state[_CHOSEN], st.session_state[_ITEMS] = key, list(items)
    address.edit(data=key, item=items)


def choose(key: str, items: Sequence[str] = ()) -> None:
    """The next `settle` publishes it: an address written just before a rerun can be lost."""
    address.clear(keeping=(*address.PLACE, "tab"))
    _remember(key, items)
    address.note_choice()


def choose_sweep(folder: Path) -> None:
    choose(f"sweep/{folder.name}")


def top_row() -> DeltaGenerator:
    return st.container(horizontal=True, vertical_alignment="bottom")


def pick_source(row: DeltaGenerator, published: bool = False) -> Source:
    """Draws the picker in `row`. With `published`, a new user gets the empty `PUBLISHED`."""
    offers = _offers(published)
    asked, linked = address.get("data"), st.query_params.get("run")
    if linked and not asked and linked != runs.chosen_key():
        runs.adopt(linked)
    run = runs.chosen_key()
    if asked in offers:
        _remember(asked, address.get_all("item"))
    elif run and (linked or run != st.session_state.get(_FOLLOWED)):
        _follow(run, offers)
    if (wanted := st.session_state.get(_CHOSEN)) in offers:
        _remember(wanted, st.session_state[_ITEMS])
    else:
        wanted = next(iter(offers))
        address.edit(data=wanted, item=None)
    st.session_state["source_box"] = wanted
    with row:
        st.selectbox(
            "Data", list(offers), format_func=lambda key: offers[key].label, key="source_box",
            on_change=lambda: choose(st.session_state["source_box"]),
        )  # fmt: skip
        _open_button()
    if asked is not None and asked not in offers and asked != PUBLISHED:
        text.notice("The data that this address names is not on this machine.", "warning")
    source = Source(wanted)
    offers[wanted].fill(source)
    return source


def _follow(run: str, offers: dict[str, _Offer]) -> None:
    """Turns to the data that holds a run which was chosen on another page."""
    items = st.session_state[_ITEMS] if st.session_state.get(_CHOSEN) == _PICKED else []
    kind = run.partition("/")[0]
    home = {"example": _EXAMPLES, "sweep": run.rpartition("/")[0]}.get(kind, kind)
    if run not in items and home in offers:
        _remember(home)
    elif run not in items and run in runs.choices():
        _remember(_PICKED, [*items, run])


def settle(shown: Sequence[str]) -> None:
    """Writes the address. If the user has just turned to other runs, the first is now chosen."""
    if address.take_choice() and shown and runs.chosen_key() not in shown:
        runs.adopt(shown[0])
    st.session_state[_FOLLOWED] = runs.chosen_key()
    address.keep()


def _offers(published: bool) -> dict[str, _Offer]:
    offers = (
        {_OPENED: _Offer("Files on the command line", _fill_opened)} if paths.opened_files() else {}
    )
    for folder in [] if shell.viewer_only() else sweeps.list_sweeps():
        offers[f"sweep/{folder.name}"] = _Offer(
            f"Sweep: {folder.name}", partial(_fill_sweep, folder)
        )
    if published:
        offers[PUBLISHED] = _Offer("Published: best speedups on MI300X and MI355X", lambda _: None)
    if files.traces_in(paths.examples_dir()):
        offers[_EXAMPLES] = _Offer("The bundled examples", _fill_examples)
    for key, label in _table_labels().items():
        offers[key] = _Offer(label, partial(_fill_table, key))
    return offers | {_PICKED: _Offer("Runs and tables that I choose…", _fill_picked)}


@st.cache_resource(show_spinner=False, max_entries=2048)
def _cached(path: Path, version: tuple[int, int]) -> Trace | pd.DataFrame:
    return saved_runs.load(path) if files.holds_trace(path) else compare_uploads.opened(path)


def _add_file(source: Source, key: str, path: Path) -> None:
    """One damaged file must not hide the rest."""
    try:
        facts = path.stat()
        content = _cached(path, version := (facts.st_mtime_ns, facts.st_size))
    except (InputError, OSError) as error:
        text.notice(f"Left out: {error}", "warning")
        return
    if isinstance(content, Trace):
        source.add(key, content)
    else:
        source.add_table((path, version), content)


def _fill_opened(source: Source) -> None:
    keys = {
        run.path: run.key for run in saved_runs.list_runs(with_saved=False) if run.kind == _OPENED
    }
    for path in files.files_in(paths.opened_files()):
        _add_file(source, keys.get(path) or saved_runs.sweep_key(path), path)
    source.sweep = next(
        (path for path in paths.opened_files() if (path / sweeps.STATE).exists()), None
    )


def _fill_sweep(folder: Path, source: Source) -> None:
    source.sweep = folder
    for path in files.traces_in(folder):
        _add_file(source, saved_runs.sweep_key(path), path)


def _fill_examples(source: Source) -> None:
    for run in saved_runs.list_runs(with_saved=False):
        if run.kind == "example":
            _add_file(source, run.key, run.path)


def _fill_table(key: str, source: Source) -> None:
    source.add_table(key, compare_uploads.table(key))


def _table_labels() -> dict[str, str]:
    """Tables of one name are told apart by the start of their digests."""
    names = compare_uploads.tables()
    uses = Counter(names.values())
    return {
        key: f"Table: {name}" + (f" ({key[6:10]})" if uses[name] > 1 else "")
        for key, name in names.items()
    }


def _fill_picked(source: Source) -> None:
    choices, tables = runs.choices(), _table_labels()
    labels = {key: choice.label for key, choice in choices.items()} | tables
    items = [key for key in dict.fromkeys(st.session_state.get(_ITEMS, ())) if key in labels]
    st.session_state["items_box"] = items
    st.multiselect(
        "Runs and tables", list(labels), format_func=labels.__getitem__, key="items_box",
        placeholder="Choose a baseline and the runs to hold against it",
        on_change=lambda: choose(_PICKED, st.session_state["items_box"]),
    )  # fmt: skip
    for key in items:
        with text.showing_errors():
            if key in tables:
                _fill_table(key, source)
            else:
                source.add(key, choices[key].load())


def _open_button() -> None:
    opened = st.session_state.setdefault("sources_opened", 0)
    with st.popover("Open", icon=":material/folder_open:", key=f"open_source/{opened}"):
        uploads = st.file_uploader(
            "Traces, results tables, benchmark output or server logs",
            accept_multiple_files=True,
            key=f"upload_source/{opened}",
        )
        if not uploads:
            return
        with text.showing_errors():
            keys = [compare_uploads.keep(file.getvalue(), file.name) for file in uploads]
            picking = st.session_state.get(_CHOSEN) == _PICKED
            if len(keys) == 1 and keys[0].startswith("table/") and not picking:
                choose(keys[0])
            else:
                choose(_PICKED, [*(st.session_state[_ITEMS] if picking else ()), *keys])
            st.session_state["sources_opened"] += 1
            st.rerun()

"""Everything that the Traces page lists, described without reading any trace's tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path

import pandas as pd
import streamlit as st

from specviz import paths
from specviz.analysis import provenance
from specviz.engine.sweep import folder as sweeps
from specviz.errors import InputError
from specviz.formatting import count_of, short_name
from specviz.importers import files
from specviz.importers.files import Content
from specviz.importers.imported import KINDS, Imported
from specviz.library import labels, saved_runs, store
from specviz.methods import describe
from specviz.trace.header import Header
from specviz.ui import address, shell
from specviz.ui.sources import runs, uploads

_ORIGINS = {"opened": "On the command line", "example": "Example", "sweep": "Cell of a sweep"}
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Entry:
    """An `own` entry lies in the data folder, and can be renamed and deleted."""

    key: str
    name: str
    origin: str
    load: Callable[[], list[Content]]
    about: str = ""
    is_trace: bool = False
    own: bool = False
    path: Path | None = None
    when: datetime | None = None
    notes: str = ""
    damage: str | None = None

    @property
    def is_sweep(self) -> bool:
        return self.key.startswith("sweep/") and not self.is_trace

    @property
    def caption(self) -> str:
        when = f"{self.when:%-d %b %Y, %H:%M} UTC" if self.when else None
        state = "Cannot be opened" if self.damage else self.origin
        return " · ".join(filter(None, [state, self.about, when]))

    def matches(self, query: str) -> bool:
        known = f"{self.name} {self.caption} {self.notes} {self.key}".casefold()
        return all(word in known for word in query.casefold().split())


def list_entries() -> list[Entry]:
    """Files on the command line, then the user's own from the newest, then the examples."""
    owner = not shell.viewer_only()
    cell = saved_runs.find_sweep_run(address.get("run") or "") if owner else None
    listed = list(filter(None, [cell, *saved_runs.list_runs(with_saved=owner)]))
    keys = {run.key for run in listed}
    found = [*_uploads(keys), *_opened_imports(), *map(_of_run, listed), *_imports(owner)]
    found += [*map(_of_damaged, saved_runs.list_damaged()), *_sweeps()] if owner else []
    found = [_as_the_user_left_it(entry) if entry.own else entry for entry in found]
    found.sort(key=lambda entry: entry.when or _LONG_AGO, reverse=True)
    return sorted(found, key=lambda entry: (entry.key.startswith("example/"), entry.own))


def _as_the_user_left_it(entry: Entry) -> Entry:
    label, when = labels.read(entry.key), entry.when
    if when is None and entry.path:
        with suppress(OSError):
            when = datetime.fromtimestamp(entry.path.stat().st_mtime, UTC)
    notes = entry.notes if label.notes is None else label.notes
    return replace(entry, name=label.name or entry.name, notes=notes, when=when)


def _of_header(key: str, origin: str, header: Header, load: Callable[[], list[Content]]) -> Entry:
    setup = provenance.run_label(header)
    about = [setup if header.name else None, None if header.finished else "not finished"]
    name, notes = header.name or setup, labels.notes_of(header)
    return Entry(key, name, origin, load, " · ".join(filter(None, about)), True, notes=notes)


def _of_run(run: saved_runs.Run) -> Entry:
    own = "Uploaded" if run.key.startswith("saved/upload-") else "Recorded"
    origin = _ORIGINS.get(run.kind, own)
    entry = _of_header(run.key, origin, run.header, lambda: [saved_runs.load(run.path)])
    if run.kind == "example":
        about = "shows the mechanism, not the speed" if run.header.demonstration else ""
        entry = replace(entry, name=runs.example_name(run.header), about=about)
    if origin == "Recorded":
        # As the run picker dates it. Its file is written again when the conversation ends.
        with suppress(ValueError, OverflowError):
            began = datetime.fromisoformat(run.header.created or "").astimezone(UTC)
            entry = replace(entry, when=began)
    return replace(entry, own=run.kind == "saved", path=run.path)


def _of_damaged(file: saved_runs.Damaged) -> Entry:
    return Entry(file.key, file.path.name, "", list, own=True, path=file.path, damage=file.cause)


def _uploads(listed: set[str]) -> Iterator[Entry]:
    """A viewer's traces, which are in their session alone."""
    for key, choice in runs.choices().items() if shell.viewer_only() else ():
        if key not in listed:
            trace = choice.load()
            yield _of_header(key, "Uploaded", trace.header, partial(list, [trace]))


@st.cache_resource(show_spinner=False, max_entries=1024)
def _opened(path: Path, version: int) -> Content:
    return files.open_file(path)


def _read(path: Path) -> Content:
    return _opened(path, path.stat().st_mtime_ns)


def _of_import(key: str, name: str, read: Callable[[], Content]) -> Entry:
    try:
        content = read()
    except (InputError, OSError) as error:
        return Entry(key, name, "", list, damage=str(error))
    if isinstance(content, pd.DataFrame):
        return Entry(key, name, "Results table", lambda: [content], count_of(len(content), "row"))
    if not isinstance(content, list):
        return Entry(key, name, "", list, damage=f"{name} is a trace. Upload it again as one.")
    kinds = ", ".join(dict.fromkeys(KINDS[run.kind] for run in content))
    about = count_of(len(content), "run") if len(content) > 1 else setup_of(content[0])
    return Entry(key, Path(content[0].name).name, kinds, lambda: [content], about)


def setup_of(run: Imported) -> str:
    n = run.num_speculative_tokens
    method = [run.method and describe(run.method).label, f"N={n}" if n else None]
    parts = [run.model and short_name(run.model), ", ".join(filter(None, method))]
    return " · ".join(filter(None, parts))


def _imports(owner: bool) -> Iterator[Entry]:
    for key, name in uploads.tables().items():
        stored = key.partition("/")[2]
        if owner:
            path = store.folder(store.FOLDERS["table"]) / stored
            yield replace(_of_import(key, name, partial(_read, path)), own=True, path=path)
        else:
            yield _of_import(key, name, partial(uploads.content_of, key))


def _opened_imports() -> Iterator[Entry]:
    for number, path in enumerate(paths.opened_files(), 1):
        with suppress(InputError):
            if path.is_file() and not files.holds_trace(path):
                yield _of_import(f"opened/{number}", path.name, partial(_read, path))


@lru_cache(maxsize=1024)
def _sweep_facts(folder: Path, version: int) -> tuple[str, str]:
    status = sweeps.status(folder, running=False)
    return status.name, status.text


def _cells(folder: Path) -> list[Content]:
    """Compare names a damaged cell; here it must only not hide the rest."""
    cells = []
    for path in files.traces_in(folder):
        with suppress(InputError):
            cells.append(_read(path))
    return cells


def _sweeps() -> Iterator[Entry]:
    for folder in sweeps.list_sweeps():
        entry = Entry(f"sweep/{folder.name}", folder.name, "Sweep", partial(_cells, folder))
        entry = replace(entry, own=True, path=folder)
        try:
            name, about = _sweep_facts(folder, folder.stat().st_mtime_ns)
            yield replace(entry, name=name, about=about)
        except (InputError, OSError) as error:
            yield replace(entry, damage=str(error))

"""Everything that the Traces page lists, described without reading any trace's tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path

from specviz import paths
from specviz.engine.sweep import folder as sweeps
from specviz.errors import InputError
from specviz.formatting import count_of, short_name
from specviz.library import cache, imports, labels, saved_runs
from specviz.methods import describe
from specviz.metrics import provenance
from specviz.runs.inputs import Input
from specviz.runs.run import UNKNOWN_METHOD, UNKNOWN_MODEL, Run
from specviz.runs.run_set import load
from specviz.trace.header import Header
from specviz.trace.model import Trace
from specviz.ui import address, shell
from specviz.ui.sources import runs, uploads
from specviz.ui.sources.run_sets import sweep_inputs

_ORIGINS = {"opened": "On the command line", "example": "Example", "sweep": "Cell of a sweep"}
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class LibraryItem:
    """An `own` entry lies in the data folder, and can be renamed and deleted."""

    key: str
    name: str
    origin: str
    load: Callable[[], Iterable[Input]]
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


def list_entries() -> list[LibraryItem]:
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


def _as_the_user_left_it(entry: LibraryItem) -> LibraryItem:
    label, when = labels.read(entry.key), entry.when
    if when is None and entry.path:
        with suppress(OSError):
            when = datetime.fromtimestamp(entry.path.stat().st_mtime, UTC)
    notes = entry.notes if label.notes is None else label.notes
    return replace(entry, name=label.name or entry.name, notes=notes, when=when)


def _of_header(key: str, origin: str, header: Header, read: Callable[[], Trace]) -> LibraryItem:
    setup = provenance.run_label(header)
    about = [setup if header.name else None, None if header.finished else "not finished"]
    name, notes = header.name or setup, header.notes or ""
    caption = " · ".join(filter(None, about))
    return LibraryItem(
        key, name, origin, lambda: [Input(key, name, read())], caption, True, notes=notes
    )


def _of_run(run: saved_runs.ListedTrace) -> LibraryItem:
    own = "Uploaded" if run.key.startswith("saved/upload-") else "Recorded"
    origin = _ORIGINS.get(run.kind, own)
    entry = _of_header(run.key, origin, run.header, partial(saved_runs.load, run.path))
    if run.kind == "example":
        about = "shows the mechanism, not the speed" if run.header.demonstration else ""
        entry = replace(entry, name=runs.example_name(run.header), about=about)
    if origin == "Recorded":
        # As the run picker dates it. Its file is written again when the conversation ends.
        with suppress(ValueError, OverflowError):
            began = datetime.fromisoformat(run.header.created or "").astimezone(UTC)
            entry = replace(entry, when=began)
    return replace(entry, own=run.kind == "saved", path=run.path)


def _of_damaged(file: saved_runs.Damaged) -> LibraryItem:
    return LibraryItem(
        file.key, file.path.name, "", list, own=True, path=file.path, damage=file.cause
    )


def _uploads(listed: set[str]) -> Iterator[LibraryItem]:
    """A viewer's traces, which are in their session alone."""
    for key, choice in runs.choices().items() if shell.viewer_only() else ():
        if key not in listed:
            yield _of_header(key, "Uploaded", choice.load().header, choice.load)


def _of_import(key: str, name: str, read: Callable[[], Input]) -> LibraryItem:
    try:
        given = read()
    except (InputError, OSError) as error:
        return LibraryItem(key, name, "", list, damage=str(error))
    content = given.content
    if isinstance(content, Trace):
        return LibraryItem(
            key, name, "", list, damage=f"{name} is a trace. Upload it again as one."
        )
    if not isinstance(content, list):
        return LibraryItem(
            key, name, "Results table", lambda: [given], count_of(len(content), "row")
        )
    kinds = ", ".join(dict.fromkeys(run.source for run in content))
    return LibraryItem(key, name, kinds, lambda: [given], _about_import(given))


@lru_cache(maxsize=1024)
def _about_import(given: Input) -> str:
    try:
        found = load(given)
    except InputError:
        return ""  # Opening it gives the cause.
    return count_of(len(found), "run") if len(found) > 1 else setup_of(found[0])


def setup_of(run: Run) -> str:
    """The model, the method and N, as far as they are known."""
    model = "" if run.target == UNKNOWN_MODEL else short_name(run.target)
    how = [] if run.method == UNKNOWN_METHOD else [describe(run.method).label]
    if run.lossy:
        how.append(run.lossy.label)
    if run.num_speculative_tokens:
        how.append(f"N={run.num_speculative_tokens}")
    return " · ".join(filter(None, [model, ", ".join(how)]))


def _imports(owner: bool) -> Iterator[LibraryItem]:
    for key, name in uploads.import_names().items():
        entry = _of_import(key, name, partial(uploads.load_import, key))
        yield replace(entry, own=True, path=imports.path_of(key)) if owner else entry


def _opened_imports() -> Iterator[LibraryItem]:
    def read(key: str, path: Path) -> Input:
        return Input(key, path.name, cache.content(path))

    for number, path in enumerate(paths.opened_files(), 1):
        key = f"opened/{number}"
        with suppress(InputError):
            if path.is_file() and not cache.holds_trace(path):
                yield _of_import(key, path.name, partial(read, key, path))


@cache.by_version(1024)
def _sweep_facts(folder: Path) -> tuple[str, str]:
    status = sweeps.status(folder, running=False)
    return status.name, status.text


def _sweeps() -> Iterator[LibraryItem]:
    for folder in sweeps.list_sweeps():
        entry = LibraryItem(
            f"sweep/{folder.name}", folder.name, "Sweep", partial(sweep_inputs, folder)
        )
        entry = replace(entry, own=True, path=folder)
        try:
            name, about = _sweep_facts(folder)
            yield replace(entry, name=name, about=about)
        except (InputError, OSError) as error:
            yield replace(entry, damage=str(error))

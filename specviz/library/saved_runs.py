"""The runs that the app can open: the user's own, those named on its command line, the examples."""

from __future__ import annotations

import hashlib
import io
import uuid
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from specviz import atomic, paths
from specviz.errors import InputError
from specviz.library import cache, labels, store
from specviz.trace.file import SUFFIX, parse_trace
from specviz.trace.header import Header
from specviz.trace.model import Trace

Kind = Literal["opened", "saved", "example", "sweep"]


@dataclass(frozen=True)
class ListedTrace:
    """`key` is safe in a URL: it picks from this list, and is never used as a path.

    `header` bears the name and notes that the user gave.
    """

    key: str
    kind: Kind
    path: Path
    header: Header


@dataclass(frozen=True)
class Damaged:
    key: str
    path: Path
    cause: str


def runs_dir() -> Path:
    return store.folder(store.FOLDERS["saved"])


def new_run_path() -> Path:
    return runs_dir() / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}{SUFFIX}"


def saved_key(path: Path) -> str:
    return f"saved/{path.name.partition(SUFFIX)[0]}"


def sweep_key(path: Path) -> str:
    return f"sweep/{path.parent.name}/{path.stem}"


def find_sweep_run(key: str) -> ListedTrace | None:
    """A sweep's cells are too many to list with the other runs, so one is looked up by key."""
    cells = (paths.data_dir() / "sweeps").glob(f"*/*{SUFFIX}") if key.startswith("sweep/") else ()
    path = next((path for path in cells if sweep_key(path) == key), None)
    return ListedTrace(key, "sweep", path, cache.header(path)) if path else None


def add(data: bytes, name: str) -> str:
    """Keep an uploaded trace, once however often it comes, and return its key."""
    parse_trace(io.BytesIO(data), name)
    path = runs_dir() / f"upload-{hashlib.sha256(data).hexdigest()[:12]}{SUFFIX}"
    with atomic.replacing(path) as file:
        file.write(data)
    return saved_key(path)


def _label(path: Path) -> labels.Label:
    own = path.parent == paths.data_dir() / store.FOLDERS["saved"]
    return labels.read(saved_key(path)) if own else labels.Label()


def load(path: Path) -> Trace:
    """Returns the trace, with the user's name and notes in its header."""
    return cache.trace(path, *_label(path).header_fields.items())


def _saved() -> dict[str, Path]:
    """Newest first. A journal stands for its run when it holds more than was saved."""
    found = {}
    for path in runs_dir().iterdir():
        if store.run_name(path):
            try:
                found[path] = cache.version(path)
            except FileNotFoundError:
                continue
    newest: dict[str, Path] = {}
    for path in sorted(found, key=lambda p: (found[p][0], p.suffix == SUFFIX), reverse=True):
        newest.setdefault(saved_key(path), path)
    return newest


def list_runs(with_saved: bool = True) -> list[ListedTrace]:
    opened = paths.opened_files()
    examples = sorted(paths.examples_dir().glob(f"*{SUFFIX}"))
    places: dict[Kind, dict[str, Path]] = {
        "opened": {f"opened/{number}": path for number, path in enumerate(opened, 1)},
        "saved": _saved() if with_saved else {},
        "example": {f"example/{path.stem}": path for path in examples},
    }
    runs = (_look(key, kind, path) for kind, found in places.items() for key, path in found.items())
    return sorted((run for run in runs if isinstance(run, ListedTrace)), key=_rank)


def list_damaged() -> list[Damaged]:
    """The user's own files that `list_runs` leaves out."""
    found = (_look(key, "saved", path) for key, path in _saved().items())
    return [one for one in found if isinstance(one, Damaged) and one.path.exists()]


def _look(key: str, kind: Kind, path: Path) -> ListedTrace | Damaged:
    try:
        return ListedTrace(key, kind, path, _label(path).on(cache.header(path)))
    except (InputError, OSError) as error:
        return Damaged(key, path, str(error).replace(str(path), path.name))


def _rank(run: ListedTrace) -> tuple[bool, ...]:
    """The user's runs keep their order. Of the examples, real speculation leads."""
    if run.kind != "example":
        return (False,)
    return True, run.header.method == "baseline", run.header.demonstration

"""Results tables, traces and other tools' output that are dropped on a page."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import streamlit as st

from specviz import atomic, paths
from specviz.analysis.imported_rows import comparable, lacks_method, title_of
from specviz.analysis.imported_runs import results_of
from specviz.errors import InputError
from specviz.importers import saved
from specviz.importers.files import Content, open_file, parse_file
from specviz.importers.imported import Imported
from specviz.importers.scrubbing import without_secrets
from specviz.library import labels
from specviz.trace.model import Trace
from specviz.ui import address, shell
from specviz.ui.sources import held_uploads, runs
from specviz.ui.sources.import_labels import ask_labels


def _folder() -> Path:
    return paths.data_dir() / "tables"


def tables() -> dict[str, str]:
    """Each table's name, by key. A viewer's stay in their session, and others' are kept on disk."""
    if shell.viewer_only():
        names = list(held_uploads.mine().tables)
    else:
        names = sorted(path.name for path in _folder().glob("[0-9a-f]*-*"))
    found = {f"table/{name}": name.partition("-")[2] for name in names}
    if shell.viewer_only():
        return found
    return {key: labels.read(key).name or name for key, name in found.items()}


def content_of(key: str) -> Content:
    name = key.removeprefix("table/")
    held = held_uploads.mine().tables
    data = held[name] if shell.viewer_only() else (_folder() / name).read_bytes()
    return _parsed(data, name.partition("-")[2])


def table(key: str) -> pd.DataFrame:
    """For imported runs, this also draws what they lack, and the form that supplies it."""
    name = key.removeprefix("table/")
    content = content_of(key)
    if isinstance(content, list) and (labelled := ask_labels(content, key)):
        _replace(key, saved.dump_runs(labelled))
    return _rows(content, name)


def opened(path: Path) -> pd.DataFrame:
    """The rows of a file that was named on the command line, and is not a trace."""
    return _rows(open_file(path), str(path))


def _rows(content: Content, name: str) -> pd.DataFrame:
    if isinstance(content, Trace):
        raise InputError(f"{name} is a trace, not a table. Open it again.")
    if not isinstance(content, list):
        return content
    return results_of([_named(run, content) for run in comparable(content)[0]])


def _named(run: Imported, among: list[Imported]) -> Imported:
    """Files are read one by one, and two of unknown method must not pass for repeats."""
    return replace(run, variant=run.variant or title_of(run, among)) if lacks_method(run) else run


@st.cache_resource(show_spinner=False, max_entries=64)
def _parsed(data: bytes, name: str) -> Content:
    """Cached by content, so no visitor is handed another's file."""
    return parse_file(data, name)


def keep(data: bytes, name: str) -> str:
    """Returns the key of the table or the run. Of other output, only what was read is kept."""
    content = parse_file(data, name)
    if isinstance(content, list):
        return _keep_table(saved.dump_runs(content), name)
    if not isinstance(content, Trace):
        return _keep_table(without_secrets(data, name), name)
    return runs.keep_upload(data, name, content)


def _keep_table(data: bytes, name: str) -> str:
    safe = f"{runs.digest(data)}-" + re.sub(r"[^\w.-]", "_", name)[-50:]
    if shell.viewer_only():
        held_uploads.mine().add(safe, data, name)
    else:
        _folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        with atomic.replacing(_folder() / safe) as file:
            file.write(data)
    return f"table/{safe}"


def _replace(key: str, data: bytes) -> None:
    """A key stands for one content, so other labels make another key, and the address follows."""
    name = key.removeprefix("table/")
    if (new := _keep_table(data, name.partition("-")[2])) == key:
        return
    if shell.viewer_only():
        held_uploads.mine().drop_table(name)
    else:
        with suppress(FileNotFoundError):
            labels.path_of(key).rename(labels.path_of(new))
        (_folder() / name).unlink(missing_ok=True)
    for field in ("data", "item"):
        address.edit(**{field: [new if one == key else one for one in address.get_all(field)]})
    st.rerun()

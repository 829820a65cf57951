"""The names and notes that a user gives. They lie beside a run, which is never rewritten."""

from __future__ import annotations

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from specviz import atomic, paths
from specviz.errors import InputError
from specviz.library import store
from specviz.trace.header import Header

FOLDER = "labels"
LONGEST = {"name": 120, "notes": 10_000}


class Label(BaseModel):
    """None leaves the run's own name or notes in force."""

    model_config = ConfigDict(frozen=True)

    name: str | None = None
    notes: str | None = None

    def on(self, header: Header) -> Header:
        given = self.model_dump(exclude_none=True)
        return header.model_copy(update=given) if given else header


def notes_of(header: Header) -> str:
    return header.notes or ""


def path_of(key: str) -> Path:
    return paths.data_dir() / FOLDER / f"{key.replace('/', '-')}.json"


def read(key: str) -> Label:
    """A label that cannot be read must not hide its run."""
    try:
        return Label.model_validate_json(path_of(key).read_bytes())
    except (OSError, ValueError):
        return Label()


def rename(key: str, name: str) -> None:
    """An empty name brings back the run's own."""
    _change(key, "name", " ".join(name.split()) or None)


def annotate(key: str, notes: str) -> None:
    _change(key, "notes", notes.strip())


def _change(key: str, field: str, value: str | None) -> None:
    """One field at a time, so that one tab's name does not undo another's notes."""
    if value is not None:
        if len(value) > LONGEST[field]:
            raise InputError(f"The {field} may hold {LONGEST[field]:,} characters. Use fewer.")
        value = value.encode(errors="replace").decode()
    with store.changing(key):
        label = read(key).model_copy(update={field: value})
        store.folder(FOLDER)
        with atomic.replacing(path_of(key)) as file:
            file.write(label.model_dump_json(indent=2, exclude_none=True).encode())

"""What a user says of a library entry. It lies beside the entry, which is never rewritten."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from specviz import atomic, paths
from specviz.errors import InputError
from specviz.library import store
from specviz.redaction import scrub
from specviz.runs.inputs import PartLabel
from specviz.trace.header import Header

FOLDER = "labels"
LONGEST = {"name": 120, "notes": 10_000}


class _RunLabel(BaseModel):
    part: int
    key: Literal["model", "method", "draft", "n", "dataset", "concurrency", "hardware", "variant"]
    value: str


class Label(BaseModel):
    """The schema of a file in labels/. Fields of a later version are kept through an edit.

    A `name` or `notes` of None leaves the entry's own in force. `first_name` is the name that an
    import was given when it was added, and `runs` holds labels as `--set` gives them.
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    version: int = 1
    name: str | None = None
    notes: str | None = None
    first_name: str | None = None
    runs: list[_RunLabel] = []

    @property
    def parts(self) -> tuple[PartLabel, ...]:
        return tuple(PartLabel(one.part, one.key, one.value) for one in self.runs)

    @property
    def header_fields(self) -> dict[str, str]:
        return self.model_dump(include={"name", "notes"}, exclude_none=True)

    def on(self, header: Header) -> Header:
        return header.model_copy(update=self.header_fields) if self.header_fields else header


def path_of(key: str) -> Path:
    return paths.data_dir() / FOLDER / f"{key.replace('/', '-')}.json"


def read(key: str) -> Label:
    return read_file(path_of(key))


def read_file(path: Path) -> Label:
    """A label that cannot be read must not hide its run."""
    try:
        return Label.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return Label()


def rename(key: str, name: str) -> None:
    """An empty name brings back the run's own."""
    _change(key, "name", _checked("name", " ".join(name.split())) or None)


def annotate(key: str, notes: str) -> None:
    _change(key, "notes", _checked("notes", notes.strip()))


def set_first_name(key: str, name: str) -> None:
    _change(key, "first_name", name.encode(errors="replace").decode())


def set_parts(key: str, parts: Sequence[PartLabel]) -> None:
    _change(key, "runs", [part._asdict() | {"value": scrub(part.value)} for part in parts])


def _checked(field: str, text: str) -> str:
    if len(text) > LONGEST[field]:
        raise InputError(f"The {field} may hold {LONGEST[field]:,} characters. Use fewer.")
    return text.encode(errors="replace").decode()


def _change(key: str, field: str, value: object) -> None:
    """One field at a time, so that one tab's name does not undo another's notes."""
    with store.changing(key):
        write_file(path_of(key), Label.model_validate(read(key).model_dump() | {field: value}))


def write_file(path: Path, label: Label) -> None:
    store.folder(FOLDER)
    with atomic.replacing(path) as file:
        file.write(label.model_dump_json(indent=2, exclude_none=True).encode())

"""Which files make up each thing in the library, and the lock under which they change."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from specviz import paths
from specviz.errors import InputError
from specviz.trace import journal
from specviz.trace.file import SUFFIX

# By the first part of a key.
FOLDERS = {"saved": "runs", "table": "tables", "sweep": "sweeps"}
WATCHES = "watches"
LOCK_PATIENCE_S = 30.0


def folder(name: str) -> Path:
    """Prompts and answers are private, so the folder is its owner's alone."""
    made = paths.data_dir() / name
    made.mkdir(parents=True, exist_ok=True, mode=0o700)
    return made


def run_name(path: Path) -> str | None:
    """What a trace and its journals have in common; None for any other file."""
    is_run = path.name.endswith((SUFFIX, journal.SUFFIX)) and not path.name.startswith(".")
    return path.name.partition(SUFFIX)[0] if is_run else None


def files_of(key: str) -> list[Path]:
    """The key is compared with what is there, and never made into a path."""
    kind, _, name = key.partition("/")
    present = folder(FOLDERS[kind]).iterdir() if kind in FOLDERS else ()
    return [path for path in present if (run_name(path) if kind == "saved" else path.name) == name]


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """The kernel frees the lock however its holder dies. Readers need none."""
    try:
        held = FileLock(folder("") / ".lock").acquire(LOCK_PATIENCE_S, poll_interval=0.01)
    except Timeout:
        raise InputError("Another specviz is changing the library. Try again.") from None
    with held:
        yield


@contextlib.contextmanager
def changing(key: str) -> Iterator[list[Path]]:
    with locked():
        if not (files := files_of(key)):
            raise InputError("That is no longer in the library. Look under Recently deleted.")
        yield files

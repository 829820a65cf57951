"""Deleting from the library is moving to its trash, from where an entry can be restored."""

from __future__ import annotations

import contextlib
import filecmp
import re
import shutil
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from specviz import paths
from specviz.errors import InputError
from specviz.library import labels, store
from specviz.trace import journal

KEPT_DAYS = 30
_FOLDER, _TITLE, _TIME = "trash", "title.txt", "%Y%m%d-%H%M%S"
_TICKET = re.compile(r"(\d{8}-\d{6})-[0-9a-f]{8}")
_ABANDONED_S = 24 * 3600


@dataclass(frozen=True)
class Deleted:
    ticket: str
    title: str
    when: datetime


def is_recording(key: str) -> bool:
    """Whether any process that we can see, this one included, is writing the run's journal."""
    files = store.files_of(key)
    journals = {str(path.resolve()) for path in files if path.name.endswith(journal.SUFFIX)}
    for process in psutil.process_iter() if journals else ():
        with contextlib.suppress(psutil.Error, OSError):
            for file in process.open_files():
                if file.path in journals and getattr(file, "mode", "w") != "r":
                    return True
    return False


def delete(key: str, title: str) -> str:
    """Returns the ticket that restores it."""
    with store.changing(key) as files:
        if is_recording(key):
            raise InputError(
                "This run is still being recorded. In Explore, start another run or stop the "
                "engine; then delete it."
            )
        ticket = f"{datetime.now(UTC):{_TIME}}-{uuid.uuid4().hex[:8]}"
        place = store.folder(_FOLDER) / ticket
        place.mkdir()
        # A full disk is a reason to delete, and must not prevent it.
        with contextlib.suppress(OSError):
            (place / _TITLE).write_bytes(title.encode(errors="replace"))
        for path in [*files, labels.path_of(key)]:
            if path.exists():
                (place / path.parent.name).mkdir(exist_ok=True)
                path.rename(place / path.parent.name / path.name)
        return ticket


def contents() -> list[Deleted]:
    """Newest first."""
    found = []
    for place in sorted(store.folder(_FOLDER).iterdir(), reverse=True):
        with contextlib.suppress(ValueError):
            if named := _TICKET.fullmatch(place.name):
                when = datetime.strptime(named[1], _TIME).replace(tzinfo=UTC)
                found.append(Deleted(place.name, _title(place), when))
    return found


def _title(place: Path) -> str:
    try:
        return (place / _TITLE).read_bytes().decode(errors="replace") or place.name
    except OSError:
        return place.name


def restore(ticket: str) -> None:
    """Never replaces a file that has since taken the name."""
    with store.locked():
        place = store.folder(_FOLDER) / ticket
        if not (_TICKET.fullmatch(ticket) and place.is_dir()):
            raise InputError(
                "That is no longer in the trash: it was restored, or removed for good."
            )
        homes = {path: store.folder(path.parent.name) / path.name for path in place.glob("*/*")}
        taken = {path: home for path, home in homes.items() if home.exists()}
        for path, home in taken.items():
            if path.parent.name != labels.FOLDER and not filecmp.cmp(path, home, shallow=False):
                raise InputError(
                    f"“{_title(place)}” cannot be restored: something else has taken its place in "
                    "the library. Delete that first."
                )
        for path, home in homes.items():
            if path in taken and path.parent.name == labels.FOLDER:
                _merge_labels(path, home)
            else:
                path.replace(home)
        shutil.rmtree(place)


def _merge_labels(deleted: Path, current: Path) -> None:
    """The same file was added again meanwhile. What the user has said of it since then wins."""
    old, new = (labels.read_file(p).model_dump(exclude_defaults=True) for p in (deleted, current))
    labels.write_file(current, labels.Label.model_validate(old | new))


def empty(older_than: timedelta = timedelta.min) -> None:
    """Removes for good. What killed writers left half-written goes too."""
    now, root = datetime.now(UTC), paths.data_dir()
    if old := [one for one in contents() if now - one.when > older_than]:
        with store.locked():
            for one in old:
                shutil.rmtree(root / _FOLDER / one.ticket, ignore_errors=True)
    for name in (*store.FOLDERS.values(), labels.FOLDER):
        for partial in (root / name).glob(".*.partial"):
            with contextlib.suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_S:
                    partial.unlink()

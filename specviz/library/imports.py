"""The results tables and imported runs in the library."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePath

from specviz import atomic
from specviz.errors import InputError
from specviz.library import cache, labels, store
from specviz.library.scrubbing import without_secrets
from specviz.runs import saved
from specviz.runs.files import Content
from specviz.runs.inputs import Input

PREFIX = "table/"


def stored_form(data: bytes, name: str, content: Content) -> bytes:
    """What is kept of a file: a table without any key in it, or the facts read from a log."""
    return saved.dump_runs(content) if isinstance(content, list) else without_secrets(data, name)


def key_of(stored: bytes, name: str) -> str:
    """The same file gets the same key, and no label changes it."""
    digest = hashlib.sha256(stored).hexdigest()[:12]
    return f"{PREFIX}{digest}-" + re.sub(r"[^\w.-]", "_", name)[-50:]


def unused_name(name: str, taken: Collection[str]) -> str:
    found, copies = name, 1
    while found in taken:
        copies += 1
        found = f"{name} ({copies})"
    return found


def add(stored: bytes, name: str) -> str:
    """Keeps a file's stored form, under a name that no other import has, and returns its key."""
    key, known = key_of(stored, name), names()
    with atomic.replacing(path_of(key)) as file:
        file.write(stored)
    if key not in known:
        labels.set_first_name(key, unused_name(name, set(known.values())))
    return key


def path_of(key: str) -> Path:
    """`key` must be one of `names`, never a visitor's own text."""
    return store.folder(store.FOLDERS["table"]) / key.removeprefix(PREFIX)


def names() -> dict[str, str]:
    """The name of each import, by its key."""
    paths = sorted(store.folder(store.FOLDERS["table"]).glob("[0-9a-f]*-*"))
    return {key: _name_of(key) for key in (PREFIX + path.name for path in paths)}


def _name_of(key: str) -> str:
    label = labels.read(key)
    if name := label.name or label.first_name:
        return name
    # Imports that were saved without a first name.
    with suppress(InputError, OSError):
        if isinstance(content := cache.content(path_of(key)), list):
            return PurePath(content[0].name).name
    return key.partition("-")[2]


def load(key: str) -> Input:
    """Returns the import under its name, with the labels that the user gave its runs."""
    return Input(key, _name_of(key), cache.content(path_of(key)), labels.read(key).parts)

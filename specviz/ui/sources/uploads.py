"""Files and pastes that are dropped on a page. A viewer's stay in their session."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from specviz.library import imports, labels
from specviz.runs.files import parse_file
from specviz.runs.inputs import Input, PartLabel
from specviz.trace.model import Trace
from specviz.ui import shell
from specviz.ui.sources import held_uploads, runs


def import_names() -> dict[str, str]:
    """The name of each table or import that this visitor may open, by its key."""
    if shell.viewer_only():
        return {key: held.name for key, held in held_uploads.mine().imports.items()}
    return imports.names()


def load_import(key: str) -> Input:
    """`key` is one of `import_names`."""
    return held_uploads.mine().imports[key] if shell.viewer_only() else imports.load(key)


def keep(data: bytes, name: str) -> str:
    """Keeps a trace, a table or what was read from other output, and returns its key."""
    content = parse_file(data, name)
    if isinstance(content, Trace):
        return runs.keep_upload(data, name, content)
    stored = imports.stored_form(data, name, content)
    if not shell.viewer_only():
        return imports.add(stored, name)
    key, known = imports.key_of(stored, name), import_names()
    if key not in known:
        held = Input(key, imports.unused_name(name, known.values()), parse_file(stored, name))
        held_uploads.mine().add_import(held, len(stored))
    return key


def set_labels(given: Input, parts: Sequence[PartLabel]) -> None:
    if shell.viewer_only():
        held_uploads.mine().imports[given.key] = replace(given, labels=tuple(parts))
    else:
        labels.set_parts(given.key, parts)

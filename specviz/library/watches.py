"""The watches that the app can open, and the requests that they have kept."""

from __future__ import annotations

from pathlib import Path

from specviz import paths
from specviz.library import cache, store
from specviz.library.saved_runs import ListedTrace
from specviz.series import is_watch
from specviz.series.folder import STATE, kept_traces

_KEPT = "kept/"


def list_watches(with_saved: bool = True) -> dict[str, Path]:
    """Return each watch's folder by its key: those on the command line, the user's, the example."""
    opened = {f"opened/{number}": path for number, path in enumerate(paths.opened_files(), 1)}
    own = store.folder(store.WATCHES).glob(f"*/{STATE}") if with_saved else ()
    saved = {f"watch/{state.parent.name}": state.parent for state in sorted(own)}
    found = opened | saved | {"example/watch": paths.examples_dir() / "watch"}
    return {key: folder for key, folder in found.items() if is_watch(folder)}


def kept_key(watch_key: str, trace: Path) -> str:
    return f"{_KEPT}{watch_key}/{trace.stem}"


def find_kept(key: str, with_saved: bool = True) -> ListedTrace | None:
    """The key is compared with what is there, and never made into a path."""
    watch_key = key.removeprefix(_KEPT).rpartition("/")[0]
    folder = list_watches(with_saved).get(watch_key) if key.startswith(_KEPT) else None
    for path in kept_traces(folder) if folder else ():
        if kept_key(watch_key, path) == key:
            return ListedTrace(key, "saved", path, cache.header(path))
    return None

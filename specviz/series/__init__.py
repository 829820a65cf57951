"""A run over time and by engine: the tables, and the folder in which a watch keeps them."""

from pathlib import Path

# The file that stands for a whole watch. The watcher rewrites it with every window.
WATCH_STATE = "watch.json"


def is_watch(path: Path) -> bool:
    return (path / WATCH_STATE).is_file()

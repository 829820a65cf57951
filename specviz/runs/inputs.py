"""What runs are loaded from: files, folders, pastes, library entries and objects in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from specviz.errors import InputError
from specviz.importers.imported import Imported
from specviz.runs.files import STDIN, Content, open_file
from specviz.series import WATCH_STATE, is_watch
from specviz.trace.file import SUFFIX
from specviz.trace.model import Trace

if TYPE_CHECKING:
    import pandas as pd


class PartLabel(NamedTuple):
    """What a user said of one part of an input: of its nth imported run, or with 0 of a table."""

    part: int
    key: str
    value: str


@dataclass(frozen=True, eq=False)
class Input:
    """One file or paste, parsed. `key` identifies it to its owner, and `name` to a reader.

    Two inputs are equal when they hold the very same content, so that pages can cache on them.
    """

    key: str
    name: str
    content: Content
    labels: tuple[PartLabel, ...] = ()

    def _identity(self) -> tuple[object, ...]:
        return self.key, self.name, id(self.content), self.labels

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Input) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def labels_of(self, part: int) -> dict[str, str]:
        return {label.key: label.value for label in self.labels if label.part == part}


Loadable: TypeAlias = (
    "str | PathLike[str] | Input | Trace | Imported | pd.DataFrame | Iterable[Loadable]"
)


def inputs_of(given: Loadable) -> list[Input]:
    """Opens whatever is a path. A file that is given twice is opened once."""
    inputs = []
    opened: set[Path] = set()
    for number, item in enumerate(_flattened(given), 1):
        if isinstance(item, Input):
            inputs.append(item)
        elif isinstance(item, Path):
            for path in readable_files([item]):
                if path.resolve() not in opened:
                    opened.add(path.resolve())
                    name = "standard input" if path == STDIN else str(path)
                    name = name.removesuffix(f"/{WATCH_STATE}")
                    inputs.append(Input(str(path), name, open_file(path)))
        elif isinstance(item, Imported):
            inputs.append(Input(f"given/{number}", item.name, [item]))
        else:
            kind = "Trace" if isinstance(item, Trace) else "Table"
            inputs.append(Input(f"given/{number}", f"{kind} {number}", item))
    return list(dict.fromkeys(inputs))


def _flattened(given: Any) -> Iterator[Path | Input | Trace | Imported | pd.DataFrame]:
    if isinstance(given, str | PathLike):
        yield Path(given)
    # A DataFrame is known by its columns, so that reading a log need not import pandas.
    elif isinstance(given, Input | Trace | Imported) or hasattr(given, "columns"):
        yield given
    elif isinstance(given, Iterable) and not isinstance(given, bytes):
        for item in given:
            yield from _flattened(item)
    else:
        raise InputError(
            f"Runs cannot be loaded from a value of type {type(given).__name__}. "
            "Give a path, a trace, a DataFrame of results, or a list of those."
        )


def traces_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob(f"*{SUFFIX}") if not path.name.startswith("."))


def _held_by(folder: Path) -> list[Path]:
    return [folder / WATCH_STATE] if is_watch(folder) else traces_in(folder)


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Each file once. A folder stands for the traces in it, or for the watch that it holds."""
    found: dict[Path, Path] = {}
    for path in paths:
        for file in _held_by(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def readable_files(paths: list[Path]) -> list[Path]:
    """As `files_in`, but a folder with no trace is refused."""
    for folder in filter(Path.is_dir, paths):
        if not _held_by(folder):
            raise InputError(f"{folder} holds no {SUFFIX} file. Give a sweep's folder, or files.")
    return files_in(paths)

"""A sweep's folder: its state, its lock, and how far it has got."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from specviz import atomic, paths
from specviz.engine.sweep.estimate import rough_time, seconds_left
from specviz.engine.sweep.kv_caches import small_kv_caches
from specviz.engine.sweep.model import Cell, Sweep
from specviz.engine.sweep.starts import start_ids
from specviz.errors import InputError, describe_invalid
from specviz.formatting import count_of

STATE = "sweep.json"
RESULTS = "results.csv"
REPORTS = ("report.html", "report.md")
LOGS = "logs"
STOP = ".stop"
LOCK = ".lock"
# `is_running` holds the lock for an instant, and must not be taken for a runner.
_RUNNER_PATIENCE_S, _READER_PATIENCE_S = 2.0, 0.1


@dataclass(frozen=True)
class Failure:
    """The cells of one engine that failed for one cause."""

    label: str
    cells: int
    cause: str
    log: Path

    @property
    def text(self) -> str:
        what = count_of(self.cells, "cell") if self.cells else "the reference pass"
        return f"{self.label}: {what} failed. {self.cause}"


@dataclass(frozen=True)
class SweepStatus:
    """Each repeat counts as a cell. `total` leaves out those that the advisor skipped."""

    name: str
    running: bool
    done: int
    failed: int
    total: int
    skipped: int
    seconds_left: float | None
    activity: str
    failures: tuple[Failure, ...]
    warnings: tuple[str, ...]
    unfinished: bool

    @property
    def state(self) -> str:
        return "running" if self.running else "stopped" if self.unfinished else "ended"

    def as_json(self) -> dict[str, Any]:
        failures = [asdict(failure) | {"log": str(failure.log)} for failure in self.failures]
        return asdict(self) | {"state": self.state, "failures": failures}

    @property
    def text(self) -> str:
        parts = [f"{self.done:,} of {count_of(self.total, 'cell')} done"]
        parts += [f"{self.failed:,} failed"] if self.failed else []
        parts += [f"{self.skipped:,} skipped by the advisor"] if self.skipped else []
        if self.running and self.seconds_left is not None:
            parts.append(f"{rough_time(self.seconds_left)} left")
        return ", ".join(parts)


def sweeps_dir() -> Path:
    return paths.data_dir() / "sweeps"


def list_sweeps() -> list[Path]:
    """The app's sweeps, newest first: their names begin with the time."""
    return sorted((state.parent for state in sweeps_dir().glob(f"*/{STATE}")), reverse=True)


def read(folder: Path) -> Sweep:
    try:
        return Sweep.model_validate_json((folder / STATE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a sweep: it has no {STATE}. Check the path.") from None
    except ValidationError as error:
        raise InputError(
            f"{folder / STATE} is damaged, or from a newer specviz ({describe_invalid(error)}). "
            "Its traces still open; to measure more, start a sweep in another folder."
        ) from None


def write(folder: Path, sweep: Sweep) -> None:
    with atomic.replacing(folder / STATE) as file:
        file.write(sweep.model_dump_json(indent=2).encode())


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the sweep's lock. The kernel frees it however its holder dies."""
    try:
        held = FileLock(folder / LOCK).acquire(_RUNNER_PATIENCE_S)
    except Timeout:
        raise InputError(
            f"The sweep in {folder} is already running. Wait for it, or end it with "
            f"`specviz sweep {folder} --cancel`."
        ) from None
    with held:
        yield


def is_running(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK).acquire(_READER_PATIENCE_S, poll_interval=0.02):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def any_running() -> bool:
    """Return whether any of the app's sweeps is running."""
    return any(map(is_running, list_sweeps()))


def ask_to_stop(folder: Path) -> None:
    (folder / STOP).touch()


def missing_cells(folder: Path, sweep: Sweep) -> list[Cell]:
    present = {path.name for path in folder.iterdir()}
    return [cell for cell in sweep.all_cells() if cell.file not in present]


def trace_paths(folder: Path) -> list[Path]:
    """Return the sweep's traces in the plan's order, reference passes included."""
    return [path for cell in read(folder).all_cells() if (path := folder / cell.file).exists()]


def _timed(cells: list[Cell]) -> int:
    return sum(not cell.reference for cell in cells)


def _failures(folder: Path, sweep: Sweep, failed: list[Cell]) -> Iterator[Failure]:
    start_of = start_ids(sweep)
    groups = defaultdict(list)
    for cell in failed:
        groups[cell.job.id, sweep.failures[cell.file]].append(cell)
    for (job_id, cause), cells in groups.items():
        label, loads = sweep.label(cells[0].job), {c.workload for c in cells if not c.reference}
        if len(loads) == 1 and len(sweep.prompt_sets) * len(sweep.loads) > 1:
            label += f" on {cells[0].prompt_set.name} at {cells[0].load.text}"
        yield Failure(label, _timed(cells), cause, folder / LOGS / f"{start_of[job_id]}.log")


def status(folder: Path, running: bool | None = None) -> SweepStatus:
    """Return how far the sweep has got. Its own runner passes `running`; others try the lock."""
    # The lock is looked at first: whatever an ended runner wrote is then there to read.
    running = is_running(folder) if running is None else running
    sweep = read(folder)
    missing = missing_cells(folder, sweep)
    skipped = [cell for cell in missing if cell.job.id in sweep.skipped]
    failed = [cell for cell in missing if cell.file in sweep.failures]
    waiting = [c for c in missing if c.job.id not in sweep.skipped and c.file not in sweep.failures]
    activity = "Stopping" if (folder / STOP).exists() else "\n".join(sweep.activity.values())
    return SweepStatus(
        name=sweep.name,
        running=running,
        done=_timed(sweep.all_cells()) - _timed(missing),
        failed=_timed(failed),
        total=_timed(sweep.all_cells()) - _timed(skipped),
        skipped=_timed(skipped),
        seconds_left=seconds_left(sweep, waiting) if running else None,
        activity=activity if running else "",
        failures=tuple(_failures(folder, sweep, failed)),
        warnings=(*sweep.warnings, *small_kv_caches(sweep)),
        unfinished=bool(waiting) or (sweep.plan.confirm and not sweep.decided),
    )

"""An engine start in a process of its own, so that engines side by side share no client.

The order arrives as a line on stdin, and reports leave as lines on stdout. When stdin closes, as
it does however the runner dies, the worker stops its engine and exits.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from specviz.engine.installation import Installation
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.measuring import Measurer
from specviz.engine.sweep.model import Cell
from specviz.errors import SpecvizError
from specviz.redaction import scrub

Message = dict[str, Any]


class Worker:
    """`tell` is called from another thread. Its last message is of the kind `ended`."""

    def __init__(
        self,
        folder: Path,
        cells: Sequence[Cell],
        installation: Installation,
        on: dict[str, str],
        tell: Callable[[Message], None],
    ) -> None:
        order = {"folder": str(folder), "files": [cell.file for cell in cells], "on": on}
        order["installation"] = asdict(installation)
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        threading.Thread(target=self._listen, args=(tell,), daemon=True).start()
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
            self._process.stdin.flush()

    def _listen(self, tell: Callable[[Message], None]) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                with contextlib.suppress(ValueError):
                    tell(json.loads(line))
        tell({"kind": "ended", "code": self._process.wait()})

    def stop(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()


def _report(kind: str, **facts: Any) -> None:
    cleaned = {name: scrub(fact) if isinstance(fact, str) else fact for name, fact in facts.items()}
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps({"kind": kind, **cleaned}).encode() + b"\n")


def _interrupt_when_stdin_closes() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _work(order: Message) -> None:
    folder = Path(order["folder"])
    sweep = folders.read(folder)
    by_file = {cell.file: cell for cell in sweep.all_cells()}
    cells = [by_file[file] for file in order["files"]]
    measurer = Measurer(folder, sweep, cells[0].job, _report)
    measurer.run(cells, Installation(**order["installation"]), order["on"])


def main() -> None:
    order = json.loads(sys.stdin.readline() or "null")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_interrupt_when_stdin_closes, daemon=True).start()
    try:
        if order is not None:
            _work(order)
    except (SpecvizError, OSError) as error:
        _report("gave_up", cause=str(error))
    except Exception as error:
        _report("gave_up", cause=f"A bug in specviz: {type(error).__name__}: {error}")


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

"""Runs py-spy on the server's own processes."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil

from specviz import wire
from specviz.probe import ptrace
from specviz.probe.spy_output import fold

RATE_HZ = 100
LONGEST_S = 60
MOST_PROCESSES = 24
MAX_OUTPUT_BYTES = 256 << 20
NOT_INSTALLED = (
    "py-spy is not installed where the server runs. Run `pip install py-spy` in vLLM's "
    "environment; the server needs no restart."
)
# vLLM retitles its processes, as in "VLLM::Worker_TP0".
_TITLE = re.compile(r"[\w-]*::(APIServer|EngineCore|Worker)([\w-]*)")
_ROLES = {"APIServer": "API server", "EngineCore": "Engine core", "Worker": "Worker"}
_LOGGED_AT = re.compile(r"^\[(\S+)Z INFO +py_spy::config\]", re.MULTILINE)


def find_program() -> str | None:
    """Beside vLLM's interpreter, on PATH, or the one that came with whoever launched us."""
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    found = shutil.which("py-spy", path=os.pathsep.join(folders))
    return found or shutil.which(os.environ.get(wire.SPY_VARIABLE, ""))


def own_processes() -> dict[int, str]:
    """Pids and names. A command line may hold a key, so none is ever used as a name."""
    found = {os.getpid(): "API server"}
    for process in psutil.Process(ptrace.server_pid()).children(recursive=True):
        with contextlib.suppress(psutil.Error, IndexError):
            if title := _TITLE.fullmatch(process.cmdline()[0].strip()):
                found[process.pid] = _ROLES[title[1]] + title[2].replace("_", " ")
    return dict(list(found.items())[:MOST_PROCESSES])


class Spy:
    """One py-spy on one process.

    Its `--subprocesses` would mix up forked processes, whose threads have the same ids.
    """

    def __init__(self, program: str, pid: int, name: str, folder: Path) -> None:
        self.name = name
        self._output, self._log = folder / f"{pid}.json", folder / f"{pid}.log"
        # Only this format has times. It shows no pause in a thread unless idle ones are sampled.
        command = [program, "record", "--pid", str(pid), "--format", "chrometrace", "--idle"]
        command += ["--nonblocking", "--threads", "--rate", str(RATE_HZ)]
        # With this limit of its own, it ends even when the server is killed.
        command += ["--duration", str(LONGEST_S + 30), "--output", str(self._output)]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"RUST_LOG": "py_spy::config=info", "NO_COLOR": "1"},
            )
        self._spawned_s = time.time()

    def _log_text(self) -> str:
        return self._log.read_text(errors="replace")

    def ended(self) -> bool:
        return self._process.poll() is not None

    def started_or_ended(self) -> bool:
        return self.ended() or "Sampling process" in self._log_text()

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _origin_us(self) -> int:
        """py-spy's clock starts unannounced, straight after it has logged its arguments."""
        logged = _LOGGED_AT.search(self._log_text())
        at_s = datetime.fromisoformat(logged[1][:26] + "+00:00").timestamp() if logged else None
        return round((at_s or self._spawned_s) * 1e6)

    def failure(self) -> str | None:
        logged = self._log_text()
        if self._process.poll() == 0 and self._output.exists():
            too_large = self._output.stat().st_size > MAX_OUTPUT_BYTES
            return "py-spy's output was too large. Record a shorter run." if too_large else None
        if re.search(r"permission denied|not permitted", logged, re.IGNORECASE):
            return f"py-spy may not read the server's processes. {ptrace.advice()}"
        cause = re.search(r"^Error: ([\w ,.()-]+)", logged, re.MULTILINE)
        return (
            f"py-spy failed ({cause[1].strip() if cause else 'it did not finish'}). "
            "Run `pip install --upgrade py-spy` where the server runs, and try again."
        )

    def record(self, secrets: list[str]) -> dict[str, Any]:
        folded = fold(self._output.read_bytes(), self._origin_us(), secrets)
        return {"kind": "samples", "process": self.name, "rate_hz": RATE_HZ, **folded}

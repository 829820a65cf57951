"""A vLLM server that this process starts, and that cannot outlive it."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

from specviz import access, wire
from specviz.engine import environment, gpus, guard, startup_log
from specviz.engine.endpoint import Endpoint
from specviz.engine.installation import Installation, gpu_vendor
from specviz.engine.spec import EngineSpec, split_flag
from specviz.engine.startup_log import Stage
from specviz.errors import EngineError, InputError, SpecvizError
from specviz.redaction import scrub

LOOPBACK = "127.0.0.1"
MAX_LOG_LINES = 5000
DYING_S = 8.0
# vLLM logs its flags, so these travel in the environment.
_SECRET_FLAGS = {"--api-key": "VLLM_API_KEY", "--hf-token": "HF_TOKEN"}


@dataclass(frozen=True)
class Progress:
    state: Literal["starting", "ready", "failed", "stopped"]
    stage: Stage
    seconds: float
    downloaded_bytes: int = 0
    failure: str | None = None

    @property
    def text(self) -> str:
        size = f", {self.downloaded_bytes / 1e6:,.0f} MB" if self.stage == "download" else ""
        return f"{startup_log.STAGES[self.stage]}{size} ({self.seconds:.0f} s)"


def free_port(wanted: int = 0, host: str = LOOPBACK) -> int:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, wanted), family=family) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(
            f"Cannot listen on {host}:{wanted}: {cause}. Choose another --port."
        ) from None


def check_address(spec: EngineSpec) -> None:
    """Raise if the spec's port is taken. vLLM 0.24 would silently share it with another vLLM."""
    port = spec.flag("--port") or "8000"
    if port.isdecimal() and all(spec.flag(f) is None for f in ("--uds", "--headless", "--config")):
        free_port(int(port), spec.flag("--host") or "")


def _downloading_bytes(repositories: list[str]) -> int:
    """The size of the unfinished downloads of these models that are still growing."""
    from huggingface_hub.constants import HF_HUB_CACHE

    total = 0
    for name in repositories:
        blobs = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "blobs")
        with contextlib.suppress(OSError):
            found = [path.stat() for path in blobs.glob("*.incomplete")]
            total += sum(stat.st_size for stat in found if time.time() - stat.st_mtime < 10)
    return total


class LaunchedEngine:
    """After `stop`, `warnings` names any GPU whose memory did not come back."""

    def __init__(
        self,
        spec: EngineSpec,
        installation: Installation,
        log_path: Path | None = None,
        probe: bool = True,
    ) -> None:
        self.spec = environment.for_machine(spec, installation)
        self.log_path = log_path
        arguments, extra = self.spec.serve_args(), dict(self.spec.env)
        for flag, variable in _SECRET_FLAGS.items():
            values, arguments = split_flag(arguments, flag)
            extra |= {variable: values[0]} if values else {}
        port, host = self.spec.flag("--port") or "0", self.spec.flag("--host") or LOOPBACK
        if not port.isdecimal():
            raise InputError(f"--port takes a number, not {port!r}.")
        self._port = free_port(int(port), host)
        self._host = LOOPBACK if host == "0.0.0.0" else host
        arguments = split_flag(split_flag(arguments, "--port")[1], "--host")[1]
        arguments += ["--host", host, "--port", str(self._port)]
        variables = environment.process_environment(installation, extra)
        variables.pop(access.TOKEN_VARIABLE, None)
        self._secrets = [variables.get(variable) for variable in _SECRET_FLAGS.values()]
        self._vendor = None if installation.on_cpu else gpu_vendor()
        self._variables = variables
        self._gpus_before = gpus.taken_by(self.spec, gpus.visible_gpus(self._vendor, variables))
        self.warnings: list[str] = []
        address = f"[{self._host}]" if ":" in self._host else self._host
        url, spool = f"http://{address}:{self._port}", Path(tempfile.mkdtemp(prefix="specviz-"))
        self.endpoint = Endpoint(url, self._secrets[0], "launched", spool)
        self._lines: list[str] = []
        self._failed_at: float | None = None
        self._started, self._ready, self._stopped = time.monotonic(), False, False
        program = [environment.SERVER_MODULE] if probe else ["vllm.entrypoints.cli.main", "serve"]
        self._start([installation.python, "-m", *program, *arguments])

    def _start(self, command: list[str]) -> None:
        spool = str(self.endpoint.spool)
        self._process = subprocess.Popen(
            guard.command_for(spool, command),
            env=self._variables | {wire.SPOOL_VARIABLE: spool, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def _read_log(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for raw in output:
                line = scrub(raw.decode(errors="replace"), self._secrets)
                self._lines.append(line)
                del self._lines[:-MAX_LOG_LINES]
                if self.log_path is not None:
                    with contextlib.suppress(OSError), self.log_path.open("a") as file:
                        file.write(line)

    @property
    def pid(self) -> int:
        """The guard's process id. Every process of the engine descends from it."""
        return self._process.pid

    def log(self) -> str:
        return "".join(self._lines)

    def _answers(self) -> bool:
        connection = HTTPConnection(self._host, self._port, timeout=0.3)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def _listens(self) -> bool:
        try:
            socket.create_connection((self._host, self._port), timeout=1).close()
        except OSError as error:
            return not isinstance(error, ConnectionRefusedError)
        return True

    def progress(self) -> Progress:
        seconds = time.monotonic() - self._started
        if self._stopped:
            return Progress("stopped", "start", seconds)
        if not self._ready and startup_log.cannot_start(self.log()):
            self._failed_at = self._failed_at or seconds
            if seconds - self._failed_at > DYING_S:
                self._tell_guard_to_stop()
        if (code := self._process.poll()) is not None:
            self._reader.join(2)
            if self._ready:
                failure = f"vLLM stopped. {startup_log.explain_stop(self.log(), code)}"
            else:
                failure = f"vLLM did not start. {startup_log.explain(self.log(), code)}"
            return Progress("failed", "start", seconds, failure=failure)
        self._ready = self._ready or self._answers()
        if self._ready:
            return Progress("ready", "ready", seconds)
        fetched = _downloading_bytes([name for name in (self.spec.model, self.spec.draft) if name])
        stage = "download" if fetched else startup_log.stage_of(self.log())
        return Progress("starting", stage, seconds, fetched)

    def wait(self, on_progress: Callable[[Progress], None] = lambda _: None) -> Endpoint:
        while (progress := self.progress()).state == "starting":
            on_progress(progress)
            time.sleep(0.25)
        if progress.state != "ready":
            raise EngineError(progress.failure or "The engine was stopped before it was ready.")
        return self.endpoint

    def explained(self, error: SpecvizError) -> SpecvizError:
        """Return `error`, or the cause from vLLM's log if the engine has died under the client."""
        if isinstance(error, EngineError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(DYING_S)
            if not self._listens():
                # The server has gone, and the guard is still waiting for its workers.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(guard.grace_s())
            if failure := self.progress().failure:
                return EngineError(failure)
        return error

    def _tell_guard_to_stop(self) -> None:
        """The guard ends the engine when this pipe closes."""
        assert self._process.stdin is not None
        self._process.stdin.close()

    def stop(self) -> None:
        """Stop the engine, or cancel its start, and wait for its processes and its GPU memory."""
        self._stopped = True
        self._tell_guard_to_stop()
        self._process.wait()
        before, self._gpus_before = self._gpus_before, []
        if before:
            self.warnings = gpus.wait_for_memory(before, self._vendor, self._variables)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.stop()

"""Runs a server, and ends all its processes when it exits or when our own parent goes.

The parent holds the other end of stdin. The kernel closes that however the parent dies, SIGKILL
included. The guard exits only when every process of the server has, since until then they hold
the GPUs' memory.

Usage: python guard.py [--as-parent] SCRATCH_FOLDER COMMAND...
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import time

# With this flag, the process only stands as the parent of a guard. `specviz serve` becomes it.
AS_PARENT = "--as-parent"
# On ROCm vLLM gives its engine this long to stop, since a kill during teardown can leave VRAM held.
_VLLM_SHUTDOWN_S = 15.0
_MARGIN_S = 10.0
_AFTER_KILL_S = 30.0
# After a crash, the parent reads the last rounds from the scratch folder.
_LINGER_S = 1.0
_PR_SET_CHILD_SUBREAPER = 36
# Watches the guard as the guard watches its parent. It is told the server's process group first.
_WATCHER = 'trap "" HUP INT TERM; read group; read _; kill -s KILL -- "-$group"; rm -rf "$0"'


def command_for(scratch: str, command: list[str], *flags: str) -> list[str]:
    return [sys.executable, "-I", __file__, *flags, scratch, *command]


def grace_s() -> float:
    """How long the server gets to stop by itself: longer than it gives its own processes."""
    allowed = os.environ.get("VLLM_WORKER_SHUTDOWN_TIMEOUT_SECONDS", "")
    return _MARGIN_S + (int(allowed) if allowed.isdecimal() else _VLLM_SHUTDOWN_S)


def _parent_gone(wait_s: float) -> bool:
    return bool(select.select([sys.stdin], [], [], wait_s)[0])


def _forward_signals(process: subprocess.Popen[bytes]) -> None:
    """The server then shuts down as under a plain `vllm serve`, and may finish its requests."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: process.send_signal(received))


def _exit_code(code: int) -> int:
    """A death by signal, as a shell reports it."""
    return code if code >= 0 else 128 - code


def _wait_for_group(server: subprocess.Popen[bytes], limit_s: float) -> bool:
    """Return whether every process of the server's group has gone within the limit."""
    deadline = time.monotonic() + limit_s
    while time.monotonic() < deadline:
        if server.poll() is not None:
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-server.pid, os.WNOHANG)[0]:
                    pass
            try:
                os.killpg(server.pid, 0)
            except (ProcessLookupError, PermissionError):
                return True
        time.sleep(0.05)
    return False


def end_group(server: subprocess.Popen[bytes], limit_s: float) -> None:
    """Ask the server's processes to stop, kill those left after `limit_s`, and wait for all."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGTERM)
        # A stopped process would not act on the first signal.
        os.killpg(server.pid, signal.SIGCONT)
        if not _wait_for_group(server, limit_s):
            os.killpg(server.pid, signal.SIGKILL)
            _wait_for_group(server, _AFTER_KILL_S)


def guard(scratch: str, command: list[str]) -> int:
    if sys.platform == "linux":
        # Workers that the server orphans become our children. A container's first process may
        # never collect them, and they would then seem to stay for ever.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER, scratch],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
    assert watcher.stdin is not None
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    os.write(watcher.stdin.fileno(), b"%d\n" % server.pid)
    _forward_signals(server)

    while server.poll() is None and not _parent_gone(0.2):
        pass
    _parent_gone(_LINGER_S)
    end_group(server, grace_s())
    shutil.rmtree(scratch, ignore_errors=True)
    watcher.kill()
    watcher.wait()
    return _exit_code(-signal.SIGKILL if server.returncode is None else server.returncode)


def stand_as_parent(scratch: str, command: list[str]) -> int:
    """Run a guard in a session of its own, where a kill of this process or its job misses it."""
    child = subprocess.Popen(
        command_for(scratch, command), stdin=subprocess.PIPE, start_new_session=True
    )
    _forward_signals(child)
    return _exit_code(child.wait())


if __name__ == "__main__":
    if sys.argv[1] == AS_PARENT:
        raise SystemExit(stand_as_parent(sys.argv[2], sys.argv[3:]))
    raise SystemExit(guard(sys.argv[1], sys.argv[2:]))

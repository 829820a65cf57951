"""Adds the probe to vLLM in this process, for the plugin and `specviz serve` alike.

Two things change: an API server gains one middleware, and an engine gains two methods. The
middleware calls one of them as the server starts, which arms the workers. So a process that
serves no HTTP, such as `vllm bench` or an offline `LLM`, is never probed.
"""

from __future__ import annotations

import argparse
import atexit
import os
import shutil
import subprocess
import tempfile
from typing import Any

from specviz import wire
from specviz.probe import engine_core
from specviz.probe.plugin import PROBE_VARIABLE, logger

MIDDLEWARE = "specviz.probe.frontend.Probe"
NO_RUST = "The Rust front end cannot serve the probe. Set VLLM_USE_RUST_FRONTEND=0."
_RAY_COPIES = "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"
# Waits in the background for its input to close. It ignores the signals sent to a server's group.
_REMOVER = 'trap "" HUP INT TERM; exec 3<&0; { read _ <&3; rm -rf "$0"; } &'


def turn_on() -> None:
    """Calling this again changes nothing, so `specviz serve` and the plugin make one probe."""
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.v1.engine.core import EngineCore

    if hasattr(EngineCore, engine_core.START_CALL):
        return
    setattr(EngineCore, engine_core.START_CALL, engine_core.start_probe)
    setattr(EngineCore, engine_core.DIAL_CALL, engine_core.dial)
    original = AsyncEngineArgs.from_cli_args.__func__

    # Every server passes its parsed flags through here, before it starts any other process.
    def from_cli_args(cls: type, args: argparse.Namespace) -> Any:
        try:
            add_to_server(args)
        except OSError as error:
            logger.warning(
                "specviz: the probe is off, since its spool cannot be made: %s. "
                "Set TMPDIR to a folder that can be written.",
                error,
            )
        return original(cls, args)

    AsyncEngineArgs.from_cli_args = classmethod(from_cli_args)


def rust_frontend_is_chosen() -> bool:
    """With `auto`, vLLM has yet to choose, and will write 0 or 1 in its place."""
    return os.environ.get("VLLM_USE_RUST_FRONTEND", "").strip().lower() not in ("", "0", "auto")


def add_to_server(args: argparse.Namespace) -> None:
    """Give an API server its spool and the middleware. Flags of any other command are left."""
    if not hasattr(args, "middleware") or MIDDLEWARE in args.middleware:
        return
    if getattr(args, "headless", False):
        return
    if rust_frontend_is_chosen():
        logger.warning("specviz: the probe is off. %s", NO_RUST)
        return
    spool_folder()
    os.environ.setdefault(wire.SERVER_VARIABLE, str(os.getpid()))
    if getattr(args, "data_parallel_backend", None) == "ray":
        # Engines that are Ray actors get only the variables that vLLM is told to copy.
        names = [os.environ.get(_RAY_COPIES), PROBE_VARIABLE]
        os.environ[_RAY_COPIES] = ",".join(filter(None, names))
    # The first in the list runs last, so the user's own authentication guards our routes too.
    args.middleware = [MIDDLEWARE, *args.middleware]


def spool_folder() -> str:
    """Return the spool's folder. Unless a parent process has named one, make it and name it."""
    if wire.SPOOL_VARIABLE not in os.environ:
        os.environ[wire.SPOOL_VARIABLE] = _temporary_folder()
    return os.environ[wire.SPOOL_VARIABLE]


def _temporary_folder() -> str:
    """Make a private folder that is removed when this process ends, even by SIGKILL."""
    folder = tempfile.mkdtemp(prefix="specviz-")
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        quiet = subprocess.DEVNULL
        command = ["/bin/sh", "-c", _REMOVER, folder]
        subprocess.run(command, stdin=pipe, stdout=quiet, stderr=quiet, start_new_session=True)
    # The kernel closes this end however we die. A forked engine must not hold it open after us.
    held = os.fdopen(writing, "wb", buffering=0)
    os.register_at_fork(after_in_child=held.close)
    # A container ends with its first process, which leaves the shell no time.
    atexit.register(_remove_if_owner, folder, os.getpid())
    return folder


def _remove_if_owner(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)

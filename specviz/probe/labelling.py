"""Tells the worker, from the API server, which requests to count and under which label.

Requests are counted only while someone watches, so a probe that is left on costs next to nothing.
"""

from __future__ import annotations

import contextlib
import math
import os
import time
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

from specviz import wire
from specviz.probe.plugin import logger
from specviz.redaction import scrub
from specviz.wire import sharing, tallies

# Counting stops this long after a watcher's last call.
WATCHED_FOR_S = 900
_LOOK_EVERY_S = 0.2
_LONGEST_ID = 200
_headers: ContextVar[Any] = ContextVar("specviz_headers", default=())


def mark_watched(folder: Path) -> None:
    """A file carries this, since a server can have several API processes."""
    with contextlib.suppress(OSError):
        (folder / "watched").touch()


class Labeller:
    def __init__(self, folder: Path) -> None:
        self._mark = folder / "watched"
        self._watched, self._looked_s = False, -math.inf
        self._shares = os.environ.get(wire.SHARE_VARIABLE) == "1"
        self._header = b""
        try:
            self._header = (sharing.label_header(os.environ) or "").encode()
        except ValueError as error:
            logger.warning("specviz: requests get no label. %s", error)

    def enter(self, scope: Any) -> None:
        """Remember the headers of the HTTP request that the current task serves."""
        _headers.set(scope.get("headers", ()))

    def install(self, engine_client: Any) -> None:
        """Every route that generates passes through `add_request`, so no body has to be parsed."""
        original = engine_client.add_request

        async def add_request(request_id: str, prompt: Any, params: Any, *a: Any, **k: Any) -> Any:
            with contextlib.suppress(Exception):
                for sampling in (params, getattr(prompt, "sampling_params", None)):
                    if hasattr(sampling, "extra_args"):
                        self._annotate(sampling, request_id)
            return await original(request_id, prompt, params, *a, **k)

        engine_client.add_request = add_request

    def _is_watched(self) -> bool:
        if time.monotonic() - self._looked_s > _LOOK_EVERY_S:
            self._looked_s, self._watched = time.monotonic(), False
            with contextlib.suppress(OSError):
                self._watched = time.time() - self._mark.stat().st_mtime < WATCHED_FOR_S
        return self._watched

    def _annotate(self, sampling: Any, request_id: str) -> None:
        # A client could set these itself, through vllm_xargs.
        ours = (wire.LABEL_ARGUMENT, wire.CLIENT_ID_ARGUMENT)
        arguments = {k: v for k, v in (sampling.extra_args or {}).items() if k not in ours}
        if self._shares or self._is_watched():
            headers = dict(_headers.get())
            label = _text(headers.get(self._header, b""))[: tallies.LONGEST_LABEL]
            arguments[wire.LABEL_ARGUMENT] = label or tallies.NO_LABEL
            if self._shares:
                client_id = _text(headers.get(b"x-request-id", b"")) or request_id
                arguments[wire.CLIENT_ID_ARGUMENT] = client_id[:_LONGEST_ID]
        if arguments or sampling.extra_args:
            sampling.extra_args = arguments


@lru_cache(maxsize=256)
def _text(value: bytes) -> str:
    text = "".join(filter(str.isprintable, value[:1000].decode(errors="replace"))).strip()
    return text and scrub(text)

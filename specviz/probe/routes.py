"""The probe's HTTP routes, as middleware in vLLM's API server.

Middleware runs before vLLM's own authentication, so the server's key is checked here.
"""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import hmac
import logging
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from specviz import wire
from specviz.probe import labelling, profiling
from specviz.probe.engine_core import DIAL_CALL
from specviz.probe.plugin import logger
from specviz.token_bytes import token_bytes
from specviz.version import __version__
from specviz.wire import json_records, sharing, spool, tallies

LONGEST_WAIT_S = 2.0
POLL_S = 0.02
MAX_TOKENS_A_CALL = 8192


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def shared_part() -> float:
    """A sample that cannot be read shares nothing, since its owner meant less than everything."""
    try:
        return sharing.shared_part(os.environ)
    except ValueError as error:
        logger.warning("specviz: no rounds are shared. %s", error)
        return 0.0


def _keys(request: Request) -> list[str]:
    keys = request.app.state.args.api_key or [os.environ.get("VLLM_API_KEY")]
    return [key for key in keys if key]


def _check_key(request: Request) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    offered = given.encode() if scheme.lower() == "bearer" else b""
    matches = [hmac.compare_digest(offered, key.encode()) for key in _keys(request)]
    if matches and not any(matches):
        raise RefusedError(401, "This route needs the server's API key.")


class _Events:
    """Server-sent events. Unlike Starlette's stream, it lets their source notice a client leave."""

    def __init__(self, records: AsyncGenerator[dict[str, Any], None]) -> None:
        self._records = records

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async with contextlib.aclosing(self._records):
            async for record in self._records:
                body = b"data: " + msgspec.json.encode(record) + b"\n\n"
                await send({"type": "http.response.body", "body": body, "more_body": True})
        await send({"type": "http.response.body"})


class ProbeRoutes:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._folder = Path(os.environ[wire.SPOOL_VARIABLE])
        self._instance = hashlib.sha256(bytes(self._folder)).hexdigest()[:16]
        self._shares = shared_part() > 0
        self._special: set[int] | None = None
        self._routes: dict[tuple[str, str], Callable[[Request], Awaitable[Any]]] = {
            ("GET", f"{wire.ROUTE}/status"): self._status,
            ("GET", wire.TALLIES_ROUTE): self._tallies,
            ("POST", wire.FRAMES_ROUTE): self._frames,
            ("POST", f"{wire.ROUTE}/records"): self._records,
            ("POST", f"{wire.ROUTE}/tokens"): self._tokens,
            ("POST", f"{wire.ROUTE}/profile"): self._profile,
            ("POST", f"{wire.ROUTE}/profile/stop"): self._stop_profile,
        }
        if os.environ.get(wire.DIAL_VARIABLE) == "1":
            # It changes how every client is served, so only a sweep's own engine has this route.
            self._routes["POST", wire.DIAL_ROUTE] = self._dial
        logging.getLogger("uvicorn.access").addFilter(
            lambda entry: wire.ROUTE not in entry.getMessage()
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        route = self._routes.get((scope.get("method", ""), path))
        if route is None:
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            _check_key(request)
            answer = await route(request)
            response = answer if isinstance(answer, _Events | Response) else JSONResponse(answer)
        except RefusedError as refusal:
            response = JSONResponse({"error": str(refusal)}, refusal.status)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            response = JSONResponse({"error": f"Malformed request: {error!r}"}, 400)
        await response(scope, receive, send)

    async def _status(self, request: Request) -> dict[str, Any]:
        engines = spool.read_statuses(self._folder)
        ends = {e: await asyncio.to_thread(spool.end, self._folder, e) for e in engines}
        state = request.app.state
        config = state.vllm_config
        return {
            "protocol": wire.PROTOCOL,
            "frames": True,
            "specviz_version": __version__,
            "instance": self._instance,
            "shares_rounds": self._shares,
            "engines": engines,
            "cursors": ends,
            # Only the API server knows these.
            "setup": {
                "data_parallel_size": config.parallel_config.data_parallel_size,
                "kv_cache_tokens": getattr(config.cache_config, "kv_cache_size_tokens", None),
                "default_sampling": config.model_config.get_diff_sampling_param(),
                "chat_template": _template_name(state),
            },
        }

    async def _tallies(self, request: Request) -> dict[str, Any]:
        """The totals of each engine. Asking for them is what keeps the counting on."""

        def read() -> dict[int, dict[str, Any]]:
            labelling.mark_watched(self._folder)
            return spool.read_statuses(self._folder)

        engines = await asyncio.to_thread(read)
        totals = {engine: status.get("tallies", {}) for engine, status in engines.items()}
        return {"instance": self._instance, "fields": tallies.FIELDS, "engines": totals}

    async def _frames(self, request: Request) -> Response:
        """A page of the spool, with its frames as the worker wrote them."""
        page = await self._next_page(request)
        return Response(msgspec.msgpack.encode(page), media_type="application/msgpack")

    async def _records(self, request: Request) -> Response:
        """The same as JSON rows, for readers that know only protocol 1."""
        page = await self._next_page(request)
        return Response(await asyncio.to_thread(_as_json, page), media_type="application/json")

    async def _next_page(self, request: Request) -> spool.Page:
        """Answers as soon as there is something for this reader, or after `wait_s`."""
        asked = await request.json()
        if asked["instance"] != self._instance:
            raise RefusedError(409, "The server was restarted, so its earlier rounds are gone.")
        if asked.get("others") and not self._shares:
            raise RefusedError(403, wire.NOT_SHARED)
        reader = None if asked.get("others") else wire.reader_tag(asked["secret"])
        cursors = {int(e): spool.Cursor(*map(int, at)) for e, at in asked["cursors"].items()}
        deadline = time.monotonic() + min(float(asked.get("wait_s", 0)), LONGEST_WAIT_S)
        while True:
            page = await asyncio.to_thread(spool.read, self._folder, cursors, reader)
            if any(page.frames.values()) or page.lost or not time.monotonic() < deadline:
                return page
            cursors = page.cursors
            if page.caught_up:
                await asyncio.sleep(POLL_S)

    async def _profile(self, request: Request) -> _Events:
        """The client chooses a profiler and nothing else: no process, command, rate or length."""
        asked = await request.json()
        kernels = {"samples": False, "kernels": True}[asked["profiler"]]
        reader = wire.reader_tag(asked["secret"])
        profile = profiling.Profile(request, self._folder, reader, _keys(request))
        return _Events(profile.records(kernels))

    async def _stop_profile(self, request: Request) -> dict[str, Any]:
        profiling.ask_to_stop(self._folder, wire.reader_tag((await request.json())["secret"]))
        return {}

    async def _dial(self, request: Request) -> dict[str, Any]:
        n = int((await request.json())["n"])
        core = request.app.state.engine_client.engine_core
        return {"problem": await core.call_utility_async(DIAL_CALL, n)}

    async def _tokens(self, request: Request) -> dict[str, Any]:
        ids = [int(token) for token in (await request.json())["ids"][:MAX_TOKENS_A_CALL]]
        tokenizer = request.app.state.engine_client.get_tokenizer()
        if self._special is None:
            self._special = await asyncio.to_thread(_special_ids, tokenizer)
        return {"tokens": await asyncio.to_thread(_describe_tokens, tokenizer, ids, self._special)}


def _as_json(page: spool.Page) -> bytes:
    records = json_records.as_first_protocol(page.records())
    facts = {"lost": page.lost, "cursors": page.cursors, "caught_up": page.caught_up}
    return msgspec.json.encode({"records": records, **facts})


def _template_name(state: Any) -> str:
    given = getattr(state.args, "chat_template", None)
    return f"custom ({hashlib.sha256(given.encode()).hexdigest()[:8]})" if given else "the model's"


def _special_ids(tokenizer: Any) -> set[int]:
    added = getattr(tokenizer, "added_tokens_decoder", {})
    return {*tokenizer.all_special_ids, *(i for i, token in added.items() if token.special)}


def _describe_tokens(
    tokenizer: Any, ids: list[int], special: set[int]
) -> list[tuple[int, str, bool]]:
    described = []
    for token in ids:
        try:
            piece = tokenizer.convert_ids_to_tokens([token])[0]
            text = tokenizer.decode([token], skip_special_tokens=False)
        except Exception:
            # A model's logits are often wider than its vocabulary.
            piece, text = None, ""
        exact = piece if isinstance(piece, bytes) else token_bytes(piece, text)
        described.append((token, exact.hex(), token in special))
    return described

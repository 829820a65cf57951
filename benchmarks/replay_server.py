"""Replays the rounds of a real trace at a GPU's pace, as chunks and as a probe's records.

It is a load for the recorder, and computes nothing. Its probe routes and its spool are the real
ones. Usage: python -m benchmarks.replay_server PORT STEP_MS (probe | stock)
"""

from __future__ import annotations

import asyncio
import json
import os
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace as Fields
from typing import Any

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from benchmarks.large import SOURCE
from benchmarks.recorder import ROUNDS_AN_ANSWER, STREAMS
from specviz import paths, wire
from specviz.probe.routes import ProbeRoutes
from specviz.trace.file import read_trace
from specviz.wire import frames, json_records, round_arrays, spool


def _event(**fields: Any) -> dict[str, Any]:
    chunk = {"id": f"chatcmpl-{wire.request_id('0' * 16, 'tokens', 0)}", "created": 1767225600}
    chunk |= {"object": "chat.completion.chunk", "model": "HuggingFaceTB/SmolLM2-1.7B-Instruct"}
    body = f"data: {json.dumps(chunk | fields, separators=(',', ':'))}\n\n".encode()
    return {"type": "http.response.body", "body": body, "more_body": True}


def _choice(text: str, tokens: list[int] | None, finish_reason: str | None = None) -> list[Any]:
    choice = {"index": 0, "delta": {"content": text}, "logprobs": None, "token_ids": tokens}
    return [choice | {"finish_reason": finish_reason}]


class Script:
    """The trace's rounds in a row. An answer is any `ROUNDS_AN_ANSWER` of them that follow on."""

    def __init__(self) -> None:
        self.trace = trace = read_trace(paths.examples_dir() / SOURCE)
        real = [r for r in trace.tables["rounds"].to_pylist() if r["emitted"] == r["accepted"] + 1]
        self.starts = len(real)
        real *= 1 + -(-ROUNDS_AN_ANSWER // len(real))
        rows = [r | {"id": "", "sampled_token_ids": r["emitted_token_ids"]} for r in real]
        listed = [[row.get(name) for name in json_records.ROUND_FIELDS] for row in rows]
        step = {"kind": "step", "fields": json_records.ROUND_FIELDS, "rows": listed}
        self.rounds = round_arrays.unpack(json_records.as_arrays(step))
        self.tokens_before = np.cumsum([0, *(r["emitted"] for r in real)])
        self.chunks = [
            _event(choices=_choice(self.decode(r["emitted_token_ids"]), r["emitted_token_ids"]))
            for r in real
        ]
        self.prompt = trace.request(0)["prompt_token_ids"]
        self.all_special_ids = list(trace.special_tokens)

    def decode(self, tokens: list[int], **_: Any) -> str:
        return b"".join(self.trace.token_bytes[token] for token in tokens).decode(errors="replace")

    def convert_ids_to_tokens(self, tokens: list[int]) -> list[bytes]:
        return [self.trace.token_bytes[token] for token in tokens]


@dataclass
class Stream:
    id: str
    send: Send
    first: int
    done: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Replay:
    def __init__(self, script: Script, writer: spool.Writer | None) -> None:
        self._script, self._writer = script, writer
        self._streams: list[Stream] = []
        self._answers = self._steps = 0
        self._reader = frames.EVERYONE

    def _spool(self, record: dict[str, Any]) -> None:
        if self._writer is not None:
            self._writer.append([frames.encode(record, self._reader)])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        asked, script = await Request(scope, receive).json(), self._script
        self._answers += 1
        first = self._answers * 37 % script.starts
        stream = Stream(f"chatcmpl-{asked['request_id']}-0a1b2c3d", send, first)
        self._reader = asked["request_id"].split("-")[1]
        fields = ("id", "prompt_len", "cached_tokens", "temperature", "prompt_token_ids")
        row = [stream.id, len(script.prompt), 0, 0.0, None]
        self._spool({"kind": "admitted", "fields": fields, "rows": [row]})
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send(_event(choices=_choice("", None), prompt_token_ids=script.prompt))
        self._streams.append(stream)
        await stream.ended.wait()
        self._spool({"kind": "finished", "fields": ["id"], "rows": [[stream.id]]})
        rounds = script.rounds[first : first + ROUNDS_AN_ANSWER][1:]
        counts = {"per_step_accepted": (rounds["sampled_token_ids_size"] - 1).tolist()}
        counts["per_step_drafted"] = rounds["drafted"].tolist()
        metrics = None if self._writer else {"speculative_decoding": counts}
        await send(_event(choices=_choice("", None, "length"), metrics=metrics))
        await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})

    def _spool_step(self, streams: list[Stream]) -> None:
        script, now_us = self._script, time.time_ns() // 1000
        first = np.array([stream.first for stream in streams])
        at = first + [stream.done for stream in streams]
        rounds = script.rounds.take(at)
        rounds["position"] = script.tokens_before[at] - script.tokens_before[first]
        rounds["context_len"] = rounds["position"] + len(script.prompt)
        self._steps += 1
        phases_us = dict.fromkeys(wire.PHASES, 1000)
        facts = {"kind": "step", "index": self._steps, "after_idle": False, "prefill_tokens": 0}
        facts |= {"start_us": now_us, "host_start_us": now_us, "output_us": 3000}
        facts |= {"us": phases_us, "host_us": phases_us, "batch_size": len(streams)}
        facts |= {"tokens": len(streams), "longest_context": int(rounds["context_len"].max())}
        self._spool(facts | round_arrays.pack([stream.id for stream in streams], rounds))

    async def run(self, step_s: float) -> None:
        while True:
            due_s, streams = time.perf_counter() + step_s, self._streams.copy()
            if streams and self._writer is not None:
                self._spool_step(streams)
            for stream in streams:
                await stream.send(self._script.chunks[stream.first + stream.done])
                stream.done += 1
                if stream.done == ROUNDS_AN_ANSWER:
                    self._streams.remove(stream)
                    stream.ended.set()
            await asyncio.sleep(max(0, due_s - time.perf_counter()))

    async def fill(self, request: Request) -> JSONResponse:
        """Spools steps with no stream, so that serving them is all that the server does."""
        asked = await request.json()
        ids = [
            f"chatcmpl-{wire.request_id('0' * 16, 'tokens', n)}-0a1b2c3d" for n in range(STREAMS)
        ]
        unheard: Any = None
        for _ in range(asked["steps"]):
            self._spool_step([Stream(i, unheard, n) for n, i in enumerate(ids)])
        return JSONResponse({})


def _app(probe: bool, step_s: float) -> Starlette:
    script, folder = Script(), Path(os.environ[wire.SPOOL_VARIABLE])
    header = script.trace.header
    setup = header.model_dump(include={"model", "method", "num_speculative_tokens"})
    spool.write_status(folder, 0, {"setup": setup})
    replay = Replay(script, spool.Writer(folder, 0) if probe else None)
    running: list[asyncio.Task[None]] = []

    async def models(_: Request) -> JSONResponse:
        if not running:
            running.append(asyncio.create_task(replay.run(step_s)))
        return JSONResponse({"data": [{"id": header.model}]})

    async def detokenize(request: Request) -> JSONResponse:
        return JSONResponse({"prompt": script.decode((await request.json())["tokens"])})

    routes = [
        Route("/v1/models", models),
        Route("/v1/chat/completions", replay, methods=["POST"]),
        Route("/detokenize", detokenize, methods=["POST"]),
        Route("/fill", replay.fill, methods=["POST"]),
    ]
    app = Starlette(routes=routes, middleware=[Middleware(ProbeRoutes)] if probe else [])
    app.state.args = Fields(api_key=None)
    app.state.engine_client = Fields(get_tokenizer=lambda: script)
    app.state.vllm_config = Fields(
        parallel_config=Fields(data_parallel_size=1),
        cache_config=None,
        model_config=Fields(get_diff_sampling_param=dict),
    )
    return app


if __name__ == "__main__":
    port, step_ms, kind = sys.argv[1:]
    replaying = _app(kind == "probe", float(step_ms) / 1e3)
    uvicorn.run(replaying, host="127.0.0.1", port=int(port), log_level="error", backlog=4096)

"""What a draft model would guess at each token of recorded answers, from one pass of it alone."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from specviz.analysis.estimate.estimates import Guesses
from specviz.analysis.estimate.replay import Text, texts_of
from specviz.engine import server_facts, token_names
from specviz.engine.client import Client, connect
from specviz.engine.endpoint import Endpoint
from specviz.engine.server_facts import Server
from specviz.engine.spec import EngineSpec, make_spec
from specviz.errors import InputError, first_cause
from specviz.trace.model import Trace
from specviz.trace.schema import TOKENS

_AT_ONCE = 4
_TOKENS_COMPARED = 64


class Pass(NamedTuple):
    """`trace` is the one that was given, with the spelling of every guess added."""

    trace: Trace
    guesses: Guesses


def drafter_spec(trace: Trace, draft_model: str, flags: Sequence[str] = ()) -> EngineSpec:
    """Return a server of the drafter alone, with room for the longest text, in the run's dtype."""
    spec = make_spec(model=draft_model, flags=flags)
    longest = max(len(text.tokens) for text in texts_of(trace))
    usual = {"--max-model-len": longest + 1, "--dtype": trace.header.resolved.get("dtype")}
    added = []
    for name, value in usual.items():
        if spec.flag(name) is None and str(value).isalnum() and value:
            added += [name, str(value)]
    return spec.model_copy(update={"flags": (*spec.flags, *added)})


def run_pass(endpoint: Endpoint, trace: Trace, tell: Callable[[str], None]) -> Pass:
    try:
        return asyncio.run(_run(endpoint, trace, tell))
    except ExceptionGroup as errors:
        raise first_cause(errors) from None


async def _run(endpoint: Endpoint, trace: Trace, tell: Callable[[str], None]) -> Pass:
    texts, guesses = texts_of(trace), {}
    async with connect(endpoint) as client:
        server = await server_facts.describe(client)
        await _check_vocabulary(client, server, trace, texts)
        waiting = iter(texts)

        async def work() -> None:
            for text in waiting:
                guesses[text.request] = await _guesses(client, server, text)
                tell(f"Reading the answers with the drafter ({len(guesses):,} of {len(texts):,})")

        async with asyncio.TaskGroup() as workers:
            for _ in range(_AT_ONCE):
                workers.create_task(work())
        unnamed = set(np.concatenate(list(guesses.values())).tolist()) - trace.token_bytes.keys()
        named = await token_names.name_tokens(client, server, sorted(unnamed))
    rows = [(token, bytes.fromhex(exact), special) for token, exact, special in named]
    more = pa.Table.from_pylist([dict(zip(TOKENS.names, row, strict=True)) for row in rows], TOKENS)
    tokens = pa.concat_tables([trace.tables["tokens"], more])
    return Pass(Trace(trace.header, trace.tables | {"tokens": tokens}), guesses)


async def _check_vocabulary(
    client: Client, server: Server, trace: Trace, texts: Sequence[Text]
) -> None:
    used = dict.fromkeys(
        token for text in texts[:_TOKENS_COMPARED] for token in text.answer.tolist()
    )
    words = [token for token in used if trace.token_bytes.get(token, b"").strip().isalpha()]
    named = await token_names.name_tokens(client, server, words[:_TOKENS_COMPARED])
    if any(
        bytes.fromhex(exact).strip() != trace.token_bytes[token].strip()
        for token, exact, _ in named
    ):
        raise InputError(
            f"{server.served_name} spells token ids differently from {trace.header.model}, so it "
            "cannot draft for it. Choose a model with the same tokenizer."
        )


async def _guesses(client: Client, server: Server, text: Text) -> np.ndarray:
    """vLLM's prompt_logprobs gives the likeliest token at each position of a prompt."""
    body = {"model": server.served_name, "prompt": text.tokens.tolist(), "max_tokens": 1}
    answer: Any = await client.call("/v1/completions", body | {"prompt_logprobs": 1}, patient=True)
    try:
        ranked = answer["choices"][0]["prompt_logprobs"][text.start :]
        best = [min(place, key=lambda token: place[token]["rank"]) for place in ranked]
        return np.array(best, np.int32).reshape(len(text.answer))
    except (LookupError, TypeError, ValueError):
        raise client.not_vllm() from None

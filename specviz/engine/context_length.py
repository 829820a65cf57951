"""Pads prompts to a context length, counted by the server's own tokenizer."""

from __future__ import annotations

import asyncio
import itertools
import random
from collections.abc import Sequence
from typing import Any

from specviz.engine import server_facts
from specviz.engine.client import Client, NotFoundError, connect
from specviz.engine.endpoint import Endpoint
from specviz.errors import InputError
from specviz.importers.prompts.sets import BUILTIN, read_prompt_set
from specviz.prompts import Prompt, Sampling

_MOST_FILLER_TEXTS = 200
# Tokens merge where two texts meet, so the first try can miss by a few.
_TRIES = 3


def padded(
    endpoint: Endpoint,
    prompts: Sequence[Prompt],
    sampling: Sampling,
    tokens: int,
    model: str | None = None,
) -> tuple[list[Prompt], list[str]]:
    """Return the prompts, each about `tokens` long, and a note if some were longer already.

    The padding is the text of the set's other prompts, in an order of its own for each, so that
    no two share a cached prefix. Nothing is ever cut.
    """

    async def pad_all() -> list[Prompt | None]:
        async with connect(endpoint) as client:
            server = await server_facts.describe(client, model)
            limit = server.header_fields["resolved"].get("max_model_len")
            if limit and tokens >= limit:
                raise InputError(
                    f"A context of {tokens:,} tokens leaves no room for an answer, since the "
                    f"server's limit is {limit:,}. Raise --max-model-len."
                )
            padder = _Padder(client, server.served_name, sampling, tokens)
            await padder.read_filler(prompts)
            return [await padder.pad(prompt, place) for place, prompt in enumerate(prompts)]

    try:
        found = asyncio.run(pad_all())
    except NotFoundError:
        raise InputError(
            "A context length needs the server's /tokenize and /detokenize, which do not answer. "
            "Let them through the proxy, or give prompts that are long already."
        ) from None
    notes = []
    if longer := found.count(None):
        notes.append(
            f"{longer:,} of {len(found):,} prompts are longer than {tokens:,} tokens, "
            "and are sent whole."
        )
    return [new or old for new, old in zip(found, prompts, strict=True)], notes


class _Padder:
    def __init__(self, client: Client, model: str, sampling: Sampling, tokens: int) -> None:
        self._client, self._model, self._sampling, self._tokens = client, model, sampling, tokens
        self._filler: dict[str, list[int]] = {}

    async def _call(self, path: str, **body: Any) -> Any:
        return await self._client.call(path, {"model": self._model, **body})

    async def _encode(self, text: str) -> list[int]:
        return list(
            (await self._call("/tokenize", prompt=text, add_special_tokens=False))["tokens"]
        )

    async def read_filler(self, prompts: Sequence[Prompt]) -> None:
        texts = dict.fromkeys(prompt.turns[0] for prompt in prompts[:_MOST_FILLER_TEXTS])
        if len(texts) < 2:
            texts = dict.fromkeys(prompt.turns[0] for prompt in read_prompt_set(BUILTIN).prompts)
        self._filler = {text: await self._encode(f"{text}\n\n") for text in texts}

    async def _length(self, prompt: Prompt) -> int:
        if prompt.token_ids:
            return len(prompt.token_ids)
        if self._sampling.raw:
            return int((await self._call("/tokenize", prompt=prompt.turns[0]))["count"])
        messages = prompt.opening(self._sampling.system)
        answer = await self._call("/tokenize", messages=messages, tools=prompt.tools or None)
        return int(answer["count"])

    async def pad(self, prompt: Prompt, place: int) -> Prompt | None:
        """Return None for a prompt that is too long already."""
        missing = self._tokens - await self._length(prompt)
        if missing < 0:
            return None
        pieces = [ids for text, ids in self._filler.items() if text != prompt.turns[0]]
        random.Random(place).shuffle(pieces)
        start = await self._encode(f"Notes, part {place + 1}.\n\n")
        result, size = prompt, 0
        for _ in range(_TRIES):
            size += missing
            if not missing or size <= 0:
                break
            endless = itertools.chain(start, itertools.chain.from_iterable(itertools.cycle(pieces)))
            result = await self._with_filler(prompt, list(itertools.islice(endless, size)))
            missing = self._tokens - await self._length(result)
        return result

    async def _with_filler(self, prompt: Prompt, ids: list[int]) -> Prompt:
        if prompt.token_ids:
            return prompt.model_copy(update={"token_ids": (*ids, *prompt.token_ids)})
        text = (await self._call("/detokenize", tokens=ids))["prompt"]
        if self._sampling.raw:
            turns = (f"{text}\n\n{prompt.turns[0]}", *prompt.turns[1:])
            return prompt.model_copy(update={"turns": turns})
        # In the system message, so that the request is still known by the user's own words.
        history = prompt.opening(self._sampling.system)[:-1]
        if history and history[0].get("role") == "system":
            text += f"\n\n{history.pop(0)['content']}"
        return prompt.model_copy(
            update={"history": ({"role": "system", "content": text}, *history)}
        )

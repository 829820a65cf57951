"""Asks a server for the bytes of token ids, so that a trace can be read with no tokenizer."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from specviz import wire
from specviz.engine.client import Client
from specviz.engine.server_facts import Server
from specviz.errors import EngineError, InputError
from specviz.token_bytes import REPLACEMENT, token_bytes

TOKENS_A_CALL = 4096
_STOCK_CALLS_AT_ONCE = 16
_MOST_TEXTS = 2048
TokenRow = tuple[int, str, bool]


class TextSamples:
    """Texts that may hold a token which is part of a character. A long run keeps only some."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._characters: set[str] = set()

    def add(self, text: str) -> None:
        if text.isascii():
            return
        if len(self.texts) < _MOST_TEXTS or not self._characters.issuperset(text):
            self.texts.append(text)
            self._characters.update(text)


async def name_tokens(
    client: Client, server: Server, ids: Sequence[int], texts: Sequence[str] = ()
) -> list[TokenRow]:
    if server.probe is None:
        return await _name_stock_tokens(client, server.served_name, ids, texts)
    named = []
    for start in range(0, len(ids), TOKENS_A_CALL):
        asked = {"ids": ids[start : start + TOKENS_A_CALL]}
        named += (await client.call(f"{wire.ROUTE}/tokens", asked))["tokens"]
    return named


async def _name_stock_tokens(
    client: Client, model: str, ids: Sequence[int], texts: Sequence[str]
) -> list[TokenRow]:
    """/detokenize loses part-characters; /tokenize of the same text gives their spelling back."""
    slots = asyncio.Semaphore(_STOCK_CALLS_AT_ONCE)

    async def call(path: str, **body: Any) -> Any:
        async with slots:
            return await client.call(path, {"model": model, **body})

    try:
        answers = await asyncio.gather(*(call("/detokenize", tokens=[token]) for token in ids))
        decoded = {token: answer["prompt"] for token, answer in zip(ids, answers, strict=True)}
        partial = {token for token, text in decoded.items() if REPLACEMENT in text}
        telling = {text for text in texts if partial and not text.isascii()}
        spelled = await asyncio.gather(
            *(call("/tokenize", prompt=text, return_token_strs=True) for text in telling)
        )
    except (InputError, EngineError):
        return []
    pieces = {
        token: piece
        for answer in spelled
        for token, piece in zip(answer["tokens"], answer.get("token_strs") or (), strict=False)
    }
    return [
        (token, token_bytes(pieces.get(token), text).hex(), False)
        for token, text in decoded.items()
        if token in pieces or token not in partial
    ]

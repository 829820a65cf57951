"""What a server says about itself: its model, its probe and its counters."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Any

from specviz import wire
from specviz.engine.client import Client, NotFoundError, connect
from specviz.engine.endpoint import Endpoint
from specviz.engine.metrics import parse_counters
from specviz.errors import InputError
from specviz.redaction import model_name
from specviz.trace.header import Counters

_HEADLINE = ("model", "method", "draft_model", "num_speculative_tokens")


@dataclass(frozen=True)
class Server:
    served_name: str
    probe: dict[str, Any] | None
    header_fields: dict[str, Any]
    counters: Counters | None

    @property
    def probe_error(self) -> str | None:
        if self.probe is None:
            return None
        if self.probe["protocol"] != wire.PROTOCOL:
            version = self.probe.get("specviz_version")
            return f"The server runs specviz {version}. Install the same version on both sides."
        engines = self.probe["engines"].values()
        if not engines:
            return (
                "The probe did not start in any worker on the server's host; its log says why. "
                f"It supports vLLM {wire.SUPPORTED_VLLM}. `--level off` records counts only."
            )
        return next((engine["error"] for engine in engines if "error" in engine), None)


async def _optional(client: Client, path: str) -> str | None:
    try:
        return await client.text(path)
    except InputError:
        return None


async def read_counters(client: Client) -> Counters | None:
    try:
        return parse_counters(await _optional(client, "/metrics") or "")
    except (ValueError, LookupError, OverflowError):
        return None


async def _served_model(client: Client, wanted: str | None) -> dict[str, Any]:
    try:
        models = {model["id"]: model for model in (await client.call("/v1/models"))["data"]}
        first = next(iter(models.values()))
    except (NotFoundError, LookupError, TypeError, StopIteration):
        raise InputError(
            f"{client.endpoint.url} lists no models, as a vLLM server would. Check the address."
        ) from None
    chosen: dict[str, Any] | None = models.get(wanted) if wanted else first
    if chosen is None and model_name(first.get("root") or first["id"]) != wanted:
        raise InputError(f"The server serves {', '.join(models)}, not {wanted}. Drop --model.")
    return chosen or first


async def describe(client: Client, model: str | None = None) -> Server:
    served = await _served_model(client, model)
    counters = await read_counters(client)
    try:
        probe = await client.call(f"{wire.ROUTE}/status")
    except InputError:
        # A proxy may refuse the route, where vLLM would not know it.
        probe = None
    engines = list(probe.get("engines", {}).values()) if probe else []
    if engines and engines[0]["setup"]:
        resolved = engines[0]["setup"] | probe["setup"]
        fields = {name: resolved.pop(name, None) for name in _HEADLINE}
        fields |= {"source": client.endpoint.source, "resolved": resolved}
    else:
        fields = await _stock_fields(client, served, counters)
    return Server(served["id"], probe, fields, counters)


async def _stock_fields(
    client: Client, served: dict[str, Any], counters: Counters | None
) -> dict[str, Any]:
    resolved: dict[str, Any] = {"max_model_len": served.get("max_model_len")}
    try:
        resolved["vllm_version"] = (await client.call("/version"))["version"]
    except (InputError, LookupError, TypeError):
        # Every vLLM has this route, and asks no key for it.
        resolved["proxy_hides_routes"] = True
    model = model_name(served.get("root") or served["id"])
    fields = {"source": "stock", "model": model, "resolved": resolved}
    if counters is not None:
        return fields | {"num_speculative_tokens": len(counters.accepted_at) or None}
    # Statistics are on, and none of them is about drafts.
    if "vllm:generation_tokens" in (await _optional(client, "/metrics") or ""):
        return fields | {"method": "baseline", "num_speculative_tokens": 0}
    return fields


def describe_now(endpoint: Endpoint, model: str | None = None) -> Server:
    async def ask() -> Server:
        async with connect(endpoint) as client:
            return await describe(client, model)

    return asyncio.run(ask())

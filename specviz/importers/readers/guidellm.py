"""A guidellm report as JSON, in its old layout or its new one. Each benchmark is a run."""

from __future__ import annotations

from specviz.errors import InputError
from specviz.importers.imported import Imported, Speed, Spread, Workload
from specviz.importers.pastes import json_values
from specviz.importers.pastes.json_values import Record, at
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.tallies import amount, label, whole

MARKS = ("generative_benchmark", "guidellm_version")

_LIMITS = (
    "guidellm sees only the client's side: it cannot tell acceptance, the method, or whether "
    "the server speculated at all.",
    "Its inter-token latency is per token. That of vllm bench serve is per round.",
)


def read(pasted: Pasted) -> list[Imported]:
    found = json_values.objects(pasted, _is_benchmark)
    if not found and pasted.holds(['"generative_benchmark"']):
        raise InputError(
            f"{pasted.where(pasted.lines[-1].number)}: the guidellm report ends here with no "
            "whole benchmark, being cut short or not valid JSON. Give the file as it was written."
        )
    pasted.check_runs(len(found))
    return [_run(benchmark, pasted.name, line) for line, benchmark in found]


def _is_benchmark(record: Record) -> bool:
    return isinstance(at(record, "metrics", "output_tokens_per_second"), dict)


def _run(benchmark: Record, name: str, line: int) -> Imported:
    def metric(key: str, figure: str = "mean") -> float | None:
        return amount(at(benchmark, "metrics", key, "successful", figure))

    def spread(key: str, scale: float = 1) -> Spread:
        figures = at(benchmark, "metrics", key, "successful")
        mean, median, p99 = (
            amount(at(figures, *path), scale) or None
            for path in (["mean"], ["median"], ["percentiles", "p99"])
        )
        others = [(p, amount(at(figures, "percentiles", f"p{p}"), scale)) for p in (75, 90, 95)]
        return Spread(mean, median, p99, tuple((float(p), ms) for p, ms in others if ms))

    config = benchmark.get("config") or benchmark.get("args")
    totals = benchmark.get("request_totals") or at(benchmark, "metrics", "request_totals")
    kind, streams, rate = (at(config, "strategy", key) for key in ("type_", "streams", "rate"))
    data = at(config, "requests", "data") or at(benchmark, "request_loader", "data")
    concurrency = 1 if kind == "synchronous" else whole(streams) or None
    return Imported(
        "guidellm",
        name,
        line,
        label(at(config, "backend", "model") or at(benchmark, "worker", "backend_model")),
        workload=Workload(
            dataset=_dataset(label(data)),
            concurrency=concurrency,
            request_rate=amount(rate),
            requests=whole(at(totals, "successful")),
            failed=whole(at(totals, "errored")),
            input_tokens=whole(metric("prompt_token_count", "total_sum")),
            output_tokens=whole(metric("output_token_count", "total_sum")),
        ),
        speed=Speed(
            output_tok_s=metric("output_tokens_per_second"),
            duration_s=amount(benchmark.get("duration")),
            ttft=spread("time_to_first_token_ms"),
            # Its own "time per output token" includes the first token, which ours leaves out.
            tpot=spread("inter_token_latency_ms"),
            itl_token=spread("inter_token_latency_ms"),
            e2e=spread("request_latency", 1e3),
        ),
        limits=_LIMITS,
    )


def _dataset(data: str | None) -> str | None:
    data = data and data.strip("[]'\"")
    if data and "prompt_tokens" in data:
        return f"synthetic ({data})"
    return data and data.rpartition("/")[2]

"""A result of `vllm bench serve`, under the keys of its JSON, as a run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from specviz.importers import spec_config
from specviz.importers.imported import Imported, Printed, Speed, Spread, Tally, Workload
from specviz.importers.results.cells import method_named
from specviz.importers.tallies import amount, from_report, label, model_label, share, shares, whole
from specviz.methods import METHODS

MOST_OUTPUTS = 64
_COUNTS = ("num_drafts", "draft_tokens", "accepted_tokens")
_PERCENTILE = re.compile(r"p(\d{1,2}(?:\.\d{1,3})?)_(\w+)_ms")
_LIMITS = ("A benchmark result has totals only: no tokens, and no time for drafting or verifying.",)


def run_of(result: dict[str, Any], name: str, line: int) -> Imported:
    rounds, drafted, accepted = (whole(result.get(f"spec_decode_{key}")) for key in _COUNTS)
    printed = Printed(
        amount(result.get("spec_decode_acceptance_length")) or None,
        share(result.get("spec_decode_acceptance_rate"), 0.01),
        shares(result.get("spec_decode_per_position_acceptance_rates")),
    )
    # A new client writes 0 for a server that is too old to count verified tokens.
    verified = whole(result.get("spec_decode_verified_tokens")) or None
    tally, printed, n = from_report(
        Tally(rounds, drafted, accepted, verified=verified), printed, f"{name}, line {line}"
    )
    model, tokenizer = model_label(result.get("model_id")), label(result.get("tokenizer_id"))
    config = _config(result.get("speculative_config"))
    facts = spec_config.facts_of(config, model)
    facts["num_speculative_tokens"] = n or facts["num_speculative_tokens"]
    # Other metadata is the user's own, but this key with one of these values has one meaning.
    if (named := method_named(label(result.get("method")) or "?")) in METHODS:
        facts["method"] = facts["method"] or named
    run = Imported(
        "bench",
        name,
        line,
        model,
        resolved=spec_config.resolved_by(config) | ({"tokenizer": tokenizer} if tokenizer else {}),
        tally=tally,
        printed=printed,
        workload=_workload(result),
        speed=Speed(
            output_tok_s=amount(result.get("output_throughput")),
            duration_s=amount(result.get("duration")),
            ttft=_spread(result, "ttft"),
            tpot=_spread(result, "tpot"),
            itl_round=_spread(result, "itl"),
            e2e=_spread(result, "e2el"),
            by_request=_requests(result),
        ),
        **facts,
    )
    return replace(run, limits=(*_gaps(run), *_LIMITS))


def _config(given: Any) -> spec_config.Config:
    """Return the server's speculative config, which `--metadata` and `vllm bench sweep` can add."""
    try:
        text = given if isinstance(given, str) else json.dumps(given or {})
        return spec_config.parse_config(spec_config.braced(text, text.index("{")))[0]
    except (ValueError, RecursionError):
        return {}


def _spread(result: dict[str, Any], metric: str) -> Spread:
    """Return one latency's mean and percentiles. vLLM writes 0 where it measured nothing."""
    mean, median, p99 = (
        amount(result.get(f"{figure}_{metric}_ms")) or None for figure in ("mean", "median", "p99")
    )
    others = []
    for key, value in result.items():
        named = _PERCENTILE.fullmatch(key)
        if named and named[2] == metric and (ms := amount(value)):
            others.append((float(named[1]), ms))
    others_ms = tuple(sorted(pair for pair in others if pair[0] not in (0, 99)))
    return Spread(mean, median, p99, others_ms)


def _requests(result: dict[str, Any]) -> tuple[tuple[float, float, int], ...]:
    """Return the times of each answered request, which `--save-detailed` adds to a result.

    Lists that are cut short or damaged give none, since a part of them would pass for the whole.
    """
    requests = []
    try:
        columns = (result[key] for key in ("ttfts", "itls", "output_lens"))
        for ttft_s, gaps_s, tokens in zip(*columns, strict=True):
            if tokens:
                ttft_ms, e2e_ms = amount(ttft_s, 1e3), amount(ttft_s + sum(gaps_s), 1e3)
                count = whole(tokens)
                if ttft_ms is None or e2e_ms is None or count is None or e2e_ms < ttft_ms:
                    return ()
                requests.append((ttft_ms, e2e_ms, count))
    except (KeyError, TypeError, ValueError, OverflowError):
        return ()
    return tuple(requests) if len(requests) == result.get("completed") else ()


def _workload(result: dict[str, Any]) -> Workload:
    texts, ignore_eos = result.get("generated_texts"), result.get("ignore_eos")
    texts = texts[:MOST_OUTPUTS] if isinstance(texts, list) else []
    return Workload(
        dataset=_dataset(result),
        concurrency=whole(result.get("max_concurrency")) or None,
        request_rate=amount(result.get("request_rate")),
        requests=whole(result.get("completed")),
        failed=whole(result.get("failed")),
        input_tokens=whole(result.get("total_input_tokens")),
        output_tokens=whole(result.get("total_output_tokens")),
        warmups=whole(result.get("num_warmups")),
        chat_template=_chat_template(result),
        ignore_eos=ignore_eos if isinstance(ignore_eos, bool) else None,
        temperature=amount(result.get("temperature")),
        outputs=tuple(text for text in texts if isinstance(text, str)),
    )


def _dataset(result: dict[str, Any]) -> str | None:
    kind, path = label(result.get("dataset_name")), label(result.get("dataset_path"))
    return path.rstrip("/").rpartition("/")[2] if path and kind in ("hf", "custom") else kind


def _chat_template(result: dict[str, Any]) -> bool | None:
    """Return whether prompts were sent in a chat template. On the completions route that is up to
    the data set's loader, so it is often unknown."""
    if "chat" in str(label(result.get("backend"))):
        return True
    raw = result.get("dataset_name") in ("random", "sharegpt", "prefix_repetition")
    return False if raw or result.get("skip_chat_template") is True else None


def _gaps(run: Imported) -> Iterator[str]:
    if run.tally == Tally() and run.printed == Printed():
        yield (
            "It has no acceptance figures. That does not make it a baseline: older versions, "
            "and servers whose /metrics is out of reach, give none."
        )
    elif run.printed.per_position is None:
        yield "Acceptance by position is missing or cut short."

"""Makes a `Run` of a trace, of an imported run, and of a row of a results table."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from specviz import methods, miniatures
from specviz.formatting import count_of
from specviz.importers.imported import Imported, Spread, Workload
from specviz.importers.results.columns import COLUMNS
from specviz.importers.spec_config import resolved_by
from specviz.metrics import setup_diff
from specviz.metrics.caching import per_trace
from specviz.metrics.counts import Counts, length_from_shares, ratio
from specviz.metrics.percentiles import USUAL
from specviz.metrics.summary import counts_of, main_figures
from specviz.metrics.timing import decode_cost
from specviz.runs import imported_figures
from specviz.runs.run import MEAN_OF, VLLM, Run
from specviz.trace.model import Trace

TABLE_LACKS = ("A table holds figures as they were written, and no counts to check them by.",)

_COLUMNS = [field.name for field in fields(Run) if field.name in COLUMNS]
# These may differ between two repeats.
_INCIDENTAL = (*setup_diff.OUTCOMES, "capture level", "sampling.seed", "--port")
# The columns that say how a run was set up, under the names that a trace's set-up has.
_SETUP_NAMES = {
    "target": "target", "method": "method", "draft_model": "drafter", "dataset": "prompt set",
    "num_speculative_tokens": "N", "concurrency": "concurrency", "hardware": "hardware",
    "variant": "variant", "runner": "runner", "vllm_version": "vllm_version",
    "request_rate": "request rate", "context_tokens": "context length",
}  # fmt: skip
_PERCENTILE_COLUMNS = {statistic.key: statistic for statistic in USUAL}
_PACED_DATASET = re.compile(r"(?:(.+) at )?(\d{1,9}(?:\.\d{1,9})?) requests/s")
_LOSSY_MARK = re.compile(r"(, )?rejection_sample_method=(\w+)$")
_CONSTRAINED = '"(tools|response_format|structured_outputs)"'


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:12]


def _known_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in _COLUMNS if row.get(name) is not None}


def _setup_of(row: Mapping[str, Any]) -> setup_diff.Setup:
    return {name: str(row[column]) for column, name in _SETUP_NAMES.items() if row.get(column)}


def run_of_trace(trace: Trace, name: str, key: str) -> Run:
    return Run(name=name, source="trace", inputs=(key,), trace=trace, **_facts_of(trace))


@per_trace
def _facts_of(trace: Trace) -> dict[str, Any]:
    header, summary, cost = trace.header, main_figures(trace), decode_cost(trace)
    asked, resolved = header.asked, header.resolved
    row: dict[str, Any] = summary | {
        "target": miniatures.target_of(header.model or "unknown"),
        "dataset": _text(asked.get("prompt_set")),
        "concurrency": _whole(asked.get("concurrency")),
        "request_rate": header.traffic and header.traffic.request_rate,
        "context_tokens": header.traffic and header.traffic.context_tokens,
        "repeat": _whole(asked.get("repeat")),
        "variant": _text(asked.get("variant")),
        "per_position_acceptance": summary["per_position"] or None,
        "step_ms": summary["decode_step_ms"],
        "demonstration": header.demonstration,
        "command": _text(asked.get("command")),
        "runner": _text(resolved.get("runner")),
        **_of_the_engine(resolved),
    }
    wanted = row["variant"]
    if "baseline_variant" in asked and header.method != "baseline":
        wanted = _text(asked["baseline_variant"])
    if layout := miniatures.layout_of(header.model or ""):
        # The layouts differ in speed, so each is held to a baseline of its own.
        row["variant"], wanted = (
            ", ".join(filter(None, [v, layout])) for v in (row["variant"], wanted)
        )
    setup = setup_diff.setup_of(header)
    if asked.get("started_at_n"):
        # A start that serves several N may raise this limit, to a size that no batch reaches.
        setup["max_num_seqs"] = setup.get("--max-num-seqs", setup.get("max_num_seqs", ""))
    setup["prompts"], prompts_id = _prompts_of(trace)
    # The first request is there from the start of a recording, however long that goes on.
    first = trace.tables["requests"].select(["request_id", "sent_s"])[:1].to_pylist()
    return _known_columns(row) | {
        "id": _digest(header.created, header.model, header.method, first),
        "finished": header.finished,
        "lossy": methods.lossy(resolved, row["command"]),
        "baseline_variant": wanted or "",
        "prompts_id": prompts_id,
        "setup": {name: value for name, value in setup.items() if name not in _INCIDENTAL},
        "resolved": resolved,
        "workload": _workload_of(trace, row),
        "tokens_per_decode_step": cost.tokens_per_step if cost else None,
        "counts": counts_of(trace),
        "lacks": (*summary["problems"], *summary["notes"]),
    }


def _prompts_of(trace: Trace) -> tuple[str, str | None]:
    """Returns a description of the distinct opening prompts, and a digest of what was sent."""
    opening = ~(trace.column("requests", "turn") > 0) & ~trace.column("requests", "foreign")
    requests = trace.tables["requests"].select(["prompt", "sampling", "prompt_tokens"])
    if not opening.all():
        requests = requests.filter(opening)
    prompts = sorted(requests["prompt"].fill_null("").cast("binary").unique().to_pylist())
    texts = hashlib.sha256(b"\0".join(prompts))
    description = f"{count_of(len(prompts), 'prompt')} #{texts.hexdigest()[:6]}"
    if trace.header.redacted or not any(prompts):
        return description, None
    # The same words with a history, tools or a schema are another prompt set.
    settings = requests["sampling"].unique()
    constrained = pc.any(pc.match_substring_regex(settings, _CONSTRAINED)).as_py()
    longest = pc.max(requests["prompt_tokens"]).as_py()
    return description, _digest(texts.hexdigest(), bool(constrained), longest)


def _workload_of(trace: Trace, row: Mapping[str, Any]) -> Workload:
    sampling = trace.header.asked.get("sampling")
    if not isinstance(sampling, dict):
        sampling = {}
    prompt, cached, temperature = (
        trace.column("requests", name).astype(float)
        for name in ("prompt_tokens", "cached_tokens", "temperature")
    )
    known = np.isfinite(prompt) & np.isfinite(cached)
    temperatures = np.unique(temperature)
    one_temperature = len(temperatures) == 1 and np.isfinite(temperatures[0])
    errors = trace.tables["requests"]["error"]
    return Workload(
        dataset=row["dataset"],
        concurrency=row["concurrency"],
        request_rate=row["request_rate"],
        requests=row["requests"],
        failed=len(errors) - errors.null_count,
        input_tokens=int(np.nansum(prompt)) or None,
        output_tokens=row["output_tokens"],
        chat_template=not sampling["raw"] if "raw" in sampling else None,
        ignore_eos=bool(sampling.get("ignore_eos")),
        temperature=float(temperatures[0]) if one_temperature else None,
        prefix_hit_rate=ratio(cached[known].sum(), prompt[known].sum()),
    )


def run_of_import(run: Imported, name: str, inputs: tuple[str, ...], measured: Imported) -> Run:
    """`measured` is `run` as it was read, before any label: the id is made from that."""
    summary, load, speed = imported_figures.summarise(run), run.workload, run.speed
    resolved = resolved_by(run.speculative_config) | run.resolved
    if "synthetic_acceptance_length" in run.speculative_config:
        key = "synthetic_acceptance_length"
        resolved[key] = run.speculative_config[key]
    row = summary | {
        "target": run.model,
        "method": "baseline" if imported_figures.looks_like_baseline(run) else run.method,
        "request_rate": load.request_rate or None,
        "variant": run.variant,
        # A results table has no other place to keep it.
        "runner": None if run.served_by == VLLM else run.served_by,
        "output_tok_s": imported_figures.comparable_tok_s(run),
        "per_position_acceptance": summary["per_position"],
        **_of_the_engine(resolved),
    }
    settings = {
        "source": run.kind,
        "sampling.temperature": load.temperature,
        "prompt length": load.input_tokens and load.requests and load.input_tokens // load.requests,
        **{key: value for key, value in resolved.items() if key not in setup_diff.OUTCOMES},
    }
    hit_rates = [w.prefix_hit_rate for w in run.windows if w.prefix_hit_rate is not None]
    if load.prefix_hit_rate is None and hit_rates:
        load = replace(load, prefix_hit_rate=hit_rates[-1])
    spreads = {
        "ttft_ms": speed.ttft, "tpot_ms": speed.tpot, "itl_token_ms": speed.itl_token,
        "itl_round_ms": speed.itl_round, "e2e_ms": speed.e2e,
    }  # fmt: skip
    engines = {engine: imported_figures.counts_of(tally) for engine, tally in run.by_engine.items()}
    return Run(
        _digest(run.kind, *_measurement(measured)),
        name,
        run.kind,
        inputs,
        **_known_columns(row),
        served_by=run.served_by,
        lossy=imported_figures.lossy(run),
        baseline_variant=run.variant,
        setup=_setup_of(row) | {k: str(v) for k, v in settings.items() if v not in (None, "")},
        resolved=resolved,
        workload=load,
        counts=imported_figures.counts_of(run.tally),
        engines={engine: counts for engine, counts in engines.items() if counts},
        windows=run.windows,
        distributions={key: spread for key, spread in spreads.items() if spread != Spread()},
        lacks=(*summary["limits"], *summary["notes"]),
        imported=run,
    )


def _measurement(run: Imported) -> list[object]:
    figures = [
        run.tally.rounds, run.tally.drafted, run.tally.accepted, run.printed.mean_accepted_length,
        run.printed.acceptance_rate, run.speed.output_tok_s, run.speed.duration_s,
        run.speed.tpot.mean_ms, run.workload.output_tokens,
    ]  # fmt: skip
    return [run.line, run.speculative_config, *map(_amount, figures)]


def id_of_row(row: Mapping[str, Any], place: int) -> str:
    """`row` is as it was read, before any label, and `place` is its number in its table."""
    return _digest(place, {name: value for name, value in row.items() if value is not None})


def run_of_row(row: Mapping[str, Any], id_: str, name: str, key: str) -> Run:
    # Release 0.1 had no column for the rate, and exported it as part of the prompt set's name.
    paced = _PACED_DATASET.fullmatch(row["dataset"] or "")
    if paced and not row["request_rate"]:
        row = {**row, "dataset": paced[1], "request_rate": float(paced[2])}
    columns = _known_columns(row)
    if not row["request_rate"]:
        columns.pop("request_rate", None)
    mark = _LOSSY_MARK.search(row["variant"] or "")
    variant = columns["variant"] = _LOSSY_MARK.sub("", row["variant"] or "")
    shares = row["per_position_acceptance"] or ()
    n, rounds = row["num_speculative_tokens"] or 0, round(row["rounds"] or 0)
    if shares and len(shares) == n:
        columns.setdefault("mean_accepted_length", length_from_shares(shares))
    counts = None
    if rounds and (length := columns.get("mean_accepted_length")):
        kept_at = tuple(round(share * rounds) for share in shares)
        accepted, drafted = round((length - 1) * rounds), rounds * (n or 1)
        # The rate tells of short drafts. A small one may be rounded too coarsely for that.
        if (row["acceptance_rate"] or 0) >= 0.1:
            drafted = min(drafted, round(accepted / row["acceptance_rate"]))
        counts = Counts(rounds, drafted, accepted, kept_at)
    return Run(
        id_,
        name,
        "table",
        (key,),
        **columns,
        served_by="SGLang" if row["runner"] == "SGLang" else VLLM,
        lossy=methods.lossy({}, f"{row['variant']} {row['command']}"),
        baseline_variant=variant,
        setup=_setup_of(row),
        workload=Workload(dataset=row["dataset"], concurrency=row["concurrency"]),
        resolved={"rejection_sample_method": mark[2]} if mark else {},
        counts=counts,
        distributions=_spreads_of(row),
        lacks=TABLE_LACKS,
    )


def _spreads_of(row: Mapping[str, Any]) -> dict[str, Spread]:
    stated: dict[str, dict[float, float]] = defaultdict(dict)
    for key, (metric, percentile) in _PERCENTILE_COLUMNS.items():
        if percentile and row[key]:
            stated[MEAN_OF[metric]][percentile] = row[key]
    spreads = {}
    for name, values in stated.items():
        median_ms, p99_ms = values.pop(50, None), values.pop(99, None)
        spreads[name] = Spread(row[name], median_ms, p99_ms, tuple(values.items()))
    return spreads


def row_of(run: Run) -> dict[str, Any]:
    """The reverse of `run_of_row`. A lossy run is marked in its variant, to stay known as one."""
    row = {name: getattr(run, name) for name in _COLUMNS}
    row |= dict.fromkeys(_PERCENTILE_COLUMNS)
    if run.distributions or run.times:
        for key, statistic in _PERCENTILE_COLUMNS.items():
            found = run.latency(statistic)
            row[key] = found and found.ms
    if run.lossy and not methods.lossy({}, run.command):
        mark = f"rejection_sample_method={run.resolved.get('rejection_sample_method') or 'other'}"
        row["variant"] = ", ".join(filter(None, [run.variant, mark]))
    return row


def _of_the_engine(resolved: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "vllm_version": _text(resolved.get("vllm_version")),
        "weights_gib": _amount(resolved.get("weights_gib")),
        "kv_cache_tokens": _whole(resolved.get("kv_cache_tokens")),
    }


def _text(value: Any) -> str | None:
    if value is None:
        return None
    return str(value).strip() or None


def _amount(value: Any) -> float | None:
    """A file may hold anything where a number belongs."""
    known = isinstance(value, int | float) and abs(value) < 2**53 and math.isfinite(value)
    return float(value) if known else None


def _whole(value: Any) -> int | None:
    amount = _amount(value)
    return None if amount is None else round(amount)

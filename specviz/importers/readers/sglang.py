"""SGLang's server log, and the results of its `bench_serving` as console text or JSON Lines."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import Any

from specviz.importers import bench
from specviz.importers.imported import Imported, Printed, Speed, Spread, Window
from specviz.importers.pastes import json_values
from specviz.importers.pastes.json_values import Record, at
from specviz.importers.pastes.lines import Joined
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.readers.bench_console import printed_results
from specviz.importers.spec_config import scalar
from specviz.importers.tallies import MAX_N, amount, label, model_label, whole

_OWN_KEYS = ("accept_length", "total_output_tokens_retokenized", "mean_e2e_latency_ms")
MARKS = ("Decode batch", "server_args=", "(retokenized)", "Accept length", "E2E Lat", *_OWN_KEYS)
PREFERRED = True

_FIGURES = ("mean", "median", "p99")
_LABELS = {
    "Max request concurrency": "max_concurrency",
    "Traffic request rate": "request_rate",
    "Total generated tokens (retokenized)": "total_output_tokens_retokenized",
    "Accept length": "accept_length",
    **{f"{one.title()} E2E Latency (ms)": f"{one}_e2e_latency_ms" for one in _FIGURES},
}
# These are matched against text without white space, so that a line may be wrapped anywhere.
_START = re.compile(r"server_args=")
_ARGUMENT = re.compile(r"[({,]'?(model_path|speculative_\w{1,40})(?:=|':)('[^']{0,300}'|\w{1,20})")
_DECODE = re.compile(
    r"(?:DP(?P<rank>\d{1,4})[A-Z\d_]{0,40}\])?Decodebatch(?:\[\d+\])?[.,]"
    r"#running-req:(?P<running>\d{1,9}),(?P<fields>(?:(?!Decodebatch).){0,500}?)"
    r"genthroughput\(token/s\):(?P<tok_s>\d{1,12}\.\d\d)"
)
_LENGTH = re.compile(r"acceptlen:(\d{1,4}\.\d\d)")
# SGLang also runs a model's own MTP head under the name EAGLE, so that name stays as it is.
_METHODS = {"NEXTN": "native_mtp", "STANDALONE": "draft_model"}
_NO_COUNTS = (
    "SGLang gives no counts and no positions. Its accept rate is left out, since its versions "
    "differ on whether the target's own token counts."
)


def read(pasted: Pasted) -> list[Imported]:
    results = json_values.objects(pasted, _is_result) if pasted.holds(_OWN_KEYS) else []
    results += [found for found in printed_results(pasted, _LABELS)[0] if _is_result(found[1])]
    pasted.check_runs(len(results))
    return [*(_benchmark(result, pasted.name, line) for line, result in results), *_logs(pasted)]


def _is_result(record: Record) -> bool:
    timed = "output_throughput" in record or "mean_tpot_ms" in record
    return timed and any(key in record for key in _OWN_KEYS)


def _benchmark(result: Record, name: str, line: int) -> Imported:
    end_to_end = {f"{one}_e2el_ms": result.get(f"{one}_e2e_latency_ms") for one in _FIGURES}
    run = bench.run_of(result | end_to_end, name, line)
    server = at(result, "server_info", "decode", 0) or result.get("server_info")
    if str(result.get("backend")).startswith("vllm"):
        return run
    run = replace(run, served_by="SGLang", limits=(_NO_COUNTS,))
    if isinstance(server, dict):
        run = replace(run, **_setup(server))
    length = amount(result.get("accept_length"))
    if not length:
        return run
    return replace(
        run,
        printed=Printed(length),
        # The client divides the gap before a chunk among the chunk's tokens.
        speed=replace(run.speed, itl_token=run.speed.itl_round, itl_round=Spread()),
        notes=("The accepted length is the server's mean since it started, not this run's alone.",),
    )


def _setup(arguments: Record) -> dict[str, Any]:
    """Return the fields of a run that the server's arguments settle."""
    setup: dict[str, Any] = {"model": model_label(arguments.get("model_path"))}
    if "speculative_algorithm" not in arguments:
        return setup
    algorithm = label(arguments["speculative_algorithm"])
    if algorithm is None:
        return setup | {"method": "baseline", "num_speculative_tokens": 0}
    setup["method"] = _METHODS.get(algorithm, algorithm.lower())
    draft = model_label(arguments.get("speculative_draft_model_path"))
    if draft and draft != setup["model"]:
        setup["draft_model"] = draft
    # SGLang's count of draft tokens includes the token that the draft follows.
    tokens = whole(arguments.get("speculative_num_draft_tokens")) or 0
    if 1 < tokens <= MAX_N:
        setup["num_speculative_tokens"] = tokens - 1
    return setup


def _logs(pasted: Pasted) -> Iterator[Imported]:
    """Yield a run for each start of a server."""
    joined = Joined(pasted.lines, squeezed=True)
    starts = [found.start() for found in _START.finditer(joined.text)]
    pasted.check_runs(len(starts))
    for start, end in pairwise([0, *starts, len(joined.text)]):
        written = _ARGUMENT.findall(joined.text, start, min(end, start + 50_000))
        setup = {}
        if _START.match(joined.text, start, end):
            setup = _setup({key: scalar(value) for key, value in reversed(written)})
        batches = list(_DECODE.finditer(joined.text, start, end))
        if batches or setup.get("model"):
            run = Imported("log", pasted.name, joined.number_at(start), **setup, served_by="SGLang")
            yield _with_batches(run, batches, joined)


def _with_batches(run: Imported, batches: Sequence[re.Match[str]], joined: Joined) -> Imported:
    windows, speeds_by_rank = [], defaultdict(list)
    lengths, batch_sizes = [], []
    first_s = joined.line_at(batches[0].start()).at_s if batches else None
    for batch in batches:
        line, running = joined.line_at(batch.start()), int(batch["running"])
        window = Window(line.number, output_tok_s=float(batch["tok_s"]), running=running)
        if line.at_s is not None and first_s is not None:
            window = replace(window, at_s=line.at_s - first_s)
        if length := _LENGTH.search(batch["fields"]):
            window = replace(window, printed=Printed(float(length[1])))
            lengths.append(float(length[1]))
            batch_sizes.append(max(1, running))
        windows.append(window)
        speeds_by_rank[batch["rank"]].append(float(batch["tok_s"]))
    run = replace(
        run,
        windows=tuple(windows),
        speed=Speed(output_tok_s=sum(map(fmean, speeds_by_rank.values())) or None),
        limits=(_NO_COUNTS, "A log's throughput follows the traffic, so it proves no speedup."),
    )
    if not lengths:
        return run
    # Every line covers the same number of steps, so its rounds go with the size of its batch.
    note = "The accepted length is the mean of the lines', weighted by their running requests."
    return replace(run, printed=Printed(fmean(lengths, batch_sizes)), notes=(note,))

"""Compares specviz's figures with those of `vllm bench serve`, on one server."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from specviz.engine import checks, environment
from specviz.engine.checks import Check, Status, Workload
from specviz.engine.endpoint import Endpoint
from specviz.engine.installation import Installation
from specviz.errors import EngineError
from specviz.metrics.latency import measure_latency
from specviz.redaction import scrub

TOLERANCE = 0.03
# With fewer runs, or runs further apart, the spread would excuse almost any difference.
FEWEST_RUNS = 3
WIDEST_SPREAD = 0.15
ACCEPTED_LENGTH = "Mean accepted length"
COLUMNS = ("Figure", "specviz", "bench serve", "Ratio", "Its spread", "Agrees")
# Each timed figure's label, then its name in `Latency` and in bench serve's result.
TIMED = {
    "Throughput, tok/s": ("output_tok_s", "output_throughput"),
    "TTFT, ms": ("ttft_ms", "mean_ttft_ms"),
    "TPOT, ms": ("tpot_ms", "mean_tpot_ms"),
    "ITL per round, ms": ("itl_round_ms", "mean_itl_ms"),
    "End to end, ms": ("e2e_ms", "mean_e2el_ms"),
}

Figures = dict[str, float | None]


class Agreement(NamedTuple):
    """One figure, as each client measured it in each run."""

    label: str
    ours: list[float]
    theirs: list[float]

    @property
    def ratio(self) -> float:
        return fmean(self.ours) / fmean(self.theirs)

    @property
    def spread(self) -> float:
        """Bench serve's range from run to run, over its mean."""
        return (max(self.theirs) - min(self.theirs)) / fmean(self.theirs)

    @property
    def status(self) -> Status:
        difference = abs(self.ratio - 1)
        if self.label in TIMED and len(self.theirs) < FEWEST_RUNS:
            return "undecided"
        if difference <= TOLERANCE:
            return "passed"
        if difference > self.spread:
            return "failed"
        return "passed" if self.spread <= WIDEST_SPREAD else "undecided"

    @property
    def cells(self) -> list[str]:
        means = [f"{fmean(self.ours):,.2f}", f"{fmean(self.theirs):,.2f}"]
        verdict = {"passed": "yes", "failed": "NO"}.get(self.status, self.status)
        return [self.label, *means, f"{self.ratio:.3f}", f"{self.spread:.1%}", verdict]


def with_specviz(endpoint: Endpoint, workload: Workload) -> Figures:
    rows = checks.record(endpoint, workload, "tokens")
    latency = measure_latency(rows.requests)
    figures: Figures = {label: getattr(latency, name) for label, (name, _) in TIMED.items()}
    return figures | {ACCEPTED_LENGTH: checks.counts_of(rows).mean_accepted_length}


def _bench_flags(endpoint: Endpoint, workload: Workload, scratch: Path) -> list[str]:
    route = ["--backend", "openai-chat", "--endpoint", "/v1/chat/completions"]
    if workload.sampling.raw:
        route = ["--backend", "openai"]
    return [
        *route,
        *("--base-url", endpoint.url, "--temperature", "0", "--ignore-eos"),
        *("--dataset-name", "sharegpt", "--dataset-path", str(scratch / "prompts.json")),
        *("--num-prompts", str(len(workload.prompts)), "--disable-shuffle", "--no-oversample"),
        *("--sharegpt-output-len", str(workload.sampling.max_tokens)),
        *("--max-concurrency", str(workload.users)),
        *("--request-rate", str(workload.request_rate or "inf")),
        *("--extra-body", json.dumps(checks.plain_request_fields())),
        *("--percentile-metrics", "ttft,tpot,itl,e2el", "--ready-check-timeout-sec", "0"),
        *("--save-result", "--result-filename", str(scratch / "result.json"), "--disable-tqdm"),
    ]


def bench_serve_result(
    endpoint: Endpoint, workload: Workload, installation: Installation, flags: Sequence[str] = ()
) -> dict[str, Any]:
    # In ShareGPT's layout, since bench serve reads its `custom` one with pandas, an optional extra.
    dataset = [{"conversations": [{"value": p.turns[0]}, {"value": ""}]} for p in workload.prompts]
    key = {"OPENAI_API_KEY": endpoint.api_key or ""}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "prompts.json").write_text(json.dumps(dataset))
        command = [installation.python, "-m", "vllm.entrypoints.cli.main", "bench", "serve"]
        ended = subprocess.run(
            [*command, *_bench_flags(endpoint, workload, scratch), *flags],
            env=environment.process_environment(installation, key),
            capture_output=True,
            text=True,
            check=False,
        )
        if ended.returncode:
            said = scrub(ended.stdout + ended.stderr, [endpoint.api_key])
            raise EngineError(f"vllm bench serve failed: {said[-1000:]}")
        result: dict[str, Any] = json.loads((scratch / "result.json").read_text())
    expected = len(workload.prompts) * workload.sampling.max_tokens
    if result["total_output_tokens"] != expected:
        raise EngineError(
            f"vllm bench serve got {result['total_output_tokens']} of {expected} tokens. It skips "
            "a prompt of under 4 or over 1,024 tokens, and a request of over 2,048 in all."
        )
    return result


def with_bench_serve(endpoint: Endpoint, workload: Workload, installation: Installation) -> Figures:
    result = bench_serve_result(endpoint, workload, installation)
    figures: Figures = {label: result[name] for label, (_, name) in TIMED.items()}
    return figures | {ACCEPTED_LENGTH: result.get("spec_decode_acceptance_length")}


def compare_clients(
    endpoint: Endpoint,
    workload: Workload,
    installation: Installation,
    runs: int,
    tell: Callable[[str], None],
) -> list[Agreement]:
    """Let the two clients take turns on a warm server. `workload` must be greedy and ignore EOS."""
    ours, theirs = [], []
    for run in range(runs):
        tell(f"Comparing with vllm bench serve, run {run + 1} of {runs}")
        # Each client goes first in turn, so that drift favours neither.
        if run % 2:
            theirs.append(with_bench_serve(endpoint, workload, installation))
        ours.append(with_specviz(endpoint, workload))
        if not run % 2:
            theirs.append(with_bench_serve(endpoint, workload, installation))
    found = []
    for label in (*TIMED, ACCEPTED_LENGTH):
        values = [value for figures in ours if (value := figures[label])]
        expected = [value for figures in theirs if (value := figures[label])]
        if values and expected:
            found.append(Agreement(label, values, expected))
    return found


def agreement_check(name: str, figures: list[Agreement]) -> Check:
    failed = [figure.label for figure in figures if figure.status == "failed"]
    undecided = [figure.label for figure in figures if figure.status == "undecided"]
    if failed:
        return Check(name, "failed", f"These differ: {'; '.join(failed)}.")
    if undecided:
        reason = "The runs were too few or too uneven to judge"
        return Check(name, "undecided", f"{reason}: {'; '.join(undecided)}.")
    return Check(name, "passed", f"{len(figures)} figures, within {TOLERANCE:.0%} or its spread")

"""Do percentiles and goodput agree with `vllm bench serve`'s, at a set request rate?

python -m benchmarks.paced_agreement --model HuggingFaceTB/SmolLM2-135M-Instruct \\
    --method ngram --request-rate 1
"""

from __future__ import annotations

import argparse
import itertools

from benchmarks.report import exit_with, print_table
from gpu_check import agreement
from specviz.cli import options as shared
from specviz.cli.output import say
from specviz.cli.progress import status_line
from specviz.engine import checks, installation
from specviz.engine.endpoint import Endpoint
from specviz.importers.prompts.sets import BUILTIN, read_prompt_set
from specviz.metrics import provenance
from specviz.metrics.client_times import times_of
from specviz.metrics.percentiles import METRICS, RequestTimes, Statistic
from specviz.prompts import Prompt, Sampling
from specviz.trace.model import Trace

STATISTICS = [Statistic(metric, share) for metric in METRICS for share in (50, 90)]
GOODPUT = "request_goodput"


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    shared.add_engine_flags(parser)
    for name, default in {"requests": 40, "max-tokens": 16, "runs": 4}.items():
        parser.add_argument(f"--{name}", type=shared.positive, default=default)
    parser.add_argument("--request-rate", type=shared.above_zero, default=1.0)
    parser.add_argument("vllm_flags", nargs="*", help="after --")
    return parser.parse_args()


def _times(endpoint: Endpoint, workload: checks.Workload) -> tuple[Trace, RequestTimes]:
    trace = Trace.from_rows(checks.record(endpoint, workload, "tokens"))
    times = times_of(trace)
    assert times is not None
    return trace, times


def _ms(times: RequestTimes, statistic: Statistic) -> float:
    reading = times.latency(statistic)
    assert reading is not None
    return reading.ms


def main() -> int:
    options, found = _options(), installation.require()
    texts = itertools.cycle(prompt.turns[0] for prompt in read_prompt_set(BUILTIN).prompts)
    prompts = [Prompt(turns=(f"{number}. {next(texts)}",)) for number in range(options.requests)]
    sampling = Sampling(max_tokens=options.max_tokens, ignore_eos=True, raw=True)
    workload = checks.Workload(prompts, sampling, len(prompts), options.request_rate)
    spec, ours, theirs = None if options.url else shared.spec_from(options), [], []
    with status_line() as tell, shared.engine_from(options, spec, tell) as (endpoint, _):
        trace, warm = _times(endpoint, workload)
        # Goodput says most where some requests miss the limit.
        limit_ms = _ms(warm, Statistic("e2el", 75))
        flags = ["--goodput", f"e2el:{limit_ms}", "--metric-percentiles", "50,90"]
        for run in range(options.runs):
            tell(f"Run {run + 1} of {options.runs}")
            theirs.append(agreement.bench_serve_result(endpoint, workload, found, flags))
            times = _times(endpoint, workload)[1]
            figures = {one.key: _ms(times, one) for one in STATISTICS}
            ours.append(figures | {GOODPUT: times.goodput({"e2el": limit_ms}) or 0})
    rows = [
        agreement.Agreement(key, [run[key] for run in ours], [run[key] for run in theirs])
        for key in ours[0]
    ]
    say(f"{provenance.caption(trace.header)}; {options.request_rate:g} requests/s\n")
    print_table(agreement.COLUMNS, [row.cells for row in rows])
    return int(any(row.status == "failed" for row in rows))


if __name__ == "__main__":
    exit_with(main)

"""Do specviz's throughput and latencies agree with `vllm bench serve`'s?

Both clients take turns on one server, with the same prompts and a cold prefix cache each time.

    python -m benchmarks.bench_serve_agreement --model HuggingFaceTB/SmolLM2-360M-Instruct \\
        --method draft_model --runs 5 --concurrency 2
"""

from __future__ import annotations

import argparse

from benchmarks.report import exit_with, print_table
from gpu_check import agreement
from specviz.cli import options as shared
from specviz.cli.output import say
from specviz.cli.progress import status_line
from specviz.engine import checks, installation
from specviz.importers.prompts.sets import BUILTIN, read_prompt_set
from specviz.metrics import provenance
from specviz.prompts import Prompt, Sampling


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    shared.add_engine_flags(parser)
    parser.add_argument("--prompts", default=BUILTIN)
    for name, default in {"limit": 8, "max-tokens": 64, "concurrency": 1, "runs": 5}.items():
        parser.add_argument(f"--{name}", type=shared.positive, default=default)
    parser.add_argument("--chat", action="store_true", help="use chat, not raw completions")
    parser.add_argument("vllm_flags", nargs="*", help="after --")
    options = parser.parse_args()
    if options.max_tokens < 2:
        parser.error("TPOT and ITL need --max-tokens 2 or more")
    return options


def main() -> int:
    options = _options()
    texts = [p.turns[0] for p in read_prompt_set(options.prompts).prompts[: options.limit]]
    sampling = Sampling(max_tokens=options.max_tokens, ignore_eos=True, raw=not options.chat)
    spec = None if options.url else shared.spec_from(options)
    prompts = [Prompt(turns=(text,)) for text in texts]
    workload = checks.Workload(prompts, sampling, options.concurrency)
    with status_line() as tell, shared.engine_from(options, spec, tell) as (endpoint, _):
        # This first pass also warms the server.
        header = checks.record(endpoint, workload, "tokens").header
        found = installation.require()
        figures = agreement.compare_clients(endpoint, workload, found, options.runs, tell)
    say(f"{provenance.run_label(header)} on {provenance.hardware(header)}")
    say(
        f"Means of {options.runs} runs of {len(texts)} {'chat' if options.chat else 'raw'} prompts,"
        f" {options.max_tokens} tokens each, at concurrency {options.concurrency}\n"
    )
    print_table(agreement.COLUMNS, [figure.cells for figure in figures])
    return int(any(figure.status == "failed" for figure in figures))


if __name__ == "__main__":
    exit_with(main)

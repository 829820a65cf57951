"""Do specviz's throughput and latencies agree with `vllm bench serve`'s?

Both clients take turns on one server, with the same prompts and a cold prefix cache each time.

    python -m benchmarks.bench_serve_agreement --model HuggingFaceTB/SmolLM2-360M-Instruct \\
        --method draft_model --runs 5 --concurrency 2
"""

from __future__ import annotations

import argparse
import json
import secrets
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.report import exit_with, print_table
from specviz.analysis import provenance
from specviz.analysis.summary import latency_of
from specviz.cli import options as shared
from specviz.cli.output import say
from specviz.cli.progress import status_line
from specviz.engine import environment, installation, server_facts
from specviz.engine.endpoint import Endpoint
from specviz.engine.recording import Recording
from specviz.errors import EngineError
from specviz.importers.prompt_sets import BUILTIN, read_prompt_set
from specviz.prompts import Prompt, Sampling
from specviz.trace.header import Header
from specviz.trace.model import Trace

TOLERANCE = 0.03
# Our name for each figure, then its label and bench serve's name.
FIGURES = {
    "output_tok_s": ("Throughput, tok/s", "output_throughput"),
    "ttft_ms": ("TTFT, ms", "mean_ttft_ms"),
    "tpot_ms": ("TPOT, ms", "mean_tpot_ms"),
    "itl_round_ms": ("ITL per round, ms", "mean_itl_ms"),
    "e2e_ms": ("End to end, ms", "mean_e2el_ms"),
}

Figures = dict[str, float]


@dataclass(frozen=True)
class Load:
    endpoint: Endpoint
    texts: list[str]
    sampling: Sampling
    concurrency: int


def _cold() -> dict[str, str]:
    return {"cache_salt": secrets.token_hex(16)}


def with_specviz(load: Load) -> Figures:
    recording = Recording(load.endpoint)
    prompts = [Prompt(turns=(text,)) for text in load.texts]
    recording.send(prompts, load.sampling, "tokens", load.concurrency, _cold())
    if recording.refusals:
        raise EngineError(recording.refusals[0])
    latency = latency_of(Trace.from_rows(recording.rows()))
    return {name: getattr(latency, name) for name in FIGURES}


def _bench_flags(load: Load, scratch: Path) -> list[str]:
    route = ["--backend", "openai-chat", "--endpoint", "/v1/chat/completions"]
    return [
        *(["--backend", "openai"] if load.sampling.raw else route),
        *("--base-url", load.endpoint.url, "--temperature", "0", "--ignore-eos"),
        *("--dataset-name", "custom", "--dataset-path", str(scratch / "prompts.jsonl")),
        *("--num-prompts", str(len(load.texts)), "--disable-shuffle", "--skip-chat-template"),
        *("--custom-output-len", str(load.sampling.max_tokens)),
        *("--max-concurrency", str(load.concurrency), "--extra-body", json.dumps(_cold())),
        *("--percentile-metrics", "ttft,tpot,itl,e2el", "--ready-check-timeout-sec", "0"),
        *("--save-result", "--result-filename", str(scratch / "result.json"), "--disable-tqdm"),
    ]


def with_bench_serve(load: Load) -> Figures:
    found = installation.require()
    key = {"OPENAI_API_KEY": load.endpoint.api_key or ""}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        lines = (json.dumps({"prompt": text}) for text in load.texts)
        (scratch / "prompts.jsonl").write_text("\n".join(lines))
        command = [found.python, "-m", "vllm.entrypoints.cli.main", "bench", "serve"]
        ended = subprocess.run(
            command + _bench_flags(load, scratch),
            env=environment.process_environment(found, key),
            capture_output=True,
            text=True,
            check=False,
        )
        result = {} if ended.returncode else json.loads((scratch / "result.json").read_text())
    if result.get("total_output_tokens") != len(load.texts) * load.sampling.max_tokens:
        raise EngineError(f"vllm bench serve failed: {(ended.stdout + ended.stderr)[-2000:]}")
    return {ours: result[theirs] for ours, (_, theirs) in FIGURES.items()}


def agreement(ours: list[float], theirs: list[float]) -> tuple[float, float, bool]:
    """The ratio of the means, bench serve's range over its mean, and whether the two agree."""
    ratio, spread = fmean(ours) / fmean(theirs), (max(theirs) - min(theirs)) / fmean(theirs)
    return ratio, spread, abs(ratio - 1) <= max(TOLERANCE, spread)


def report(ours: list[Figures], theirs: list[Figures]) -> bool:
    rows, verdicts = [], []
    for name, (label, _) in FIGURES.items():
        a, b = [run[name] for run in ours], [run[name] for run in theirs]
        ratio, spread, agrees = agreement(a, b)
        how = f"within {TOLERANCE:.0%}" if abs(ratio - 1) <= TOLERANCE else "within its spread"
        means = f"{fmean(a):.2f}", f"{fmean(b):.2f}"
        rows.append((label, *means, f"{ratio:.3f}", f"{spread:.1%}", how if agrees else "NO"))
        verdicts.append(agrees)
    print_table(["Figure", "specviz", "bench serve", "Ratio", "Its spread", "Agrees"], rows)
    return all(verdicts)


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
    with status_line() as tell, shared.engine_from(options, spec, tell) as (endpoint, _):
        header = Header(**server_facts.describe_now(endpoint).header_fields)
        load = Load(endpoint, texts, sampling, options.concurrency)
        with_specviz(load)
        ours: list[Figures] = []
        theirs: list[Figures] = []
        turns = [(with_specviz, ours), (with_bench_serve, theirs)]
        for run in range(options.runs):
            tell(f"Run {run + 1} of {options.runs}")
            # Each client goes first in turn, so that drift favours neither.
            for measure, runs in turns[:: -1 if run % 2 else 1]:
                runs.append(measure(load))
    say(f"{provenance.run_label(header)} on {provenance.hardware(header)}")
    say(
        f"Means of {options.runs} runs of {len(texts)} {'chat' if options.chat else 'raw'} prompts,"
        f" {options.max_tokens} tokens each, at concurrency {options.concurrency}\n"
    )
    return 0 if report(ours, theirs) else 1


if __name__ == "__main__":
    exit_with(main)

"""Output in the forms that vLLM and guidellm print, from counts that a test chooses."""

import json
from pathlib import Path

from specviz.runs.files import parse_file
from specviz.runs.imported_figures import summarise
from specviz.runs.snapshots import within_one_file

REAL = Path(__file__).parent / "real"
FIGURES = (
    "model", "method", "draft_model", "num_speculative_tokens", "rounds", "drafted", "accepted",
    "mean_accepted_length", "acceptance_rate", "per_position", "output_tok_s", "ttft_ms", "tpot_ms",
)  # fmt: skip


def runs_of(text):
    found = parse_file(text if isinstance(text, bytes) else text.encode(), "pasted")
    return within_one_file(found) if isinstance(found, list) else found


def one(text):
    (run,) = runs_of(text)
    return run


def figures(text):
    return [{key: summarise(run)[key] for key in FIGURES} for run in runs_of(text)]


def logged(message, second=0, level="INFO", process="APIServer pid=7"):
    clock = f"09:{second // 60 % 60:02}:{second % 60:02}"
    return f"({process}) {level} 03-14 {clock} [loggers.py:12] {message}\n"


def load_line(tok_s, second=0, engine=0, running=2, **more):
    return logged(
        f"Engine {engine:03}: Avg prompt throughput: 10.0 tokens/s, Avg generation throughput: "
        f"{tok_s:.1f} tokens/s, Running: {running} reqs, Waiting: 1 reqs, GPU KV cache usage: "
        "12.5%, Prefix cache hit rate: 40.0%, External prefix cache hit rate: 3.0%",
        second,
        **more,
    )


def drafts_line(rounds, kept_at, second=0, drafted=None, **more):
    drafted, accepted = drafted or rounds * len(kept_at), sum(kept_at)
    return logged(
        f"SpecDecoding metrics: Mean acceptance length: {1 + accepted / rounds:.2f}, Accepted "
        f"throughput: {accepted / 10:.2f} tokens/s, Drafted throughput: {drafted / 10:.2f} "
        f"tokens/s, Accepted: {accepted} tokens, Drafted: {drafted} tokens, Verified: {drafted} "
        f"tokens, Per-position acceptance rate: {', '.join(f'{k / rounds:.3f}' for k in kept_at)}, "
        f"Avg Draft acceptance rate: {100 * accepted / drafted:.1f}%",
        second,
        **more,
    )


def v0_line(rounds, n, accepted, emitted):
    return (
        "INFO 09-02 11:00:00 metrics.py:9] Speculative metrics: Draft acceptance rate: "
        f"{accepted / rounds / n:.3f}, System efficiency: {emitted / rounds / (n + 1):.3f}, Number "
        f"of speculative tokens: {n}, Number of accepted tokens: {accepted}, Number of draft "
        f"tokens: {rounds * n}, Number of emitted tokens: {emitted}.\n"
    )


def start_lines(method="eagle3", n=3, arguments=""):
    asked = {"method": method, "model": "org/drafter", "num_speculative_tokens": n}
    running = f"SpeculativeConfig(method='{method}', model='org/drafter', num_spec_tokens={n})"
    return logged(
        f"non-default args: {{'model': 'org/target', {arguments}'speculative_config': "
        f"{asked if method else None}}}"
    ) + logged(
        "Initializing a V1 LLM engine (v0.31.2) with config: model='org/target', "
        f"speculative_config={running if method else None}, dtype=torch.bfloat16, "
        "max_seq_len=8192, tensor_parallel_size=2, device_config=cuda, seed=0",
        process="EngineCore pid=8",
    )


def snapshot(rounds, kept_at, engine=0, model="org/target", started=1.7e9):
    labels = f'engine="{engine}",model_name="{model}"'
    series = {
        "drafts": rounds,
        "draft_tokens": rounds * len(kept_at),
        "accepted_tokens": sum(kept_at),
    }
    lines = ["# TYPE vllm:spec_decode_num_drafts_total counter"]
    lines += [f"vllm:spec_decode_num_{k}_total{{{labels}}} {float(v)}" for k, v in series.items()]
    lines += [f"vllm:spec_decode_num_drafts_created{{{labels}}} {started}"] if started else []
    lines += [
        f'vllm:spec_decode_num_accepted_tokens_per_pos_total{{{labels},position="{i}"}} {float(k)}'
        for i, k in enumerate(kept_at)
    ]
    return "\n".join(lines) + "\n"


def console(tok_s, rounds=None, kept_at=(), failed=0, p99_ttft_ms=40.0):
    length = 1 + sum(kept_at) / rounds if rounds else 1
    rows = {
        "Successful requests": 20,
        "Failed requests": failed,
        "Maximum request concurrency": 4,
        "Benchmark duration (s)": f"{4000 / tok_s:.2f}",
        "Total generated tokens": 4000,
        "Output token throughput (tok/s)": f"{tok_s:.2f}",
        "Peak output token throughput (tok/s)": "77.00",
        "Mean TTFT (ms)": "31.00",
        "Median TTFT (ms)": "30.00",
        "P99 TTFT (ms)": f"{p99_ttft_ms:.2f}",
        "Mean TPOT (ms)": f"{4000 / tok_s:.2f}",
        "Mean ITL (ms)": f"{length * 4000 / tok_s:.2f}",
    }
    if rounds:
        rows |= {
            "Acceptance rate (%)": f"{100 * sum(kept_at) / rounds / len(kept_at):.2f}",
            "Acceptance length": f"{length:.2f}",
            "Drafts": rounds,
            "Draft tokens": rounds * len(kept_at),
            "Accepted tokens": sum(kept_at),
        } | {f"  Position {i}": f"{100 * k / rounds:.2f}" for i, k in enumerate(kept_at)}
    lines = [f"{label + ':':<40} {value:<10}" for label, value in rows.items()]
    heading = ["Maximum request concurrency: 4", f"{' Serving Benchmark Result ':=^50}"]
    return "\n".join([*heading, *lines, "=" * 50, ""])


def response(histogram, tok_s=100.0):
    rounds, n = sum(histogram), len(histogram) - 1
    accepted = sum(kept * count for kept, count in enumerate(histogram))
    counts = {"acceptance_histogram": histogram, "num_spec_steps": rounds, "num_spec_tokens": n}
    counts |= {"num_accepted_draft_tokens": accepted, "num_draft_tokens": rounds * n}
    return {
        "model": "org/target",
        "usage": {"completion_tokens": 1 + rounds + accepted},
        "metrics": {"tokens_per_second": tok_s, "speculative_decoding": counts},
    }


def guidellm_report(*streams):
    def benchmark(count):
        figures = {"output_tokens_per_second": 90.0 * count, "inter_token_latency_ms": 11.0}
        return {
            "type_": "generative_benchmark",
            "config": {"strategy": {"streams": count}, "backend": {"model": "org/target"}},
            "metrics": {key: {"successful": {"mean": mean}} for key, mean in figures.items()},
        }

    return json.dumps({"benchmarks": list(map(benchmark, streams))}, indent=2)


OFFLINE = """total_num_output_tokens: 260
num_drafts: 100
num_draft_tokens: 200
num_accepted_tokens: 150
mean acceptance length: 2.50
acceptance at token 0: 0.90
acceptance at token 1:0.60
"""
SPECULATORS = """[INFO] [maths] Starting

=== Speculative Decoding Acceptance Report ===

  Num drafts                         200
  Num draft tokens                   400
  Num accepted tokens                250
  Acceptance length               2.2500

  Position                  Acceptance Rate
  ------------------------- ------------
  Position 0                      0.7500
  Position 1                      0.5000
"""
COMMAND = """VLLM_ROCM_USE_AITER=1 vllm serve org/target -tp 8 \\
  --speculative-config '{"method": "dflash", "model": "org/drafter", "num_speculative_tokens": 7}'
"""
KINDS = {
    "log": start_lines()
    + load_line(120, 10)
    + drafts_line(400, [300, 200, 100], 10)
    + load_line(80, 20)
    + drafts_line(100, [40, 20, 10], 20),
    "v0": v0_line(100, 4, 250, 280),
    "metrics": snapshot(100, [60, 30]) + snapshot(1300, [900, 400]),
    "console": console(250, 1600, [1200, 800, 400]),
    "bench_json": json.dumps(
        {"model_id": "org/target", "output_throughput": 250.5, "mean_tpot_ms": 4.25}
        | {"spec_decode_num_drafts": 10, "spec_decode_draft_tokens": 20}
        | {
            "spec_decode_accepted_tokens": 9,
            "spec_decode_per_position_acceptance_rates": [0.6, 0.3],
        }
    ),
    "per_request": json.dumps(response([5, 3, 2])),
    "guidellm": guidellm_report(1, 4),
    "offline": OFFLINE,
    "speculators": SPECULATORS,
    "command": COMMAND,
}

"""Estimates as plain values and as a table, for the command, the page and Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.estimate.estimates import DraftEstimate, speedup_of
from specviz.figures.compare.tables import Table, without_empty_columns
from specviz.formatting import count_of, number, percent
from specviz.runs.run import Run
from specviz.runs.run_set import RunSet

Json = dict[str, Any]


def estimates_json(estimates: Sequence[DraftEstimate], run: Run, runs: RunSet) -> list[Json]:
    """`run` holds the text that was replayed. `runs` may hold timed steps, which give speedups."""
    rows = []
    for found in estimates:
        setting, counts = found.drafting, found.counts
        rows.append({
            "estimated": True,
            "label": setting.label,
            "method": setting.method,
            "num_speculative_tokens": setting.n,
            "prompt_lookup_min": setting.lookup and setting.lookup[0],
            "prompt_lookup_max": setting.lookup and setting.lookup[1],
            "draft_model": setting.draft_model,
            "runner": setting.runner,
            "tokens_per_step": found.tokens_per_step,
            "mean_accepted_length": counts.mean_accepted_length,
            "acceptance_rate": counts.acceptance_rate,
            "per_position": counts.per_position,
            "rounds": counts.rounds,
            "steps": found.steps,
            "requests": found.requests,
            "output_tokens": found.tokens,
            "speedup": speedup_of(found, run, comparison_of(runs)),
            "speculative_config": setting.speculative_config,
        })  # fmt: skip
    return rows


def best_of(rows: Sequence[Json]) -> Json:
    """Return the estimate with most tokens a step, and of those within 1% of it the smallest N."""
    most = max(row["tokens_per_step"] for row in rows)
    near = [row for row in rows if row["tokens_per_step"] >= 0.99 * most]
    return min(near, key=lambda row: (row["num_speculative_tokens"], -row["tokens_per_step"]))


def headline(rows: Sequence[Json]) -> str:
    best = best_of(rows)
    return (
        f"Estimate: {best['label']} would give {best['tokens_per_step']:.2f} tokens a step on this "
        f"text, over {count_of(best['requests'], 'request')} and "
        f"{count_of(best['output_tokens'], 'token')}."
    )


def notes(rows: Sequence[Json]) -> list[str]:
    found = ["Nothing here was measured: the drafts were replayed on the recorded answers."]
    for runner in {row["runner"] for row in rows if row["method"] == "ngram"}:
        found.append(f"N-gram lookup follows the rules of vLLM's {runner} runner.")
    if any(row["method"] == "suffix" for row in rows):
        found.append("Suffix decoding follows vLLM 0.36, and starts with no earlier answers.")
    if any(row["speedup"] for row in rows):
        found.append("A speedup is for decoding, from a timed step of that method and N.")
    else:
        found.append(
            "Tokens a step are not a speedup, since a step with drafts costs more. A speedup is "
            "given where a run of that method and N, and its baseline, are among the files."
        )
    return found


def estimate_table(rows: Sequence[Json]) -> Table:
    return without_empty_columns([
        {
            "Estimated for": row["label"],
            "Tokens per step": number(row["tokens_per_step"]),
            "Mean accepted length": number(row["mean_accepted_length"]),
            "Acceptance rate": percent(row["acceptance_rate"]),
            "Steps with a draft": percent(row["rounds"] / row["steps"]),
            "Estimated speedup": number(row["speedup"], unit="×"),
        }
        for row in rows
    ])  # fmt: skip

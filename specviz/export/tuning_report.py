"""The report on a comparison: what to serve, the figures, the set-up, and what was not measured."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import plotly.graph_objects as go

from specviz import catalogue
from specviz.analysis.compare.comparison import Comparison, is_published
from specviz.analysis.compare.verdict import Verdict
from specviz.analysis.plan import wording
from specviz.analysis.plan.serving import ServingPlan, plans_for
from specviz.engine.recommended import launch_of_plan, why_plan_has_no_command
from specviz.export.document import Block, Bullets, Command, Credit, Folded, Heading, Rows, Text
from specviz.export.registry import Plot
from specviz.export.subject import Subject
from specviz.figures.compare import load, speed, tables
from specviz.figures.compare import plan as plan_figures
from specviz.formatting import count_of
from specviz.redaction import scrub
from specviz.runs.cells import Cell

# GitHub refuses a comment of over 65,536 characters.
_MOST_SETTINGS, _MOST_NOTES, _MOST_VALUES = 8, 30, 4
_QUOTED = ("After", "Baseline wrote", "It wrote")
_ENGINE = {
    "runner": "Model runner", "dtype": "dtype", "quantization": "Quantisation",
    "target_attention_backend": "Attention backend", "graph_mode": "Graph mode",
    "torch_version": "PyTorch", "rocm_version": "ROCm", "cuda_version": "CUDA",
}  # fmt: skip


def tuning_report(subject: Subject, with_figures: bool) -> Iterator[Block]:
    """With figures it is for a file of its own, and so has no limit on its length."""
    comparison = subject.comparison
    plans = plans_for(comparison, subject.options.goals)
    if subject.options.setting is not None:
        plans = [plan for plan in plans if plan.scope == subject.setting.any_load]
    room = len(comparison.settings) if with_figures else _MOST_SETTINGS
    for place, plan in enumerate(plans):
        if room <= 0:
            rest = sum(len(later.verdicts) for later in plans[place:])
            yield Text(f"Left out: {count_of(rest, 'more setting')}. `--setting` chooses one.")
            break
        yield from _recommendation(plan)
        yield from _evidence(comparison, plan, room, with_figures)
        cells = [e.cell for verdict in plan.verdicts for e in comparison.at(verdict.setting)]
        yield Heading("Set-up")
        yield Rows(_setup(plan, cells), as_code=["Value"])
        if gaps := wording.not_measured(plan):
            yield Heading("Not measured")
            yield Bullets(gaps)
        room -= len(plan.verdicts)
    yield Bullets(subject.runs.notes[:_MOST_NOTES])
    if is_published([entry.cell for entry in comparison.entries]):
        yield Credit(catalogue.CREDIT.text, catalogue.CREDIT.url)


def _recommendation(plan: ServingPlan) -> Iterator[Block]:
    scope = plan.verdicts[0].setting if len(plan.verdicts) == 1 else plan.scope
    yield Heading(scope.label + ("" if scope.hardware else ", unknown hardware"), 2)
    yield Text(wording.sentence(plan), "lead")
    if launch := launch_of_plan(plan):
        yield Command(scrub(launch.packed))
        yield Text(launch.note, "fine")
    yield Text(why_plan_has_no_command(plan), "fine")
    yield Rows(plan_figures.load_table(plan))
    yield Bullets(wording.notes(plan))


def _evidence(
    comparison: Comparison, plan: ServingPlan, room: int, with_figures: bool
) -> Iterator[Block]:
    yield Heading("Figures")
    if by_n := plan_figures.n_table(plan):
        yield Rows(by_n)
        yield Text(plan_figures.N_TABLE_GUIDE, "fine")
    if with_figures:
        drawn: list[Callable[..., go.Figure]] = [speed.speedup_against_n]
        if len(plan.verdicts) > 1:
            drawn = [partial(plan_figures.plan_by_load, goals=plan.goals)]
            drawn.append(load.throughput_against_user_speed)
        for draw in drawn:
            yield Plot(draw(comparison, plan.verdicts[0].setting), [])
    for verdict in plan.verdicts[:room]:
        # Warnings and wrong output are never folded away.
        at = f"At {wording.load_name(verdict.setting)}: " if len(plan.verdicts) > 1 else ""
        yield Bullets([at + warning for warning in comparison.warnings(verdict.setting)])
        details = list(_of_load(comparison, plan, verdict))
        if at and not any(entry.wrong for entry in comparison.at(verdict.setting)):
            yield Folded(f"Every run at {wording.load_name(verdict.setting)}", details)
        else:
            yield from details


def _of_load(comparison: Comparison, plan: ServingPlan, verdict: Verdict) -> Iterator[Block]:
    entries = comparison.at(verdict.setting)
    if not wording.rests_on_one_verdict(plan):
        yield Text(" ".join(["For this load alone:", verdict.sentence, *verdict.notes]))
    yield Bullets(tables.correctness_lines(entries))
    yield Rows(tables.speed_table(entries))
    yield Rows(tables.divergence_table(entries), _QUOTED)
    percentiles = tables.percentile_table(entries, plan.goals)
    latencies = [Rows(tables.latency_table(entries)), Rows(percentiles)]
    yield Folded("Latency", [*latencies, Text(tables.star_note(percentiles), "fine")])


def _setup(plan: ServingPlan, cells: Sequence[Cell]) -> list[dict[str, str]]:
    """What is unknown is left out. Where runs differ, each value is given."""
    runs = [run for cell in cells for run in cell.runs]
    days = sorted({(run.trace.header.created or "")[:10] for run in runs if run.trace} - {""})
    sampling = [
        ", ".join(f"{k.partition('.')[2]} {v}" for k, v in run.setup.items() if _is_sampling(k, v))
        for run in runs
    ]
    facts: dict[str, Sequence[object]] = {
        "Measured on": [" to ".join(dict.fromkeys(days[:1] + days[-1:]))],
        "Target": [plan.scope.target],
        "Drafters": [run.draft_model for run in runs],
        "Hardware": [plan.scope.hardware],
        "vLLM": [run.vllm_version for run in runs],
        **{label: [run.resolved.get(key) for run in runs] for key, label in _ENGINE.items()},
        "Prompt set": [plan.scope.dataset],
        "Prompts": [run.setup.get("prompts") for run in runs],
        "Padded to, tokens": [plan.scope.context_tokens],
        "Sampling": sampling,
        "Arrivals": [run.setup.get("arrivals") for run in runs],
        "Requests a run": [run.requests and f"{run.requests:,.0f}" for run in runs],
        "Repeats": [len(cell.runs) for cell in cells],
        "Limits": [", ".join(map(str, plan.goals.limits))],
        "Price of a GPU-hour": [plan.goals.gpu_hour_price],
        "GPUs": [plan.goals.gpu_hour_price and plan.gpus],
    }
    rows = []
    for name, values in facts.items():
        known = list(dict.fromkeys(scrub(str(value))[:200] for value in values if value))
        if known:
            shown = [*known[:_MOST_VALUES], *(["…"] if known[_MOST_VALUES:] else [])]
            rows.append({"Setting": name, "Value": "; ".join(shown)})
    return rows


def _is_sampling(name: str, value: str) -> bool:
    """A system prompt and stop strings are the user's text, and stay out of a report."""
    own_text = name in ("sampling.system", "sampling.stop")
    return name.startswith("sampling.") and value != "false" and not own_text

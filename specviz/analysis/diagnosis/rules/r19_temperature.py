"""A greedy draft is kept only as often as the target happens to sample that token."""

from __future__ import annotations

import numpy as np

from specviz.analysis.acceptance.slices import DIMENSIONS
from specviz.analysis.diagnosis.certainty import Change, length_change, length_change_in
from specviz.analysis.diagnosis.evidence import Evidence, pool_of
from specviz.analysis.diagnosis.rule import (
    CLEAR,
    Lacks,
    Outcome,
    Rule,
    Symptom,
    speculative_flag,
    vllm_link,
)

FALL = 0.1
HOT = 0.5
_NEEDS = Lacks("the same prompts at temperature 0 and at the one that you serve")


def _served_temperature(run: Evidence) -> tuple[float | None, str]:
    if run.workload.temperature is not None:
        return run.workload.temperature, "The temperature is"
    defaults = run.setup.get("default_sampling")
    default = defaults.get("temperature") if isinstance(defaults, dict) else None
    usable = default if isinstance(default, int | float) and 0 <= default < 1e3 else None
    return usable, "Where a request is silent, generation_config.json sets the temperature to"


def _fall(run: Evidence, temperature: float | None) -> tuple[Change | None, float, float]:
    """Return the change in accepted length with temperature, and the two temperatures.

    They are the lowest at which the same prompts were run, and this run's highest.
    """
    varying = (
        ("sampling.temperature", "prompt set", "prompts") if run.pool else ("sampling.temperature",)
    )
    runs = run.alike(*varying)
    if run.pool and (pool := pool_of(runs)):
        each = pool.joined(DIMENSIONS["temperature"].values)
        cool = np.fmin.reduce(each, initial=np.inf)
        hot = np.fmax.reduce(run.pool.column("temperature", "requests"), initial=0)
        found = length_change_in(pool, each == cool, each == hot, True) if hot > cool else None
        return found, cool, hot
    known = [(o.workload.temperature, o) for o in runs if o.workload.temperature is not None]
    cool, coolest = min(known, key=lambda pair: pair[0], default=(np.inf, run))
    hot = temperature or 0
    return length_change(coolest, run) if hot > cool else None, cool, hot


def check(run: Evidence) -> Outcome:
    draft_method = run.text("draft_sample_method")
    if run.drafting == "lookup":
        return None
    if draft_method not in ("", "greedy"):
        return CLEAR
    temperature, lead = _served_temperature(run)
    change, cool, hot = _fall(run, temperature)
    drafts = "Drafts are greedy" + ("." if draft_method else ", unless set otherwise.")
    fell = change.ratio.under(1 - FALL) if change else None
    if change and fell:
        return Symptom(
            "warning",
            f"The accepted length is {change.before:.2f} at temperature {cool:g} and "
            f"{change.after:.2f} at {hot:g}, {change.text}. {drafts}",
        )
    if fell is None and temperature and temperature >= HOT:
        return Symptom(
            "info",
            f"{lead} {temperature:g}. {drafts}",
            title="Greedy drafts meet a sampling target",
        )
    return CLEAR if fell is False or temperature == 0 else _NEEDS


RULE = Rule(
    id="R19",
    subject="Greedy drafts at temperature",
    title="Acceptance falls with temperature",
    cause="The drafter always offers its likeliest token, while the target samples among several.",
    action="Measure the same prompts with sampled drafts, which need more memory. If you did not "
    "choose this temperature, stop the model's generation_config.json from setting it.",
    flag=speculative_flag("draft_sample_method", "probabilistic") + "; --generation-config vllm",
    link=vllm_link("pull", 41044),
    check=check,
    unless=("R7",),
)

"""Engines that serve one model to one stream of traffic should accept alike."""

from __future__ import annotations

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import CLEAR, NEEDS_MORE, Outcome, Rule, Symptom
from specviz.analysis.watch.health import health_of, outlier_text
from specviz.analysis.watch.peers import is_dead

_MOST_TOLD = 4


def check(run: Evidence) -> Outcome:
    series = run.series
    if series is None or len(series.engines) < 2:
        return None
    outliers = health_of(series).outliers
    if not outliers:
        return NEEDS_MORE if outliers is None else CLEAR
    outliers = sorted(outliers, key=lambda one: one.length)
    worst, evidence = outliers[0], "\n".join(map(outlier_text, outliers[:_MOST_TOLD]))
    return Symptom("error" if is_dead(worst.length, worst.peers_length) else "warning", evidence)


RULE = Rule(
    id="R25",
    subject="Engines against one another",
    title="An engine accepts less than its peers",
    cause="Its drafter's state or device is at fault, or a router sends it other traffic.",
    action="Send one prompt to it and to a peer. If they differ, restart it and search its log. "
    "If they agree, look at what the router sends it.",
    flag="",
    link="https://github.com/vllm-project/vllm-ascend/issues/12516",
    check=check,
)

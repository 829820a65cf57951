"""Sets the accepted length beside the published ones for the same target, method and N."""

from __future__ import annotations

from specviz import catalogue, published
from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import Outcome, Rule, Symptom


def check(run: Evidence) -> Outcome:
    length, target = run.accepted_length, run.run.target
    if not (length and run.n and run.method) or run.n_varies:
        return None
    lengths = published.accepted_lengths(target, run.method)
    at_n = lengths.get(run.n, {})
    # A row of the published table needs no comparing with itself.
    if not at_n or (run.whole and at_n.get(run.run.dataset or "") == length):
        return None
    low, high = min(at_n.values()), max(at_n.values())
    place = "below" if length < low else "above" if length > high else "within"
    return Symptom(
        "info",
        f"The accepted length is {length:.2f}. For this target and method at N={run.n}, AMD and "
        f"Embedded LLM published {low:.2f} to {high:.2f}, on {', '.join(at_n)}.",
        title=f"The accepted length is {place} the published range",
    )


RULE = Rule(
    id="R30",
    subject="Published range",
    title="The accepted length, beside the published range",
    cause="The text decides much of it. Those sets are maths and code, which draft well; chat, "
    "other languages and a higher temperature are often lower with nothing wrong.",
    action="To tell the text from the set-up, record one of those sets and diagnose that.",
    flag="",
    link=catalogue.CREDIT.url,
    check=check,
    unless=("R7",),
)

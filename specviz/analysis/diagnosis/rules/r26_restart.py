"""A restart empties the caches, and may have been someone's cure for a fault."""

from __future__ import annotations

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import CLEAR, Outcome, Rule, Symptom
from specviz.formatting import count_of

_MOST_TOLD = 5


def _in_a_log(run: Evidence) -> list[str]:
    """A log is read as one run for each start, so a restart is a start after another's windows."""
    own = run.run.imported
    if not (run.logged and own and own.model):
        return []
    for other in run.family.runs:
        earlier = other.run.imported
        same_log = other.run.inputs == run.run.inputs and other.n == run.n
        if same_log and earlier and earlier.windows and earlier.windows[-1].line < own.line:
            series = run.series
            serving = f", and served again from {series.when(series.span[0])}" if series else ""
            return [f"The server started again at line {own.line:,}{serving}."]
    return []


def check(run: Evidence) -> Outcome:
    series, told = run.series, _in_a_log(run)
    for event in series.events if series else ():
        if series and event.kind == "restart":
            told.append(
                f"{event.server or 'The server'} restarted by {series.when(event.until_s)}."
            )
    if not told:
        return CLEAR if series and series.clock == "utc" else None
    more = f" There were {count_of(len(told), 'restart')} in all." if told[_MOST_TOLD:] else ""
    return Symptom("info", " ".join(told[-_MOST_TOLD:]) + more)


RULE = Rule(
    id="R26",
    subject="Restarts",
    title="The server restarted",
    cause="Someone restarted it, or it crashed and its supervisor did.",
    action="If nobody meant it, read the last lines that it logged before.",
    flag="",
    link="https://github.com/vllm-project/vllm-ascend/issues/10118",
    check=check,
    reads_acceptance=False,
    baselines_too=True,
)

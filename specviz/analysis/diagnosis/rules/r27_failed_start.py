"""A server that logged an exception, and never served, did not start."""

from __future__ import annotations

import re

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import CLEAR, Outcome, Rule, Symptom, vllm_link
from specviz.failures_in_logs import CONSEQUENCE, fix_for

_NO_MTP_WEIGHTS = re.compile(
    r"MTP.{0,80}weights.{0,20}missing|missing.{0,80}MTP.{0,20}weights", re.I
)


def check(run: Evidence) -> Outcome:
    if not run.logged:
        return None
    errors = run.noticed("error")
    if run.run.windows or not errors:
        return CLEAR if run.run.windows else None
    cause = next((one for one in errors if not CONSEQUENCE.search(one.text)), errors[0])
    evidence = f"Line {cause.line:,}: {cause.text}"
    if _NO_MTP_WEIGHTS.search(cause.text):
        return Symptom(
            "error",
            evidence,
            title="The checkpoint has no MTP weights",
            cause="They are often left out when a model is quantised or fine-tuned.",
            action="Serve a checkpoint that includes them, name the original as the drafter, or "
            "choose another method.",
            flag='"method" and "model" in --speculative-config',
        )
    return Symptom("error", evidence, action=fix_for(cause.text) or None)


RULE = Rule(
    id="R27",
    subject="Failed start",
    title="The server did not start",
    cause="It raised this error, and the log shows no request being served.",
    action="Start it without --speculative-config. If that works, check the method and the "
    "drafter with `specviz doctor`.",
    flag="",
    link=vllm_link("issues", 35548),
    check=check,
    reads_acceptance=False,
    unless=("R22",),
    baselines_too=True,
)

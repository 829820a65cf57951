"""Adaptive verification leaves drafts unverified, and in vLLM's totals they look rejected."""

from __future__ import annotations

import re

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.rule import Lacks

NEEDS_VERIFIED = Lacks("a trace from the probe, since some drafts were never verified")
_IN_A_COMMAND = re.compile(r"enable[_-]adaptive[_-]verification\W{1,8}true", re.IGNORECASE)


def hides_unverified(run: Evidence) -> bool | None:
    """Whether the run's shares by position count unverified drafts as not kept.

    None when the source tells neither its set-up nor how many drafts were verified.
    """
    if run.pool:
        rounds = run.pool.rounds
        # With no probe, an older server's rounds claim that every draft was verified.
        if run.pool.header.level != "off" or (rounds["verified"] < rounds["drafted"]).any():
            return False
    if run.verified and run.counts:
        return run.verified < run.counts.drafted
    if run.setup.get("adaptive_verification") or _IN_A_COMMAND.search(run.text("command")):
        return True
    if "adaptive_verification" in run.setup or run.configured or run.text("command"):
        return False
    return None

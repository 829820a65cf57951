"""What a rule is, and what it can answer about a run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal

from specviz.analysis.diagnosis.evidence import Evidence
from specviz.analysis.diagnosis.finding import Severity


@dataclass(frozen=True)
class Symptom:
    """What a rule found in a run. Text that is given here replaces the rule's own.

    When a rule fires on several runs, the one with the largest `size` is listed first.
    """

    severity: Severity
    evidence: str
    title: str | None = None
    cause: str | None = None
    action: str | None = None
    flag: str | None = None
    link: str | None = None
    size: float = 0


@dataclass(frozen=True)
class Lacks:
    """The rule cannot be decided without this data."""

    need: str


CLEAR: Final = "clear"
# None: the rule does not apply to this run.
Outcome = Symptom | Lacks | Literal["clear"] | None

NEEDS_COUNTS = Lacks("acceptance counts, from a server log, /metrics, bench output or a trace")
NEEDS_MORE = Lacks("more rounds, over more prompts")
NEEDS_SETUP = Lacks("the server's start-up log, or a trace")
NEEDS_TRACE = Lacks("a trace (specviz record)")
NEEDS_BASELINE = Lacks("a run of the same prompts without speculation")
NEEDS_LONG = Lacks("a run with both short prompts and ones over 2,048 tokens")
NEEDS_REAL_SPEED = Lacks("a run that is no miniature or interpreted demonstration")


@dataclass(frozen=True)
class Rule:
    """`subject` names what is checked, and `title` what is wrong when the rule fires.

    Synthetic acceptance withholds a rule that `reads_acceptance`, and an odd workload softens it.
    `unless` names earlier rules whose alarm, on the run or its baseline, withholds this one.
    """

    id: str
    subject: str
    title: str
    cause: str
    action: str
    flag: str
    link: str
    check: Callable[[Evidence], Outcome]
    reads_acceptance: bool = True
    unless: tuple[str, ...] = ()
    baselines_too: bool = False


def vllm_link(kind: Literal["issues", "pull"], number: int) -> str:
    return f"https://github.com/vllm-project/vllm/{kind}/{number}"


def speculative_flag(key: str, value: object) -> str:
    shown = f'"{value}"' if isinstance(value, str) else str(value).lower()
    return f'"{key}": {shown} in --speculative-config'

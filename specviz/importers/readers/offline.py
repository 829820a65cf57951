"""What vLLM's offline speculative-decoding example prints."""

from __future__ import annotations

import re

from specviz.importers.imported import Imported, Printed, Tally, Workload
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.tallies import amount, from_report, numbered, shares, whole

MARKS = (
    "num_draft",
    "num_accepted_",
    "_output_tokens:",
    "without_sd",
    "acceptance at",
    "mean acceptance",
)

_FIELD = re.compile(
    r"(?<![\w\"'])(total_num_output_tokens|num_drafts|num_draft_tokens|num_accepted_tokens"
    r"|num_tokens_generated_without_sd|mean\sacceptance\slength|acceptance\sat\stoken\s\d{1,3})"
    r"\s{0,8}:\s{0,80}(\d{1,15}(?:\.\d{1,20})?)"
)
_COUNTS = ("num_drafts", "num_draft_tokens", "num_accepted_tokens")
_LIMITS = ("The example prints totals only: no speed and no tokens.",)


def read(pasted: Pasted) -> list[Imported]:
    reports = pasted.joined.records(_FIELD)
    pasted.check_runs(len(reports))
    telling = {"num_drafts", "mean acceptance length", "acceptance at token 0"}
    return [_run(pasted, line, fields) for line, fields in reports if telling & fields.keys()]


def _run(pasted: Pasted, line: int, fields: dict[str, str]) -> Imported:
    rounds, drafted, accepted = (whole(fields.get(label)) for label in _COUNTS)
    positions = shares(numbered(fields, "acceptance at token "))
    printed = Printed(amount(fields.get("mean acceptance length")), None, positions)
    tally, printed, n = from_report(Tally(rounds, drafted, accepted), printed, pasted.where(line))
    last_number = list(fields.values())[-1]
    return Imported(
        "offline",
        pasted.name,
        line,
        num_speculative_tokens=n,
        tally=tally,
        printed=printed,
        undrafted_steps=whole(fields.get("num_tokens_generated_without_sd")),
        workload=Workload(output_tokens=whole(fields.get("total_num_output_tokens"))),
        limits=_LIMITS,
        notes=() if "." in last_number else pasted.may_be_cut(last_number),
    )

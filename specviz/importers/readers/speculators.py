"""The evaluation of the speculators library: its acceptance.csv, or the report that it prints."""

from __future__ import annotations

import re
from collections.abc import Iterator

from specviz.errors import InputError
from specviz.importers.formats.numerals import parse_number
from specviz.importers.formats.tables import find_table
from specviz.importers.formats.text import folded, key_of, quoted
from specviz.importers.imported import Imported, Printed, Tally, Workload
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.results.columns import is_unknown
from specviz.importers.tallies import amount, from_report, label, numbered, shares, whole

MARKS = (
    "num_drafts", "NUM_DRAFTS", "Num_Drafts", "Num Drafts", "Num draft", "Num accepted",
    "Acceptance length", "Position ", "] Starting",
)  # fmt: skip

_FIELD = re.compile(
    r"(Num\s(?:drafts|draft\stokens|accepted\stokens)|Acceptance\slength|Position\s\d{1,3})"
    r"\s{1,80}(\d{1,15}+(?:\.\d{4})?)(?!\.)"
)
_SUBSET = re.compile(r"\[INFO\] \[([^\]\n]{1,200})\] Starting")
_COUNTS = ("numdrafts", "numdrafttokens", "numacceptedtokens")
_LIMITS = ("The evaluation's acceptance report has totals only: no model, speed or tokens.",)

Report = tuple[int, dict[str, str]]


def read(pasted: Pasted) -> list[Imported]:
    reports = list(_table_rows(pasted)) or list(_printed_reports(pasted))
    pasted.check_runs(len(reports))
    # perf_results.csv repeats a subset's counts for each request rate.
    runs = [_run(pasted, line, fields) for line, fields in reports]
    return list({(run.workload, run.tally): run for run in runs}.values())


def _header_score(cells: list[str]) -> int:
    return int(set(_COUNTS) <= set(map(key_of, cells)))


def _table_rows(pasted: Pasted) -> Iterator[Report]:
    table = find_table(pasted.start, pasted.name, _header_score, longest_header=20_000)
    if table is None:
        return
    if pasted.streamed:
        raise InputError(f"{pasted.name} is too long for a table of subsets. Give a part of it.")
    keys = [key_of(cell).replace("acceptanceatpos", "position") for cell in table.header]
    for line, cells in table.rows():
        row = zip(keys, map(str.strip, cells), strict=True)
        fields = {key: cell for key, cell in row if not is_unknown(cell)}
        is_sum = key_of(fields.get("subset")) in ("total", "sum")
        if not is_sum and not fields.keys().isdisjoint(_COUNTS):
            yield line, fields


def _printed_reports(pasted: Pasted) -> Iterator[Report]:
    reports = [found for found in pasted.joined.records(_FIELD) if "Num drafts" in found[1]]
    # Subsets are named on standard error, so only their order ties them to the reports.
    subsets = _SUBSET.findall(pasted.joined.text)
    if len(subsets) != len(reports):
        subsets = [""] * len(reports)
    for (line, fields), subset in zip(reports, subsets, strict=True):
        yield line, {key_of(name): value for name, value in fields.items()} | {"subset": subset}


def _run(pasted: Pasted, line: int, fields: dict[str, str]) -> Imported:
    def number(written: str | None) -> float | None:
        if written is None:
            return None
        try:
            return parse_number(folded(written), None, may_be_grouped=False)
        except ValueError as problem:
            raise InputError(f"{pasted.where(line)}: {quoted(written)} {problem}.") from None

    rounds, drafted, accepted = (whole(number(fields.get(key))) for key in _COUNTS)
    positions = shares([number(written) for written in numbered(fields, "position")])
    printed = Printed(amount(number(fields.get("acceptancelength"))), None, positions)
    tally, printed, n = from_report(Tally(rounds, drafted, accepted), printed, pasted.where(line))
    return Imported(
        "speculators",
        pasted.name,
        line,
        num_speculative_tokens=n,
        tally=tally,
        printed=printed,
        workload=Workload(dataset=label(fields.get("subset"))),
        limits=_LIMITS,
    )

"""Makes the evidence for each set of repeats, and gives it its baseline and its family."""

from __future__ import annotations

from collections import defaultdict

from specviz.analysis.compare.comparison import Comparison, JudgedCell, comparison_of
from specviz.analysis.diagnosis.evidence import Evidence, Family
from specviz.formatting import short_name
from specviz.metrics import provenance
from specviz.runs.run_set import RunSet


def gather(runs: RunSet) -> list[Evidence]:
    comparison = comparison_of(runs)
    found = [one for entry in comparison.entries for one in _of_cell(entry, comparison)]
    evidence_of = {run: evidence for evidence in found for run in evidence.runs}
    families: dict[tuple[str, str | None], Family] = defaultdict(Family)
    for evidence in found:
        evidence.family = families[evidence.run.target, evidence.method]
        evidence.family.runs.append(evidence)
        if baseline := runs.cell_of[evidence.run].baseline:
            evidence.baseline = evidence_of[baseline.first]
    return found


def _of_cell(entry: JudgedCell, comparison: Comparison) -> list[Evidence]:
    """Each import stands by itself, since a fault that one log shows is lost in an average."""
    cell = entry.cell
    found = [
        Evidence(run.name, [run], entry if run.output_tok_s else None, comparison)
        for run in cell.runs
        if run.imported
    ]
    recorded = [run for run in cell.runs if run.trace]
    if repeats := recorded or [run for run in cell.runs if not run.imported]:
        parts: list[str | None] = [short_name(cell.setting.target), cell.label, cell.setting.load]
        if len(comparison.runs) == 1 and cell.traces:
            parts = [provenance.run_label(cell.traces[0].header), cell.traces[0].header.name]
        found.append(Evidence(" · ".join(filter(None, parts)), repeats, entry, comparison))
    return found

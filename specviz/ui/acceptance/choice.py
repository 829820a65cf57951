"""Which target, workload and set-up the Acceptance page looks at."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import streamlit as st

from specviz.analysis.acceptance.pools import Pool, pools_of
from specviz.analysis.acceptance.positions import Curve, family, pool_curve, table_curves
from specviz.formatting import UNKNOWN, short_name
from specviz.runs.run_set import RunSet
from specviz.trace.model import Trace
from specviz.ui import address
from specviz.ui.sources.run_sets import Selection, note_target, noted_target

# The name of each control in the address.
NAMES = {
    "Target": "target",
    "Prompts": "prompts",
    "Prompt set": "dataset",
    "Concurrency": "concurrency",
    "Method and N": "setup",
}
_ALL, _IN_TABLE = "All, pooled", " (table)"


@dataclass(frozen=True)
class Choice:
    """`curves` share a target and a workload. A table has `workloads`; runs have a `pool`."""

    chosen: Curve
    curves: Sequence[Curve]
    workloads: Sequence[Curve] = ()
    pool: Pool | None = None
    keys: Sequence[str] = ()

    @property
    def run_keys(self) -> list[str]:
        return [self.keys[run] for run in self.pool.runs] if self.pool else []


def _pick(label: str, options: Iterable[str], default: str | None = None) -> str:
    listed = list(dict.fromkeys(options))
    return address.select(label, NAMES[label], listed, f"acceptance/{label}", default)


def _pick_if_several(label: str, options: Iterable[str], default: str | None = None) -> str:
    listed = list(dict.fromkeys(options))
    return _pick(label, listed, default) if len(listed) > 1 else listed[0]


def _target_names(curves: Sequence[Curve]) -> Callable[[Curve], str]:
    """The shortest names that tell the targets apart."""
    kinds = {(curve.target, curve.origin.hardware) for curve in curves}
    names = {target for target, _ in kinds}
    short = len(set(map(short_name, names))) == len(names)

    def name(curve: Curve) -> str:
        where = f" on {curve.origin.hardware or 'unknown hardware'}"
        shown = short_name(curve.target) if short else curve.target
        return shown + where * (len(kinds) > len(names))

    return name


def _setup(curve: Curve, among: Sequence[Curve]) -> str:
    several = len({other.drafter for other in among if other.method == curve.method}) > 1
    return f"{curve.label}, {curve.drafter}" if several else curve.label


def _pick_setup(curves: Sequence[Curve], default: Curve | None = None) -> int:
    """With no default, the one that fills the largest heatmap: the most N, at its longest."""

    def telling(curve: Curve) -> tuple[int, ...]:
        return (
            bool(curve.cumulative),
            len(family(curves, curve)),
            curve.drafter is not None,
            curve.n,
        )

    labels = [_setup(curve, curves) for curve in curves]
    usual = _setup(default or max(curves, key=telling), curves)
    return labels.index(_pick("Method and N", labels, usual))


@lru_cache(maxsize=4)
def _pooled(traces: tuple[Trace, ...], among: RunSet) -> list[tuple[Pool, Curve]]:
    return [(pool, pool_curve(pool)) for pool in pools_of(traces, among)]


def _holding(trace: Trace | None, pooled: Iterable[tuple[Pool, Curve]]) -> Curve | None:
    return next((curve for pool, curve in pooled if trace in pool.traces), None)


def _from_runs(source: Selection, on_target: Callable[[Curve], bool]) -> Choice:
    def pooled(traces: list[Trace]) -> list[tuple[Pool, Curve]]:
        found = _pooled(tuple(traces), source.runs)
        return [(pool, curve) for pool, curve in found if on_target(curve)]

    def value_of(trace: Trace, name: str) -> str:
        return str(getattr(source.runs.by_trace[trace], name) or UNKNOWN)

    traces = source.runs.traces
    for label, name in (("Prompt set", "dataset"), ("Concurrency", "concurrency")):
        values = {value_of(trace, name) for pool, _ in pooled(traces) for trace in pool.traces}
        ordered = sorted(values, key=lambda value: value.zfill(9))
        if len(values) > 1 and (wanted := _pick(label, [_ALL, *ordered])) != _ALL:
            traces = [trace for trace in traces if value_of(trace, name) == wanted]
    pools, curves = zip(*pooled(traces), strict=True)
    index = _pick_setup(curves, _holding(source.chosen, pooled(traces)))
    return Choice(curves[index], curves, pool=pools[index], keys=list(map(source.key_of, traces)))


def _from_table(curves: Sequence[Curve], prompts: str | None) -> Choice:
    workload = _pick_if_several("Prompts", (curve.subject for curve in curves), prompts)
    shown = [curve for curve in curves if curve.subject == workload]
    chosen = shown[_pick_setup(shown)]
    alike = [c for c in curves if (c.label, c.drafter) == (chosen.label, chosen.drafter)]
    return Choice(chosen, shown, alike)


def _listed(runs: RunSet) -> list[Curve]:
    return table_curves(runs.cells)


def pick(source: Selection) -> Choice | None:
    """Draws the controls. None when nothing in the source speculates."""
    pooled, listed = _pooled(tuple(source.runs.traces), source.runs), source.runs.derived(_listed)
    measured = sorted((curve for _, curve in pooled), key=lambda curve: curve.origin.demonstration)
    name = _target_names([*measured, *listed])
    targets = [*map(name, measured), *(name(curve) + _IN_TABLE for curve in listed)]
    if not targets:
        return None
    noted, prompts = noted_target(source)
    named = zip(targets, [*measured, *listed], strict=True)
    usual = next((shown for shown, curve in named if curve.target == noted), None)
    if followed := _holding(source.chosen, pooled):
        usual = name(followed)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        target = _pick_if_several("Target", targets, usual)
        if in_table := [curve for curve in listed if name(curve) + _IN_TABLE == target]:
            choice = _from_table(in_table, prompts)
        else:
            choice = _from_runs(source, lambda curve: name(curve) == target)
    note_target(source, choice.chosen.target, choice.chosen.subject or prompts)
    return choice

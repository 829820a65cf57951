"""Falls as a person hears of them: when, on which engines, and what changed at the same time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from specviz.analysis.watch.falls import LEAST_CHANGE, LEAST_ROUNDS, Fall, falls_in
from specviz.analysis.watch.peers import is_dead
from specviz.series.model import Series, server_of, total
from specviz.wire.tallies import NO_LABEL

# What changed is judged on at most this long before and after a fall.
_NEAR_S = 3600
_LOAD_FACTOR, _SHIFTED_SHARE = 1.5, 0.2
_MOST_NAMED = 4


def length_of(windows: pd.DataFrame) -> float:
    return float(1 + windows["accepted"].sum() / windows["rounds"].sum())


@dataclass(frozen=True, eq=False)
class Incident:
    """One fall. `engines` is empty where it shows only over all engines together."""

    series: Series
    fall: Fall
    engines: Sequence[str]

    @cached_property
    def lengths(self) -> tuple[float, float]:
        return length_of(self.fall.before), length_of(self.fall.during)

    @property
    def collapsed(self) -> bool:
        before, during = self.lengths
        return is_dead(during, before)

    @property
    def where(self) -> str:
        if len(self.series.engines) < 2:
            return ""
        if len(self.engines) in (0, len(self.series.engines)):
            return " on all engines"
        more = len(self.engines) - _MOST_NAMED
        names = ", ".join(self.engines[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        return f" on engine{'s' if self.engines[1:] else ''} {names}"

    @property
    def headline(self) -> str:
        (before, during), when = self.lengths, self.series.when
        if self.fall.slow:
            start = f"slid from {before:.2f} to {during:.2f}{self.where}, from about"
            return f"The accepted length {start} {when(self.fall.at_s)}."
        start = f"was {before:.2f}, and then {during:.2f}{self.where} from"
        return f"The accepted length {start} {when(self.fall.at_s)}."

    @cached_property
    def detail(self) -> str:
        """How it went on, and what changed with it."""
        return " ".join([*self._course(), *self._company()])

    @property
    def text(self) -> str:
        return f"{self.headline} {self.detail}".strip()

    @cached_property
    def _near(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The windows just before the fall, and the first of its lowest."""
        before, during = self.fall.before, self.fall.during
        return (
            before[before["at_s"] >= before["at_s"].iloc[-1] - _NEAR_S],
            during[during["at_s"] <= during["at_s"].iloc[0] + _NEAR_S],
        )

    @cached_property
    def _labels(self) -> list[pd.DataFrame]:
        """The rounds of each label, before and during."""
        found = []
        for windows in self._near:
            last = windows.iloc[-1]
            end_s = last["at_s"] + np.nan_to_num(last["duration_s"], nan=1) / 2
            slices = self.series.slices(windows["at_s"].iloc[0], end_s)
            own = slices[(slices["by"] == "label") & (slices["rounds"] > 0)]
            if "engine" in windows:
                own = own[own["engine"].isin(self.engines or windows["engine"].unique())]
            found.append(own.groupby("value")[["rounds", "accepted"]].sum())
        return found

    @cached_property
    def label(self) -> str | None:
        """The label that accounts for most of the tokens that are lost, if one does."""
        before, during = self._labels
        if not len(during) or len({*before.index, *during.index}) < 2:
            return None
        lost = (during["rounds"] * (self.lengths[0] - 1) - during["accepted"]).clip(lower=0)
        worst = str(lost.idxmax())
        others = during.drop(worst)
        spared = others["rounds"].sum() < LEAST_ROUNDS
        spared = spared or length_of(others) > (1 - LEAST_CHANGE) * self.lengths[0]
        return worst if spared and lost[worst] > lost.sum() / 2 and worst != NO_LABEL else None

    @property
    def mix_changed(self) -> bool:
        before, during = (rows["rounds"] / rows["rounds"].sum() for rows in self._labels)
        if not len(before) or not len(during):
            return False
        return bool(before.sub(during, fill_value=0).abs().sum() / 2 > _SHIFTED_SHARE)

    def _course(self) -> Iterator[str]:
        fall, series = self.fall, self.series
        if fall.by_first_draft:
            old, new = (total(rows)["first_share"] for rows in (fall.before, fall.during))
            yield (
                f"Drafts varied in length, but the first was kept in {old:.0%} of rounds, "
                f"and then in {new:.0%}."
            )
        servers = {"", *map(server_of, self.engines or series.engines)}
        slack_s = 3 * np.nan_to_num(fall.during["duration_s"].median(), nan=0.4)
        restarts = [e.until_s for e in series.events if e.kind == "restart" and e.server in servers]
        if any(abs(at_s - fall.at_s) <= slack_s for at_s in restarts):
            yield "It began with a restart."
        if fall.until_s is not None:
            cured = any(abs(at_s - fall.until_s) <= slack_s for at_s in restarts)
            how = ", with a restart" if cured else ""
            yield f"It recovered at {series.when(fall.until_s)}{how}."

    def _company(self) -> Iterator[str]:
        """Say what changed with it, and name what is known not to have."""
        before, during = map(total, self._near)
        steady = []
        tokens = self.series.context_in_tokens
        for column, name, spec in (
            ("running", "load", "{:,.1f} to {:,.1f} requests in flight"),
            (
                "context",
                "context length",
                "{:,.0f} to {:,.0f} tokens"
                if tokens
                else "{:.2%} to {:.2%} of the KV cache a request",
            ),
        ):
            old, new = before[column], during[column]
            if old > 0 and new > 0 and max(old / new, new / old) >= _LOAD_FACTOR:
                yield f"The {name} changed with it, from {spec.format(old, new)}."
            elif old > 0 and new > 0:
                steady.append(name)
        if self.label is not None:
            yield self._about_label(self.label)
        elif self.mix_changed:
            yield "The mix of labels changed with it."
        if all(map(len, self._labels)) and len(self._labels[0]) > 1 and not self.mix_changed:
            steady.append("mix of labels")
        if steady:
            yield f"The {' and the '.join(steady)} did not change."

    def _about_label(self, label: str) -> str:
        before, during = self._labels
        shares = [
            rows["rounds"].get(label, 0) / max(rows["rounds"].sum(), 1) for rows in self._labels
        ]
        length = length_of(during.loc[[label]])
        text = f"Most of the loss is in the label “{label}”, which accepts {length:.2f}"
        if before["rounds"].get(label, 0) >= LEAST_ROUNDS:
            text += f" where it accepted {length_of(before.loc[[label]]):.2f}"
        return text + ", and went from {:.0%} to {:.0%} of rounds.".format(*shares)


def incidents_in(series: Series, seen: int = 0) -> list[Incident]:
    """Return the falls in order of time. Those that overlap on several engines count as one."""
    several = len(series.engines) > 1
    own = [
        (fall, engine)
        for engine, windows in series.engines.items()
        for fall in falls_in(windows, series.by_request, seen)
    ]
    incidents: list[tuple[Fall, list[str]]] = []
    for fall, engine in sorted(own, key=lambda pair: pair[0].at_s):
        same = next((pair for pair in reversed(incidents) if _together(pair[0], fall)), None)
        if same is None or engine in same[1]:
            incidents.append((fall, [engine]))
        else:
            same[1].append(engine)
    # A fall that each engine has too few rounds to show can still show in all together.
    for fall in falls_in(series.overall, series.by_request, seen) if several else ():
        if not any(_overlap(fall, other) for other, _ in own):
            incidents.append((fall, []))
    incidents.sort(key=lambda pair: pair[0].at_s)
    return [Incident(series, fall, sorted(engines)) for fall, engines in incidents]


def _overlap(one: Fall, other: Fall) -> bool:
    ends = [float("inf") if fall.until_s is None else fall.until_s for fall in (one, other)]
    return max(one.at_s, other.at_s) < min(ends)


def _together(one: Fall, other: Fall) -> bool:
    """Whether two falls overlap, and either both last or both have ended."""
    return _overlap(one, other) and (one.until_s is None) == (other.until_s is None)

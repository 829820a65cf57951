"""One watched server: turns its running totals into windows, and notices gaps and restarts."""

from __future__ import annotations

import asyncio
import math
from dataclasses import dataclass, field
from typing import Any

from specviz import wire
from specviz.engine import server_facts
from specviz.engine.client import Client, UnreachableError
from specviz.engine.watch.baseline import StepCosts
from specviz.engine.watch.scrape import COUNTERS, Scrape, parse_scrape
from specviz.errors import InputError, SpecvizError
from specviz.series.folder import HEADLINE, WatchedServer
from specviz.series.model import SLICINGS, Event
from specviz.wire import tallies

Row = dict[str, Any]
# By engine, way of slicing and value.
Tallies = dict[tuple[str, str, str], dict[str, float]]

_COUNTED = [column for column, _ in COUNTERS.values()]
_TIMES = ("timed_steps", "timed_ms", "draft_ms", "verify_ms")
_RESTARTS_OF_A_BALANCER = 3
# A restarted server starts its labels afresh, so the watcher has a bound of its own.
_MOST_LABELS = 4 * tallies.MOST_LABELS


def name_of(url: str) -> str:
    return url.partition("://")[2]


@dataclass
class Observation:
    windows: list[Row] = field(default_factory=list)
    slices: list[Row] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


@dataclass(frozen=True)
class _Totals:
    at_s: float
    scrape: Scrape
    tallies: Tallies | None
    instance: str | None


class FollowedServer:
    """`facts` is its entry in the watch's state, and is kept up to date."""

    def __init__(self, client: Client, facts: WatchedServer, costs: StepCosts) -> None:
        self.client, self.facts, self.name = client, facts, name_of(client.endpoint.url)
        self._costs = costs
        self._last: _Totals | None = None
        self._described = False
        self._restarts_in_a_row = 0
        self._labels = {tallies.NO_LABEL, tallies.OTHER_LABELS}

    async def poll(self, at_s: float, limit_s: float) -> Observation:
        """Return what has happened since the last poll. `at_s` is the same for all servers."""
        facts, last, found = self.facts, self._last, Observation()
        try:
            async with asyncio.timeout(limit_s):
                now = await self._read(at_s)
        except (SpecvizError, TimeoutError) as error:
            facts.problem = str(error) or f"{self.name} did not answer in {limit_s:g} s."
            self._last, self._described = None, False
            return found
        restarted = self._restarted(last, now)
        if last is None and facts.seen_s:
            why = "It did not answer." if facts.problem else "Nothing was watching."
            found.events.append(Event("gap", self.name, facts.seen_s, at_s, why))
        if restarted:
            since_s = facts.seen_s or at_s
            found.events.append(Event("restart", self.name, since_s, at_s, "It restarted."))
            self._described = last is None
        elif last is not None:
            self._add_window(found, last, now)
        self._restarts_in_a_row = self._restarts_in_a_row + 1 if restarted else 0
        self._last, facts.seen_s, facts.instance, facts.problem = now, at_s, now.instance, None
        if self._restarts_in_a_row >= _RESTARTS_OF_A_BALANCER:
            facts.problem = (
                f"The counters of {self.name} start afresh at every look, as behind a load "
                "balancer. Give each server's own address."
            )
        return found

    def _restarted(self, last: _Totals | None, now: _Totals) -> bool:
        if self.facts.instance and now.instance and self.facts.instance != now.instance:
            return True
        return last is not None and any(
            values.get(column, 0) < last.scrape.engines.get(engine, {}).get(column, 0)
            for engine, values in now.scrape.engines.items()
            for column in ("output_tokens", "rounds", "accepted")
        )

    async def _read(self, at_s: float) -> _Totals:
        try:
            scrape = parse_scrape(await self.client.text("/metrics"))
        except (ValueError, InputError):
            raise InputError(
                f"{self.name} has no counters of vLLM at /metrics. Check the address, that a proxy "
                "passes that path, and that the server runs without --disable-log-stats."
            ) from None
        if not self._described:
            await self._describe(scrape)
        counted, instance = None, None
        if self.facts.probed:
            try:
                answer = await self.client.call(wire.TALLIES_ROUTE)
                counted, instance = self._tallies(answer), str(answer["instance"])
            except (InputError, LookupError, TypeError, ValueError, AttributeError):
                # The probe of an earlier release does not count.
                self.facts.probed = False
        started = None if scrape.started is None else f"{scrape.started:.0f}"
        return _Totals(at_s, scrape, counted, started or instance)

    async def _describe(self, scrape: Scrape) -> None:
        """/metrics needs no key, and is enough. The other routes only add to it."""
        facts, n = self.facts, scrape.num_speculative_tokens
        fields: Row = {"model": scrape.model, "num_speculative_tokens": n, "resolved": {}}
        fields |= {"method": None if n else "baseline", "draft_model": None}
        try:
            server = await server_facts.describe(self.client)
            fields |= {k: v for k, v in server.header_fields.items() if k in HEADLINE and v}
            probe = {} if server.probe_error else server.probe or {}
        except UnreachableError:
            raise
        except (SpecvizError, LookupError, TypeError, AttributeError):
            probe = {}
        for name, value in fields.items():
            setattr(facts, name, value)
        facts.probed, facts.shares_rounds = bool(probe), bool(probe.get("shares_rounds"))
        self._described = True

    def _tallies(self, answer: Any) -> Tallies:
        found: Tallies = {}
        for engine, slicings in answer["engines"].items():
            for by in SLICINGS:
                for value, numbers in slicings.get(by, {}).items():
                    given = dict(zip(answer["fields"], map(float, numbers), strict=True))
                    counts = found.setdefault((engine, by, self._bounded(by, value)), {})
                    for name in tallies.FIELDS:
                        if not math.isfinite(given[name]):
                            raise ValueError(name)
                        counts[name] = counts.get(name, 0) + given[name]
        return found

    def _bounded(self, by: str, value: str) -> str:
        if by != "label":
            return tallies.RANGES[by][tallies.RANGES[by].index(value)]
        if len(self._labels) < _MOST_LABELS:
            self._labels.add(value[: tallies.LONGEST_LABEL])
        return value if value in self._labels else tallies.OTHER_LABELS

    def _add_window(self, found: Observation, last: _Totals, now: _Totals) -> None:
        several = len(now.scrape.engines) > 1
        for engine, values in now.scrape.engines.items():
            if (before := last.scrape.engines.get(engine)) is None:
                continue
            place = {"at_s": last.at_s, "engine": f"{self.name}#{engine}" if several else self.name}
            row: Row = place | {"duration_s": round(now.at_s - last.at_s, 3)}
            for column in _COUNTED:
                if column in values:
                    row[column] = round(max(0, values[column] - before.get(column, 0)), 3)
            row |= {name: values[name] for name in ("running", "waiting") if name in values}
            if now.tallies is not None and last.tallies is not None:
                slices = _slices(last.tallies, now.tallies, engine if several else None)
                found.slices += [place | one for one in slices]
                row |= self._from_probe([one for one in slices if one["by"] == "batch"])
            elif values.get("running") and values.get("kv_cache_usage"):
                row["context"] = values["kv_cache_usage"] / values["running"]
            found.windows.append(row)

    def _from_probe(self, by_batch: list[Row]) -> Row:
        def total(name: str) -> float:
            return float(round(sum(one.get(name, 0) for one in by_batch), 3))

        row = {name: total(name) for name in _TIMES}
        if turns := total("turns"):
            row["context"] = round(total("context_tokens") / turns, 1)
        for one in by_batch:
            size = one.get("timed_turns", 0) / max(one.get("timed_steps", 0), 1)
            if size and (step_ms := self._costs.step_ms(self.facts.model, size)):
                # A baseline would need a step for every token of each request.
                would_take_ms = one.get("timed_tokens", 0) / size * step_ms
                row["baseline_ms"] = round(row.get("baseline_ms", 0) + would_take_ms, 3)
                row["costed_ms"] = round(row.get("costed_ms", 0) + one.get("timed_ms", 0), 3)
        return row


def _slices(before: Tallies, after: Tallies, only_engine: str | None) -> list[Row]:
    slices = []
    for key, counts in after.items():
        engine, by, value = key
        if only_engine in (None, engine) and counts != (earlier := before.get(key, {})):
            gained = {name: max(0, count - earlier.get(name, 0)) for name, count in counts.items()}
            slices.append({"by": by, "value": value} | {k: round(v, 3) for k, v in gained.items()})
    return slices

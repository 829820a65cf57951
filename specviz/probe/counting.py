"""Running totals of watched requests, by label, batch size and context. Runs on the drain thread.

A step is only put aside. The steps are added up twice a second, as whole columns.
"""

from __future__ import annotations

from bisect import bisect_right
from typing import Any

import numpy as np

from specviz.wire import tallies
from specviz.wire.frames import Record

_COLUMN = {name: place for place, name in enumerate(tallies.FIELDS)}
_TIMED = slice(_COLUMN["timed_steps"], None)
_OF_ROUNDS = ("context_len", "scheduled", "drafted", "sampled_token_ids_size")


class Tallies:
    def __init__(self) -> None:
        # Code 0 is for a request that is not counted.
        self._codes = {"": 0, tallies.NO_LABEL: 1, tallies.OTHER_LABELS: 2}
        sizes = {by: len(names) for by, names in tallies.RANGES.items()}
        sizes["label"] = len(self._codes) + tallies.MOST_LABELS
        self._totals = {by: np.zeros((size, len(_COLUMN))) for by, size in sizes.items()}
        self._steps: list[tuple[np.ndarray, np.ndarray]] = []
        self._previous: tuple[Record, np.ndarray] | None = None
        self._counting = False

    def bounded(self, label: str) -> str:
        """Return the label, or the one name that stands for all past the limit."""
        if label not in self._codes and len(self._codes) < len(self._totals["label"]):
            self._codes[label] = len(self._codes)
        return label if label in self._codes else tallies.OTHER_LABELS

    def admit(self, label: str | None) -> int:
        """Count a request, and return the code of its label."""
        if not label:
            return 0
        code, self._counting = self._codes[self.bounded(label)], True
        self._totals["label"][code, _COLUMN["requests"]] += 1
        return code

    def add(self, facts: Record, codes: np.ndarray, rounds: np.ndarray) -> None:
        """Take a step, with a label's code and a round for each request of its batch."""
        if not self._counting:
            return
        self._steps.append((codes, rounds))
        previous, self._previous = self._previous, (facts, rounds)
        if previous is None or facts["after_idle"]:
            return
        # A step lasts until the next one starts.
        before, its_rounds = previous
        if facts["index"] == before["index"] + 1 and not before["prefill_tokens"]:
            size, phases = before["batch_size"], before["us"]
            tokens = its_rounds["sampled_token_ids_size"].sum()
            times_us = (facts["start_us"] - before["start_us"], phases["draft"], phases["verify"])
            row = self._totals["batch"][bisect_right(tallies.BATCH_EDGES, size) - 1]
            row[_TIMED] += (1, size, tokens, *(us / 1e3 for us in times_us))

    def snapshot(self) -> dict[str, dict[str, list[float]]] | None:
        """Return the totals, in the order of FIELDS, or None if no step has come since the last."""
        if not self._steps:
            return None
        self._add_up()
        names: dict[str, Any] = {**tallies.RANGES, "label": list(self._codes)}
        return {
            by: {
                name: row.round(3).tolist()
                for name, row in zip(names[by], rows, strict=False)
                if row.any()
            }
            for by, rows in self._totals.items()
        }

    def _add_up(self) -> None:
        steps, self._steps = self._steps, []
        codes = np.concatenate([own for own, _ in steps])
        batch = np.repeat([len(own) for own, _ in steps], [len(own) for own, _ in steps])
        context, scheduled, drafted, sampled = (
            np.concatenate([rounds[name] for _, rounds in steps]) for name in _OF_ROUNDS
        )
        # A chunk of a prefill samples nothing.
        counted = (codes > 0) & (sampled > 0)
        drafts = counted & (scheduled > 0)
        values = {
            "turns": counted,
            "rounds": drafts,
            "drafted": drafted * drafts,
            "accepted": (sampled - 1) * drafts,
            "first_kept": drafts & (sampled > 1),
            "context_tokens": context * counted,
        }
        places = {
            "label": codes,
            "batch": np.searchsorted(tallies.BATCH_EDGES, batch, "right") - 1,
            "context": np.searchsorted(tallies.CONTEXT_EDGES, np.maximum(context, 0), "right") - 1,
        }
        for by, totals in self._totals.items():
            for name, amounts in values.items():
                totals[:, _COLUMN[name]] += np.bincount(places[by], amounts, len(totals))

"""Estimates for a grid of settings, and one of them as a trace that the player can show."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from specviz import methods
from specviz.analysis.compare.comparison import Comparison
from specviz.analysis.estimate import lookup, suffix
from specviz.analysis.estimate.replay import NO_TOKEN, Rounds, Text, replay, texts_of, windows
from specviz.errors import InputError
from specviz.metrics.counts import Counts, count_rounds
from specviz.runs.run import Run
from specviz.trace.header import Header
from specviz.trace.model import Trace, empty_table
from specviz.trace.schema import ROUNDS

METHODS = ("ngram", "suffix", "draft_model")
USUAL_NS = (2, 4, 6, 8)
VLLM_LOOKUP = (5, 5)
USUAL_LOOKUPS = (VLLM_LOOKUP, (3, 5), (2, 4), (1, 4))
MOST_N, LONGEST_LOOKUP, MOST_SETTINGS = 64, 64, 256


class Drafting(NamedTuple):
    """One setting to estimate. `lookup` holds the shortest and longest n-gram that may match."""

    method: str
    n: int
    runner: str = "V2"
    lookup: tuple[int, int] | None = None
    draft_model: str | None = None

    @property
    def label(self) -> str:
        detail = self.lookup and f"lookup {'-'.join(map(str, dict.fromkeys(self.lookup)))}"
        name = "Suffix decoding" if self.method == "suffix" else methods.describe(self.method).label
        return ", ".join(filter(None, [name, f"N={self.n}", detail]))

    @property
    def speculative_config(self) -> dict[str, Any]:
        config = {
            "method": self.method,
            "model": self.draft_model,
            "num_speculative_tokens": self.n,
        }
        if self.lookup:
            config |= {"prompt_lookup_min": self.lookup[0], "prompt_lookup_max": self.lookup[1]}
        return {key: value for key, value in config.items() if value}


@dataclass(frozen=True)
class DraftEstimate:
    drafting: Drafting
    counts: Counts
    requests: int
    tokens: int
    steps: int

    @property
    def tokens_per_step(self) -> float:
        return self.tokens / self.steps

    @property
    def tokens_per_decode_step(self) -> float | None:
        """Without the step that reads the prompt, whose cost speculation does not change."""
        decoding = self.steps - self.requests
        return (self.tokens - self.requests) / decoding if decoding else None


# By request, the token that a draft model would write at each position of the answer.
Guesses = Mapping[int, np.ndarray]


def grid(
    method: str,
    ns: Sequence[int],
    lookups: Sequence[tuple[int, int]],
    runner: str,
    draft_model: str | None = None,
) -> list[Drafting]:
    """Return every setting of one method. `lookups` apply to n-gram lookup only."""
    if method not in METHODS:
        raise InputError(
            f"{methods.describe(method).label} cannot be estimated, since it drafts from the "
            f"target's hidden states. Choose one of {', '.join(METHODS)}, or run a sweep."
        )
    if not 1 <= min(ns, default=0) <= max(ns, default=0) <= MOST_N:
        raise InputError(f"An estimate takes N from 1 to {MOST_N}.")
    if len(ns) * len(lookups) > MOST_SETTINGS:
        raise InputError(f"An estimate takes up to {MOST_SETTINGS} settings. Give fewer.")
    if method == "ngram":
        return [Drafting(method, n, runner, lengths) for lengths in lookups for n in ns]
    if method == "suffix":
        return [Drafting(method, n) for n in ns]
    return [Drafting(method, n, runner, draft_model=draft_model) for n in ns]


def parse_lookups(text: str) -> list[tuple[int, int]]:
    """Parse lookup lengths such as "5,2-4": exactly 5 tokens, and from 2 to 4."""
    found = []
    for piece in text.replace(" ", "").replace("–", "-").split(","):
        ends = [int(end) if end.isdecimal() and len(end) < 5 else 0 for end in piece.split("-")]
        if len(ends) > 2 or not 1 <= ends[0] <= ends[-1] <= LONGEST_LOOKUP:
            raise InputError(
                f"{text[:40]!r} is no list of lookup lengths. Write one as 5, or as 2-4 for the "
                f"shortest and the longest, up to {LONGEST_LOOKUP}."
            )
        found.append((ends[0], ends[-1]))
    return list(dict.fromkeys(found))


def runner_of(trace: Trace) -> str:
    """Return the runner whose rules apply: the trace's own, or else the only one since 0.35."""
    return "V1" if trace.header.resolved.get("runner") == "V1" else "V2"


def _replays(
    trace: Trace, settings: Sequence[Drafting], guesses: Guesses, only: int | None = None
) -> Iterator[tuple[Drafting, Text, Rounds]]:
    """Yield the rounds of each request under each setting, or those of request `only`."""
    texts = texts_of(trace)
    has_suffix = any(one.method == "suffix" for one in settings)
    corpus = suffix.Corpus() if has_suffix else None
    finished = _finished_before(trace, texts) if has_suffix else {}
    depths: dict[bool, int] = defaultdict(int)
    for one in settings:
        if one.method != "draft_model":
            earliest = one.runner == "V1"
            depths[earliest] = max(depths[earliest], one.lookup[1] if one.lookup else suffix.DEPTH)

    for text in texts:
        if corpus:
            for earlier in finished.get(text.request, ()):
                corpus.add(earlier)
        if only not in (None, text.request):
            continue
        found = {key: lookup.matches_up_to(text, depth, key) for key, depth in depths.items()}
        if corpus:
            remembered = suffix.CorpusMatches(corpus, text, found[False][suffix.DEPTH - 1].length)
        for one in settings:
            if one.method == "draft_model":
                yield one, text, _of_draft_model(text, guesses[text.request], one.n)
                continue
            shortest, longest = one.lookup or (1, suffix.DEPTH)
            matches = found[one.runner == "V1"][longest - 1]
            better: Callable[[int], list[int] | None] | None = None
            if one.method == "suffix":
                better = partial(remembered.draft, n=one.n)
            drafts = lookup.drafts_from(text, matches, shortest, one.n)
            yield one, text, replay(text, drafts, one.runner == "V2", better)


def _finished_before(trace: Trace, texts: Sequence[Text]) -> dict[int, list[Text]]:
    """Return, by request, the answers that ended between the previous request and its own start.

    Where times are unknown, each request is taken to end before the next begins.
    """
    sent_s, chunk_s = trace.column("requests", "sent_s"), trace.tables["requests"]["chunk_s"]
    ended = []
    for place, text in enumerate(texts):
        times = chunk_s[text.request].values
        ended.append((times[-1].as_py() if len(times) else -np.inf, place, text))
    in_flight: list[tuple[float, int, Text]] = []
    finished: dict[int, list[Text]] = defaultdict(list)
    for entry in ended:
        text = entry[2]
        while in_flight and not in_flight[0][0] > sent_s[text.request]:
            finished[text.request].append(heapq.heappop(in_flight)[2])
        heapq.heappush(in_flight, entry)
    return finished


def _of_draft_model(text: Text, guesses: np.ndarray, n: int) -> Rounds:
    """After a wrong guess the drafter would go on from its own token, so the rest is unknown."""
    rounds = replay(text, windows(guesses, np.arange(len(guesses)), n), fills=False)
    drafts = np.where(np.arange(n) <= rounds.accepted[:, None], rounds.drafts, NO_TOKEN)
    return rounds._replace(drafts=drafts, drafted=np.where(rounds.position > 0, n, 0))


def estimate(
    trace: Trace, settings: Sequence[Drafting], guesses: Guesses | None = None
) -> list[DraftEstimate]:
    """Return an estimate for each setting. One of a draft model needs its `guesses`."""
    parts: dict[Drafting, list[tuple[np.ndarray, np.ndarray]]] = {one: [] for one in settings}
    tokens = dict.fromkeys(parts, 0)
    for one, text, rounds in _replays(trace, list(parts), guesses or {}):
        parts[one].append((rounds.drafted.astype(np.int8), rounds.accepted.astype(np.int8)))
        tokens[one] += len(text.answer)
    estimates = []
    for one, pairs in parts.items():
        drafted, accepted = map(np.concatenate, zip(*pairs, strict=True))
        columns = dict.fromkeys(("scheduled", "drafted", "verified"), drafted)
        columns |= {"accepted": accepted, "overrun": np.zeros(len(drafted), bool)}
        counts = count_rounds(columns, one.n)
        estimates.append(DraftEstimate(one, counts, len(pairs), tokens[one], len(drafted)))
    return estimates


def speedup_of(found: DraftEstimate, run: Run, comparison: Comparison) -> float | None:
    """Return the decoding speedup, if this method's step was timed at this N beside a baseline.

    `run` is the one whose text was replayed. A step's cost holds only in that run's setting.
    """
    wanted, setting = found.drafting, run.setting
    for entry in comparison.at(setting, "dataset"):
        cell, split = entry.cell, entry.split
        same = (cell.method, cell.n, cell.first.draft_model) == (
            wanted.method,
            wanted.n,
            wanted.draft_model,
        )
        timed = split and not split.implied and not entry.unranked and not entry.drifted
        if same and split and timed and not cell.first.schedule and found.tokens_per_decode_step:
            return found.tokens_per_decode_step / split.cost
    return None


def as_trace(
    trace: Trace, request: int, drafting: Drafting, guesses: Guesses | None = None
) -> Trace:
    """Return one request with its estimated rounds, and no times. Its header marks it as such."""
    found = next(_replays(trace, [drafting], guesses or {}, only=request), None)
    if found is None:
        raise InputError("This request has no token ids to estimate from. Choose another.")
    _, text, rounds = found
    rows = []
    for position, draft, drafted, accepted, padded in zip(
        *(c.tolist() for c in rounds), strict=True
    ):
        emitted = text.answer[position : position + accepted + 1].tolist()
        # What the target would have made of drafts past the end of the answer is unknown.
        verified = drafted if len(emitted) > accepted else accepted
        rows.append({
            "request": 0, "position": position, "context_len": text.start + position,
            "scheduled": drafted, "drafted": drafted, "verified": verified, "accepted": accepted,
            "emitted": len(emitted), "overrun": False, "padded": padded, "cut_token_ids": [],
            "draft_token_ids": [token for token in draft if token != NO_TOKEN],
            "emitted_token_ids": emitted,
        })  # fmt: skip
    facts = trace.request(request) | {"request": 0, "level": "tokens"}
    facts |= {"sent_s": None, "chunk_s": [], "chunk_tokens": []}
    facts["request_id"] = f"{facts['request_id']}/{drafting.label}"
    tables = {
        "requests": pa.Table.from_pylist([facts], trace.tables["requests"].schema),
        "rounds": pa.Table.from_pylist(rows, ROUNDS),
        "steps": empty_table("steps"),
        "tokens": trace.tables["tokens"],
    }
    header = Header(
        model=trace.header.model,
        method=drafting.method,
        draft_model=drafting.draft_model,
        num_speculative_tokens=drafting.n,
        created=trace.header.created,
        finished=True,
        resolved={"estimate": drafting.label},
    )
    return Trace(header, tables)

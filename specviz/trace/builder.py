"""Folds a recording's events into the rows of a trace, live or from a journal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from specviz import wire
from specviz.formatting import count_of
from specviz.trace import rounds
from specviz.trace.header import Header
from specviz.trace.profiles import Profiles
from specviz.trace.rounds import Row

Event = dict[str, Any]
RequestKey = tuple[str, int]


class Rows(NamedTuple):
    """A trace in plain Python, which `doctor` can read where there is no pyarrow."""

    header: Header
    requests: list[Row]
    steps: list[Row]
    rounds: list[Row]
    tokens: list[Row]
    stacks: Sequence[Row] = ()
    samples: Sequence[Row] = ()
    operators: Sequence[Row] = ()


@dataclass
class _Request:
    row: Row
    observed: list[Row] = field(default_factory=list)
    texts: dict[str, list[str]] = field(default_factory=dict)
    answered: bool = False
    seen_by_worker: bool = False
    left_worker: bool = False

    @property
    def probed(self) -> bool:
        return bool(self.row["level"] != "off")


class Builder:
    def __init__(self) -> None:
        self.header = Header()
        self._requests: dict[RequestKey, _Request] = {}
        self._steps: list[Row] = []
        self._tokens: dict[int, Row] = {}
        self._used_tokens: set[int] = set()
        self._origin_us: int | None = None
        self._profiles = Profiles()

    def add(self, event: Event) -> None:
        """Events of an unknown kind are passed over."""
        if handler := getattr(self, f"_on_{event['kind']}", None):
            handler(event)

    def unnamed_tokens(self) -> list[int]:
        self._used_tokens.difference_update(self._tokens.keys() & self._used_tokens)
        return sorted(self._used_tokens)

    def awaited(self) -> tuple[int, int]:
        """Requests whose last round may still come: for certain, and if they ever got there."""
        waiting = [
            request.seen_by_worker or bool(request.row["output_token_ids"])
            for request in self._requests.values()
            if request.probed
            and not (request.left_worker or request.row["foreign"] or request.row.get("error"))
        ]
        return sum(waiting), len(waiting) - sum(waiting)

    def stop_awaiting(self) -> None:
        for request in self._requests.values():
            request.left_worker = True

    def _on_header(self, event: Event) -> None:
        self.header = Header.model_validate(self.header.model_dump() | event["fields"])

    def _on_trouble(self, event: Event) -> None:
        self.header.dropped += event.get("dropped", 0)
        self.header.problems = list(dict.fromkeys([*self.header.problems, *event["faults"]]))

    def _on_tokens(self, event: Event) -> None:
        for token, exact, special in event["tokens"]:
            row = {"token_id": token, "bytes": bytes.fromhex(exact), "special": special}
            self._tokens[token] = row

    def _on_samples(self, event: Event) -> None:
        self._profiles.add_samples(event)

    def _on_operators(self, event: Event) -> None:
        self._profiles.add_operators(event)

    def _on_slowed(self, event: Event) -> None:
        self._profiles.add_slowed(event)

    def _on_profiling_note(self, event: Event) -> None:
        self._profiles.add_note(event["text"])

    def _open(self, key: RequestKey, fields: Row) -> _Request:
        row = {"request": len(self._requests), "request_id": key[0], "choice": key[1], **fields}
        row |= {"output_token_ids": [], "chunk_s": [], "chunk_tokens": []}
        self._requests[key] = _Request(row)
        return self._requests[key]

    def _on_sent(self, event: Event) -> None:
        for choice in range(event["choices"]):
            self._open((event["id"], choice), event["fields"] | {"foreign": False})

    def _on_chunk(self, event: Event) -> None:
        request = self._requests[event["id"], event["choice"]]
        if prompt := event.get("prompt_token_ids"):
            self._set_prompt(request, prompt)
        for name in ("output_text", "reasoning_text"):
            if event.get(name):
                request.texts.setdefault(name, []).append(event[name])
        if tokens := event.get("token_ids"):
            request.row["output_token_ids"] += tokens
            request.row["chunk_s"].append(event["at_s"])
            request.row["chunk_tokens"].append(len(tokens))
            self._used_tokens.update(tokens)

    def _set_prompt(self, request: _Request, tokens: list[int]) -> None:
        request.row |= {"prompt_token_ids": tokens, "prompt_tokens": len(tokens)}
        self._used_tokens.update(tokens)

    def _on_answered(self, event: Event) -> None:
        request = self._requests[event["id"], event["choice"]]
        request.row |= event["fields"]
        request.answered = True

    def _in_worker(self, worker_id: str) -> _Request:
        tag = wire.parse_worker_id(worker_id)
        request = self._requests.get((tag.request_id, tag.choice)) if tag else None
        request = request or self._requests.get((worker_id, 0))
        request = request or self._open((worker_id, 0), {"foreign": True, "level": "tokens"})
        request.seen_by_worker = True
        return request

    def _on_admitted(self, event: Event) -> None:
        for facts in _named_rows(event):
            request = self._in_worker(facts["id"])
            if facts["prompt_token_ids"]:
                self._set_prompt(request, facts["prompt_token_ids"])
            request.row["prompt_tokens"] = facts["prompt_len"]
            request.row |= {name: facts[name] for name in ("cached_tokens", "temperature")}

    def _on_finished(self, event: Event) -> None:
        for (worker_id,) in event["rows"]:
            self._in_worker(worker_id).left_worker = True

    def _on_step(self, event: Event) -> None:
        if self._origin_us is None:
            self._origin_us = event["host_start_us"]
        step = {name: event[name] for name in _STEP_FIELDS} | {"step": len(self._steps)}
        step["output_ms"] = event["output_us"] / 1e3
        for prefix in ("", "host_"):
            step[f"{prefix}start_s"] = (event[f"{prefix}start_us"] - self._origin_us) / 1e6
            step |= {f"{prefix}{phase}_ms": us / 1e3 for phase, us in event[f"{prefix}us"].items()}
        self._steps.append(step)
        for seen in _named_rows(event):
            request = self._in_worker(seen.pop("id"))
            # A step that yields nothing is a chunk of a prefill.
            if seen["sampled_token_ids"]:
                seen |= (seen.pop("probs") or {}) | {"step": step["step"]}
                request.observed.append(seen)
                self._used_tokens.update(
                    seen["draft_token_ids"], seen["sampled_token_ids"],
                    *seen.get("top_token_ids", ()),
                )  # fmt: skip

    def _rounds_of(self, request: _Request) -> list[Row]:
        row = request.row
        output, prompt_tokens = row["output_token_ids"], row.get("prompt_tokens") or 0
        if request.probed:
            return rounds.settle(request.observed, len(output) if request.answered else None)
        if self.header.method == "baseline":
            return rounds.one_token_each(output, prompt_tokens)
        accepted, drafted = row.get("server_accepted") or [], row.get("server_drafted") or []
        return rounds.from_server_counts(accepted, drafted, output, prompt_tokens)

    def rows(self) -> Rows:
        requests, all_rounds, gapped = list[Row](), list[Row](), 0
        for request in self._requests.values():
            own = self._rounds_of(request)
            row = request.row | {name: "".join(parts) for name, parts in request.texts.items()}
            if row["foreign"] and not own:
                continue
            row["request"] = len(requests)
            for name in ("output_token_ids", "chunk_s", "chunk_tokens"):
                row[name] = list(row[name])
            if row["foreign"]:
                row["output_token_ids"] = rounds.rebuilt_output(own)
            elif request.probed and request.answered and request.left_worker:
                gapped += rounds.rebuilt_output(own) != row["output_token_ids"]
            for one in own:
                one["request"] = row["request"]
            requests.append(row)
            all_rounds += own
        header = self.header.model_copy(deep=True)
        if gapped:
            header.problems.append(f"Rounds are missing from {count_of(gapped, 'request')}.")
        self._profiles.describe(header, self._steps, self._origin_us)
        # In order of id, since the differences compress well.
        tokens = [self._tokens[token] for token in sorted(self._tokens)]
        tables = (requests, list(self._steps), all_rounds, tokens)
        return Rows(header, *tables, *self._profiles.tables(self._origin_us))


_STEP_FIELDS = (
    "engine", "index", "after_idle", "batch_size", "tokens", "prefill_tokens", "longest_context"
)  # fmt: skip


def _named_rows(event: Event) -> list[Row]:
    return [dict(zip(event["fields"], row, strict=True)) for row in event["rows"]]

"""One request of a trace, as the JSON that the player draws."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cache
from typing import Any

from specviz.analysis.states import Slot, slots_of
from specviz.figures import token_text
from specviz.glossary import GLOSSARY
from specviz.metrics import provenance
from specviz.metrics.summary import counts_of
from specviz.metrics.timing import round_times
from specviz.trace.model import Trace

Json = dict[str, Any]
_LOST = ("rejected", "discarded", "unverified")
# Rounds before `since` that are read too: they time it, and may start its first character.
_LEAD_IN = 32


def _short(value: float | None) -> float | None:
    return None if value is None or not math.isfinite(value) else float(f"{value:.4g}")


def _at(values: list[Any] | None, index: int) -> Any:
    return values[index] if values is not None and index < len(values) else None


class _Speller:
    def __init__(self, trace: Trace, live: bool = False) -> None:
        # A live token's bytes come a moment after its id, and a flash of digits would distract.
        self._unnamed = "…" if live else "‹#{}›"
        self._known, self.special = trace.token_bytes, trace.special_tokens
        self.label = cache(self._label)

    def bytes_of(self, token: int | None) -> bytes:
        if token is None:
            return b"?"
        return self._known.get(token) or self._unnamed.format(token).encode()

    def _label(self, token: int | None, before: bytes) -> str:
        """Spell a token, together with the bytes before it if it completes their character."""
        data = self.bytes_of(token)
        try:
            (before + data).decode()
        except UnicodeDecodeError:
            return token_text.readable(data)
        return token_text.readable(before + data)


def _slot(slot: Slot, round_: Json, speller: _Speller, before: bytes) -> Json:
    index, drafted = slot.index, slot.state in ("accepted", *_LOST)
    best = zip(*(_at(round_[k], index) or () for k in ("top_token_ids", "top_probs")), strict=False)
    facts = {
        "state": slot.state,
        "index": index,
        "id": slot.token,
        "text": speller.label(slot.token, before),
        "p": _short(_at(round_["draft_probs" if drafted else "emitted_probs"], index)),
        "q": _short(_at(round_["drafter_probs"], index)) if drafted else None,
        "confidence": _short(_at(round_["confidence"], index)) if drafted else None,
        "top": [[token, speller.label(token, before), _short(p)] for token, p in best] or None,
        "cut": slot.cut or None,
        "invalid": slot.invalid or None,
        "special": slot.token in speller.special or None,
    }
    return {name: value for name, value in facts.items() if value is not None}


class _Layout:
    """The answer in reading order. Lost drafts stand before the character that they fall in."""

    def __init__(self, speller: _Speller) -> None:
        self._speller = speller
        self._kept: list[bytes] = []
        self._kept_refs: list[list[int]] = []
        self._aside: dict[int, list[Json]] = defaultdict(list)
        self._open = b""

    def add_round(self, number: int, round_: Json, slots: list[Slot]) -> list[Json]:
        described, run, draft_open = [], [], self._open
        for order, slot in enumerate(slots):
            data, lost = self._speller.bytes_of(slot.token), slot.state in _LOST
            described.append(_slot(slot, round_, self._speller, draft_open if lost else self._open))
            draft_open = token_text.unfinished_character(draft_open + data)
            if round_["position"] is None:
                continue
            if lost or slot.cut:
                run.append((data, [number, order]))
            # A draft reads on from token to token; the target's own token starts afresh after it.
            following = slots[order + 1] if order + 1 < len(slots) else None
            if run and not (
                following and (following.state in _LOST or (following.cut and not lost))
            ):
                self._set_aside(run)
                run = []
            if not lost and not slot.cut:
                self._kept.append(data)
                self._kept_refs.append([number, order])
                self._open = token_text.unfinished_character(self._open + data)
        return described

    def _set_aside(self, run: list[tuple[bytes, list[int]]]) -> None:
        tokens, refs = zip(*run, strict=True)
        before = self._open if tokens[0][:1] and 0x80 <= tokens[0][0] < 0xC0 else b""
        self._aside[len(self._kept)] += [
            {"text": piece.text, "refs": list(refs[piece.first : piece.end]), "lost": True}
            for piece in token_text.pieces(tokens, before)
        ]

    def pieces(self) -> list[Json]:
        ordered: list[Json] = []
        for piece in token_text.pieces(self._kept):
            for position in range(piece.first, piece.end):
                ordered += self._aside.get(position, ())
            ordered.append({"text": piece.text, "refs": self._kept_refs[piece.first : piece.end]})
        return ordered + self._aside.get(len(self._kept), [])


def _rounds(trace: Trace, request: int, first: int, layout: _Layout) -> list[Json]:
    rows = trace.tables["rounds"][trace.round_span(request)][first:]
    own = round_times(Trace(trace.header, trace.tables | {"rounds": rows}))
    times = {name: values.tolist() for name, values in own._asdict().items()}
    batch_size, prefill = (trace.column("steps", k) for k in ("batch_size", "prefill_tokens"))
    described = []
    for number, round_ in enumerate(rows.to_pylist()):
        step = round_["step"]
        facts = {name: round_[name] for name in ("verified", "accepted", "emitted", "context_len")}
        facts |= {name: True for name in ("overrun", "padded") if round_[name]}
        facts |= {name: _short(values[number]) for name, values in times.items()}
        if step is not None:
            facts["step"] = step
            facts |= {"batch_size": int(batch_size[step]), "prefill": bool(prefill[step])}
        facts["slots"] = layout.add_round(first + number, round_, slots_of(round_))
        described.append(facts)
    return described


def _plain_answer(facts: Json, speller: _Speller) -> str:
    spelled = b"".join(map(speller.bytes_of, facts["output_token_ids"]))
    return str(facts["output_text"] or token_text.readable(spelled))


def player_data(trace: Trace, request: int = 0, live: bool = False, since: int = 0) -> Json:
    """Describe one request for the player.

    With `since`, only the rounds from that one on are described, for `Player.extend`.
    """
    header, facts = trace.header, trace.request(request)
    speller = _Speller(trace, live)
    layout = _Layout(speller)
    first = max(0, since - _LEAD_IN)
    rounds = _rounds(trace, request, first, layout)[since - first :]
    prompt_ids = facts["prompt_token_ids"] or ()
    rendered = token_text.readable(b"".join(map(speller.bytes_of, prompt_ids)))
    counts = counts_of(trace, request)
    pieces = [piece for piece in layout.pieces() if piece["refs"][-1][0] >= since]
    return {
        "key": f"{header.created}/{facts['request_id']}/{facts['choice']}",
        "created": header.created,
        "live": live,
        "since": since,
        "caption": provenance.caption(header),
        "demonstration": provenance.demonstration_note(header),
        "prompt": facts["prompt"] or rendered or "(the prompt was not recorded)",
        "rendered_prompt": rendered,
        "answer": None if pieces or live else _plain_answer(facts, speller),
        "finish_reason": facts["finish_reason"],
        "level": facts["level"],
        "per_position": counts.kept_shares if counts else None,
        "distributions": {
            who: provenance.DISTRIBUTIONS.get(str(header.resolved.get(f"{who}_distribution")))
            for who in ("target", "drafter")
        },
        "glossary": GLOSSARY,
        "rounds": rounds,
        "pieces": pieces,
    }

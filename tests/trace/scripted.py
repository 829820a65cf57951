"""Events of a recording, written out from a script, for tests of arithmetic and of files."""

import numpy as np
from hypothesis import strategies as st

from specviz import wire
from specviz.trace.builder import Builder
from specviz.trace.model import Trace
from specviz.trace.rounds import as_rows, settle, without_probe
from specviz.wire.json_records import ROUND_FIELDS, as_arrays

N = 4
STEP_US = 10_000
PHASES_US = {"prepare": 500, "verify": 5000, "sample": 500, "draft": 3000, "probe": 0}
# A round is (drafts, how many are kept, the target's own token).
scripts = st.lists(
    st.lists(st.integers(0, 9), max_size=N).flatmap(
        lambda drafts: st.tuples(st.just(drafts), st.integers(0, len(drafts)), st.integers(0, 9))
    ),
    min_size=1,
    max_size=12,
)


def sampled(round_):
    drafts, kept, own = round_
    return [*drafts[:kept], own]


def events(script, delivered=None, vocabulary=None, prompt="Hello", number=0):
    ours = wire.request_id(wire.reader_tag("s"), "tokens", number)
    worker_id, about = f"chatcmpl-{ours}-0a1b2c3d", {"id": ours, "choice": 0}
    header = {"model": "some/model", "method": "eagle3", "num_speculative_tokens": N}
    yield {"kind": "header", "fields": header}
    fields = {"level": "tokens", "prompt": prompt, "sent_s": 0.0}
    yield {"kind": "sent", "id": ours, "choices": 1, "fields": fields}
    vocabulary = vocabulary or [str(token).encode() for token in range(10)]
    yield {"kind": "tokens", "tokens": [[i, b.hex(), False] for i, b in enumerate(vocabulary)]}
    position = 0
    for index, round_ in enumerate(script):
        drafts, tokens, at_us = round_[0], sampled(round_), index * STEP_US
        row = [
            worker_id,
            position,
            5 + position,
            *[len(drafts)] * 3,
            drafts,
            tokens,
            False,
            None,
            None,
        ]
        yield as_arrays({
            "kind": "step", "engine": 0, "index": index, "after_idle": not index, "batch_size": 1,
            "tokens": len(drafts) + 1, "prefill_tokens": 0 if index else 5, "longest_context": 5,
            "start_us": at_us, "host_start_us": at_us, "output_us": 6000, "us": PHASES_US,
            "host_us": PHASES_US, "fields": ROUND_FIELDS, "rows": [row],
        })  # fmt: skip
        sent = tokens if delivered is None else tokens[: max(0, delivered - position)]
        if sent:
            chunk = (ours, 0, [(at_us + STEP_US) / 1e6], [len(sent)], sent, "", "")
            yield {"kind": "chunks", "rows": [chunk]}
        position += len(tokens)
    yield {"kind": "answered", **about, "fields": {"finish_reason": "length"}}
    yield {"kind": "finished", "fields": ["id"], "rows": [[worker_id]]}
    yield {"kind": "header", "fields": {"finished": True}}


def build(stream):
    builder = Builder()
    for event in stream:
        builder.add(event)
    return Trace.from_contents(builder.contents())


def trace_of(script, **options):
    return build(events(script, **options))


def rebuilt_output(rounds):
    return [token for row in rounds for token in row["emitted_token_ids"]]


def from_server_counts(accepted, drafted, output, prompt_tokens):
    """The rounds of one request to a stock server, as rows."""
    ran = without_probe(accepted, drafted, drafted, np.array(output), prompt_tokens)
    return as_rows(settle(ran, np.full(len(ran), len(output))))

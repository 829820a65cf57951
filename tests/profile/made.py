"""Traces with chosen phase times, for checking arithmetic. Each engine serves one request."""

import os
from pathlib import Path

import pytest
from hypothesis import strategies as st

from specviz.trace.builder import Rows
from specviz.trace.checks import inconsistencies
from specviz.trace.header import Header
from specviz.trace.model import Trace
from tests.acceptance.made import round_
from tests.trace.scripted import rebuilt_output

USUAL_MS = {"prepare": 1, "verify": 10, "remainder": 0.5, "sample": 1, "probe": 0, "draft": 5}
USUAL_MS |= {"gap": 2.5}
GPU = {"device_type": "cuda", "device": "a made-up device"}
_TIMED = ("prepare", "verify", "sample", "draft", "probe")


def step(one=2, host=None, lead_ms=0, engine=0, idle_ms=0, facts=None, **phase_ms):
    """`one` is its round, or how many of three drafts were kept. The host leads by `lead_ms`.

    By default the host queues each phase in a tenth of the device's time.
    """
    times = USUAL_MS | phase_ms
    return {
        "round": round_(one) if isinstance(one, int) else one,
        "ms": times,
        "host_ms": {k: ms / 10 for k, ms in times.items()}
        if host is None
        else dict.fromkeys(times, 0) | host,
        "lead_ms": lead_ms,
        "engine": engine,
        "idle_ms": idle_ms,
        "facts": facts or {},
    }


def _row(number, index, start_ms, given):
    times = given["ms"]
    return {
        "step": number,
        "engine": given["engine"],
        "index": index,
        "after_idle": bool(given["idle_ms"]),
        "start_s": start_ms / 1e3,
        "host_start_s": (start_ms - given["lead_ms"]) / 1e3,
        "output_ms": sum(times.values()) - times["draft"] - times["gap"],
        "batch_size": 1,
        "tokens": 4,
        "prefill_tokens": 0,
        "longest_context": 10 + index,
        **{f"{phase}_ms": times[phase] for phase in _TIMED},
        **{f"host_{phase}_ms": given["host_ms"][phase] for phase in _TIMED},
        **given["facts"],
    }


def timed(*steps, words=(), **header):
    """The last step of an engine has no known length. `words` are tokens, numbered from 256."""
    engines = sorted({given["engine"] for given in steps})
    clocks_ms, rounds, rows = dict.fromkeys(engines, 0.0), {e: [] for e in engines}, []
    for number, given in enumerate(steps):
        engine, own = given["engine"], rounds[given["engine"]]
        clocks_ms[engine] += given["idle_ms"]
        rows.append(_row(number, len(own), clocks_ms[engine], given))
        clocks_ms[engine] += sum(given["ms"].values())
        position = own[-1]["position"] + own[-1]["emitted"] if own else 0
        place = {"position": position, "context_len": 8 + position}
        own.append(given["round"] | place | {"request": engines.index(engine), "step": number})
    requests = [
        {"request": number, "foreign": False, "prompt": "a prompt", "sent_s": 0.0}
        | {"prompt_token_ids": list(b"question"), "prompt_tokens": 8}
        | {"output_token_ids": rebuilt_output(own), "chunk_s": [], "chunk_tokens": []}
        for number, own in enumerate(rounds.values())
    ]
    spelled = [*(bytes([byte]) for byte in range(256)), *words]
    tokens = [{"token_id": i, "bytes": data, "special": False} for i, data in enumerate(spelled)]
    usual = {"model": "t", "method": "eagle3", "num_speculative_tokens": 3, "finished": True}
    flat = [one for own in rounds.values() for one in own]
    made = Rows(Header(**usual | {"resolved": GPU} | header), requests, rows, flat, tokens)
    trace = Trace.from_rows(made)
    assert not list(inconsistencies(trace))
    return trace


def recorded_on_a_gpu(name):
    path = Path(os.environ.get("SPECVIZ_SHARED", "absent")) / "gpu" / "recorded" / name
    if not path.exists():
        pytest.skip("SPECVIZ_SHARED does not name the recordings from a GPU")
    return path


_ms = st.integers(0, 50_000).map(lambda us: us / 1e3)
any_steps = st.lists(
    st.builds(
        step,
        st.builds(round_, st.integers(0, 3), overrun=st.sampled_from([False] * 5 + [True])),
        engine=st.integers(0, 1),
        idle_ms=st.sampled_from([0, 0, 0, 500]),
        lead_ms=st.sampled_from([0, 1]),
        facts=st.sampled_from([{}, {}, {"prefill_tokens": 4}]),
        verify=_ms.map(lambda ms: ms + 2),
        **dict.fromkeys(("prepare", "remainder", "sample", "probe", "draft", "gap"), _ms),
    ),
    min_size=1,
    max_size=12,
)

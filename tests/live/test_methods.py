"""The five methods, as miniatures in real vLLM, on every version and runner that has them."""

import functools
from itertools import pairwise

import numpy as np
import pytest

import specviz
from gpu_check.oracle import oracle_checks
from gpu_check.truth import CPU_TOKENS, record_passes
from specviz.analysis.states import slots_of
from specviz.engine.output_check import server_logprobs
from specviz.engine.spec import make_spec
from specviz.metrics import provenance
from specviz.metrics.summary import counts_of
from specviz.prompts import Prompt
from specviz.trace.file import write_trace
from specviz.trace.model import Trace
from tests.engines import (
    Setup,
    as_prompts,
    assert_faithful,
    lab_prompts,
    miniature,
    outputs_of,
    record,
    running,
)
from tests.live.unprobed import unprobed_run
from tests.vllm_envs import NEWEST

pytestmark = pytest.mark.engine

FIVE = ("native_mtp", "gemma4_mtp", "eagle3", "dflash", "dspark")
EVERYWHERE = [
    *((method, Setup("0.32", "V1")) for method in FIVE[:4]),
    *((method, Setup("0.32", "V2")) for method in FIVE),
    *((method, Setup("0.35", "V2", asynchronous=True)) for method in FIVE),
    *((method, Setup(NEWEST, "V2", asynchronous=True)) for method in FIVE),
    ("dflash", Setup("0.32", "V1", asynchronous=True)),
    ("dspark", Setup("0.32", "V2", asynchronous=True)),
    ("eagle3", Setup(NEWEST, "V2")),
    ("native_mtp", Setup("0.24", "V1")),
    ("eagle3", Setup("0.24", "V1")),
    ("eagle3", Setup("0.24", "V2")),
]
# CI holds EAGLE-3 to the same oracle through the command, in tests/gpu_check/test_command.py.
IN_CI = {f"{method}-{NEWEST}-V2-async" for method in FIVE if method != "eagle3"}
TOOL_FLAGS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
SCHEMA = {
    "type": "object",
    "properties": {
        "total": {"type": "integer", "maximum": 99, "minimum": 0},
        "tip": {"enum": ["save", "sleep"]},
    },
    "required": ["total", "tip"],
    "additionalProperties": False,
}


def case(method, setup):
    name = f"{method}-{setup}"
    marks = [pytest.mark.xdist_group(name), *([] if name in IN_CI else [pytest.mark.matrix])]
    return pytest.param((method, setup), id=name, marks=marks)


class Served:
    def __init__(self, method, setup, engine, lab_build):
        self.method, self.setup, self.endpoint = method, setup, engine.endpoint
        self.prompts = lab_prompts(lab_build)[:2]

    @functools.cached_property
    def rows(self):
        return record_passes(self.endpoint, as_prompts(self.prompts), on_cpu=True, most_users=2)

    @functools.cached_property
    def trace(self):
        return Trace.from_rows(self.rows)


@pytest.fixture(scope="module", params=[case(*pair) for pair in EVERYWHERE])
def served(request, lab_build):
    method, setup = request.param
    with running(miniature(lab_build, method), setup, flags=TOOL_FLAGS) as engine:
        yield Served(method, setup, engine, lab_build)


def test_counts_equal_vllms_with_drafts_both_kept_and_refused(served):
    assert_faithful(served.trace, served.setup.has_request_metrics)
    counts = counts_of(served.trace)
    assert 0 < counts.accepted < counts.drafted


@pytest.mark.matrix
def test_greedy_output_equals_the_baselines(served, lab_build, tmp_path_factory):
    target = make_spec(model=miniature(lab_build, served.method).model)
    baseline = unprobed_run(target, served.prompts, tmp_path_factory)
    assert baseline.header.method == "baseline"
    assert set(baseline.rounds["emitted"]) == {1}
    assert outputs_of(served.trace) == [output[:CPU_TOKENS] for output in outputs_of(baseline)]


def test_drafts_output_and_probabilities_are_those_of_the_labs_own_forward_pass(served, lab_build):
    checks = oracle_checks(served.rows, lab_build)
    assert [check.status for check in checks] == ["passed"] * 3, checks


def test_the_oracle_refuses_drafts_that_were_read_a_step_late(served, lab_build):
    """As when a GPU has reused the buffer before the probe's copy lands."""
    rounds = [r for r in served.rows.rounds if r["request"] == 0 and r["drafted"] == 4][:3]
    late = [r | {"draft_token_ids": after["draft_token_ids"]} for r, after in pairwise(rounds)]
    damaged = served.rows._replace(requests=served.rows.requests[:1], rounds=late)
    assert oracle_checks(damaged, lab_build)[0].status == "failed"


def test_the_logprobs_that_judge_a_near_tie_are_those_that_the_probe_records(served):
    round_, request = served.trace.rounds_of(0)[1], served.rows.requests[0]
    start = request["output_token_ids"][: round_["position"]]
    logprobs = server_logprobs(served.endpoint, request["prompt_token_ids"], start)
    recorded = dict(zip(round_["top_token_ids"][0], np.log(round_["top_probs"][0]), strict=True))
    assert logprobs == pytest.approx(recorded, abs=0.01)


def test_header_holds_what_the_worker_resolved(served, tmp_path):
    write_trace(served.trace, tmp_path / "run.specviz")
    header = specviz.load(tmp_path / "run.specviz").header
    resolved, setup = header.resolved, served.setup
    assert (header.method, header.num_speculative_tokens) == (served.method, 4)
    assert (header.draft_model is None) == (served.method == "native_mtp")
    assert resolved["vllm_version"].startswith(setup.version)
    assert (resolved["runner"], resolved["async_scheduling"]) == (setup.runner, setup.asynchronous)
    assert resolved["target_attention_backend"] == "CPU_ATTN"
    assert resolved["draft_attention_backend"] == "CPU_ATTN"
    assert (resolved["graph_mode"], resolved["interpreted"]) == ("NONE", setup.runner == "V2")
    assert "a miniature checkpoint" in provenance.demonstration_note(header)


def test_async_scheduling_alone_overruns_an_end_of_text(served):
    stop = outputs_of(served.trace)[0][6]
    trace = record(served.endpoint, served.prompts[:1], extra={"stop_token_ids": [stop]})
    assert_faithful(trace, served.setup.has_request_metrics)
    assert trace.rounds["overrun"].sum() == served.setup.asynchronous
    assert all(t >= 0 for r in trace.rounds_of(0) for t in r["draft_token_ids"])


@pytest.mark.parametrize("constraint", ["schema", "tools"])
def test_drafts_that_break_a_grammar_are_flagged(served, constraint):
    tool = {"type": "function", "function": {"name": "answer", "parameters": SCHEMA}}
    choice = {"type": "function", "function": {"name": "answer"}}
    given = {"schema": {"json_schema": SCHEMA}, "tools": {"tools": (tool,), "tool_choice": choice}}
    prompt = Prompt(turns=(served.prompts[0],), **given[constraint])
    # Under the interpreter, a step with a grammar takes seconds. A tool call needs the
    # longer answer, since it may open with the parser's own tag.
    tokens = 5 if served.setup.runner == "V2" and constraint == "schema" else 16
    trace = record(served.endpoint, [prompt], "probs", max_tokens=tokens)
    assert_faithful(trace, served.setup.has_request_metrics)
    assert b"{" in b"".join(map(trace.token_bytes.get, outputs_of(trace)[0]))
    flagged = [r for r in trace.rounds_of(0) if r["invalid_from"] is not None]
    assert flagged
    for round_ in flagged:
        assert round_["accepted"] <= round_["invalid_from"] < len(round_["draft_token_ids"])
        assert any(slot.invalid for slot in slots_of(round_))
        # Where it was verified all the same, the target's masked logits give it no chance.
        assert round_["draft_probs"][round_["invalid_from"] :][:1] in ([], [0])

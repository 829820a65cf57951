"""Starting real vLLM for a test, recording from it, and what must hold of every recording."""

import json
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

from specviz.engine.launch import LaunchedEngine
from specviz.engine.presets import miniatures
from specviz.engine.recording import Recording
from specviz.engine.spec import make_spec
from specviz.metrics.counts import is_counted
from specviz.metrics.summary import counts_of
from specviz.prompts import Prompt, Sampling
from specviz.trace.checks import inconsistencies
from specviz.trace.journal import read_events
from specviz.trace.model import Trace
from tests.vllm_envs import CACHE, vllm_env

# One thread each, since two engines run side by side; float32, so that greedy output is exact.
QUICK_ENV = {"OMP_NUM_THREADS": "1", "VLLM_CPU_KVCACHE_SPACE": "1", "TEST_FORK": "1"}
STOCK_INTERPRETER = {"TEST_STOCK_INTERPRETER": "1"}
QUICK_FLAGS = {"--dtype": "float32", "--max-model-len": "512", "--max-num-seqs": "4"}


@dataclass(frozen=True)
class Setup:
    version: str = "0.32"
    runner: str = "V1"
    asynchronous: bool = False

    def __str__(self):
        return f"{self.version}-{self.runner}{'-async' if self.asynchronous else ''}"

    @property
    def has_request_metrics(self):
        return self.version != "0.24"


def miniature(lab_build, method):
    return next(spec for spec in miniatures(lab_build) if spec.method == method)


def lab_prompts(lab_build):
    return json.loads((lab_build / "manifest.json").read_text())["prompts"]


def fitted(spec, setup, flags=(), env=None, speculative=None):
    """`spec` as tests run it, on the version, runner and scheduling that `setup` names."""
    spec = make_spec(**spec.model_dump() | {"flags": [*spec.flags, *flags]})
    more = [w for pair in QUICK_FLAGS.items() if spec.flag(pair[0]) is None for w in pair]
    more.append("--async-scheduling" if setup.asynchronous else "--no-async-scheduling")
    if setup.has_request_metrics and spec.method != "baseline":
        more += ["--per-request-spec-decode-metrics", "detailed"]
    variables = QUICK_ENV | vllm_env(setup.version).env | {"TEST_ASYNC_SCHEDULING": "1"}
    if setup.version in ("0.24", "0.32"):
        variables["VLLM_USE_V2_MODEL_RUNNER"] = str(int(setup.runner == "V2"))
    return spec.model_copy(
        update={
            "flags": (*spec.flags, *more),
            "env": variables | spec.env | (env or {}),
            "speculative": spec.speculative | (speculative or {}),
        }
    )


@contextmanager
def running(spec, setup, probe=True, **changes):
    installation = vllm_env(setup.version).installation
    log = CACHE / "logs" / f"{spec.method}-{setup}-{uuid.uuid4().hex[:4]}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    print(f"vLLM's log: {log}")
    spec = fitted(spec, setup, **changes)
    if not probe:
        spec = spec.model_copy(update={"env": spec.env | STOCK_INTERPRETER})
    with LaunchedEngine(spec, installation, log, probe) as engine:
        engine.wait()
        yield engine


def as_prompts(prompts):
    return [Prompt(turns=(p,)) if isinstance(p, str) else p for p in prompts]


def record(endpoint, prompts, level="tokens", concurrency=1, cold=False, extra=None, **sampling):
    recording = Recording(endpoint, poll_s=0.05)
    extra = (extra or {}) | ({"cache_salt": uuid.uuid4().hex} if cold else {})
    recording.send(as_prompts(prompts), Sampling(**sampling), level, concurrency, extra)
    assert not recording.refusals
    return Trace.from_rows(recording.rows())


def steps_in(folder):
    """The steps written so far to the journals in a folder."""
    count = 0
    for path in folder.glob("*.journal"):
        with path.open("rb") as file:
            count += sum(event["kind"] == "step" for event in read_events(file, path.name))
    return count


def requests_of(trace):
    return trace.tables["requests"].to_pylist()


def outputs_of(trace):
    return [request["output_token_ids"] for request in requests_of(trace)]


def assert_rounds_rebuild_output(trace):
    assert trace.header.complete, trace.header.problems
    assert not list(inconsistencies(trace))
    for request in requests_of(trace):
        rebuilt = []
        for round_ in trace.rounds_of(request["request"]):
            sampled = round_["emitted_token_ids"] + round_["cut_token_ids"]
            assert sampled[:-1] == round_["draft_token_ids"][: round_["accepted"]]
            assert round_["context_len"] == len(request["prompt_token_ids"]) + round_["position"]
            if not round_["overrun"]:
                assert round_["position"] == len(rebuilt)
            rebuilt += round_["emitted_token_ids"]
        assert rebuilt == request["output_token_ids"]
        assert rebuilt


def assert_counts_equal_vllms(trace, per_request=True):
    """Against /metrics in total, and against the per-request `detailed` metrics round for round."""
    ours, theirs = counts_of(trace).as_counters(), trace.header.server_counters
    if theirs.verified is not None:
        ours.verified = trace.rounds["verified"][is_counted(trace.rounds)].sum()
    assert ours == theirs
    for request in requests_of(trace) if per_request else ():
        counted = [
            round_
            for round_ in trace.rounds_of(request["request"])
            if round_["scheduled"] and not round_["overrun"]
        ]
        assert [round_["accepted"] for round_ in counted] == (request["server_accepted"] or [])
        assert [round_["drafted"] for round_ in counted] == (request["server_drafted"] or [])
        if request.get("server_verified"):
            assert [round_["verified"] for round_ in counted] == request["server_verified"]


def assert_faithful(trace, per_request=True):
    assert_rounds_rebuild_output(trace)
    assert_counts_equal_vllms(trace, per_request)

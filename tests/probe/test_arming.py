from types import SimpleNamespace as Fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.stand_in import V1, Turn
from specviz import wire
from specviz.engine.server_facts import Server
from specviz.probe import arming
from specviz.probe.grammar import find_violations
from specviz.probe.server import probed_arguments
from specviz.wire import spool
from tests.probe.test_hooks import shell


def worker(runner, rank=0, tensor=1, pipeline=1):
    parallel = Fields(
        rank=rank, world_size=tensor * pipeline, tensor_parallel_size=tensor, data_parallel_rank=0
    )
    return Fields(model_runner=runner, vllm_config=Fields(parallel_config=parallel))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(wire.SPOOL_VARIABLE, str(tmp_path))
    return tmp_path


def test_a_vllm_with_a_hook_missing_is_left_alone_and_the_message_names_the_versions(folder):
    runner = shell(V1)
    runner.load([Turn("a", 0, [], [1])])
    del runner.seq_lens
    arming.arm(worker(runner))
    status = {"protocol": wire.PROTOCOL, "engines": spool.read_statuses(folder)}
    message = Server("m", status, {}, None).probe_error
    assert "has no seq_lens" in message
    assert "0.24, 0.32, 0.35 and 0.36" in message
    assert "execute_model" not in vars(runner)


def test_only_the_first_rank_of_the_last_stage_records(folder):
    recording = []
    for rank in range(6):
        arming.arm(worker(object(), rank, tensor=2, pipeline=3))
        recording += [rank for path in folder.iterdir() if not path.unlink()]
    assert recording == [4]


def test_a_users_own_worker_extension_is_kept(monkeypatch):
    monkeypatch.setenv(wire.OTHER_EXTENSION_VARIABLE, "")
    arguments = probed_arguments(["m", "--worker_extension_cls=my.Own", "--port", "1"])
    assert arguments[:3] == ["m", "--port", "1"]
    assert arguments.count("--worker-extension-cls") == 1
    assert arming.os.environ[wire.OTHER_EXTENSION_VARIABLE] == "my.Own"


@given(
    st.lists(st.tuples(st.integers(0, 3), st.none() | st.integers(0, 2)), min_size=1, max_size=4),
    st.lists(st.integers(0, 63), min_size=3, max_size=3),
    st.booleans(),
)
def test_the_first_forbidden_draft_is_found_in_either_bitmask_layout(requests, proposal, strided):
    rows = []
    for scheduled, forbidden in requests:
        own = np.full((4 if strided else scheduled + 1, 2), 0xFFFFFFFF, np.uint32)
        if forbidden is not None and forbidden <= scheduled:
            own[forbidden, proposal[forbidden] // 32] ^= 1 << proposal[forbidden] % 32
        rows.append(own)
    ids = [str(number) for number in range(len(requests))]
    output = Fields(
        structured_output_request_ids=ids, grammar_bitmask=np.vstack(rows).view(np.int32)
    )
    slots = {i: [-1] * scheduled for i, (scheduled, _) in zip(ids, requests, strict=True)}
    found = find_violations(output, slots, dict.fromkeys(ids, proposal), max_drafts=3)
    assert {i: violation.first_invalid for i, violation in found.items()} == {
        i: at for i, (size, at) in zip(ids, requests, strict=True) if at is not None and at <= size
    }

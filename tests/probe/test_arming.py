from types import SimpleNamespace as Fields

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.stand_in import V1, Turn
from specviz import wire
from specviz.engine.server_facts import Server
from specviz.probe import arming
from specviz.probe.grammar import find_violations
from specviz.probe.relay import FolderOutlet
from specviz.wire import spool
from tests.probe.test_hooks import shell


def test_a_vllm_with_a_hook_missing_is_left_alone_and_the_message_names_the_versions(tmp_path):
    runner = shell(V1)
    runner.load([Turn("a", 0, [], [1])])
    del runner.seq_lens
    arming.arm(Fields(model_runner=runner), FolderOutlet(tmp_path, 0), share=False)
    status = {"protocol": wire.PROTOCOL, "engines": spool.read_statuses(tmp_path)}
    message = Server("m", status, {}, None).probe_error
    assert "has no seq_lens" in message
    assert "0.24, 0.32, 0.35 and 0.36" in message
    assert "execute_model" not in vars(runner)


def test_only_the_first_rank_of_the_last_stage_records():
    ranks = [Fields(rank=rank, world_size=6, tensor_parallel_size=2) for rank in range(6)]
    assert [parallel.rank for parallel in ranks if arming.is_output_rank(parallel)] == [4]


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

"""The Triton kernel's results against plain arithmetic.

Triton chooses between compiler and interpreter when it is imported, so test_probs_kernel.py runs
this file in a process of its own: on a GPU when torch sees one, and otherwise interpreted.
"""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.stand_in import V1, V2, Probed, Turn, worker_id
from specviz.probe import measurer, probabilities, probs_triton
from specviz.probe.device import for_torch
from specviz.probe.probabilities import Verification

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
FLOATS = [torch.float32, torch.bfloat16, torch.float16]
GARBAGE = [-1, 2**31 - 1, -(2**31), 7_777_777]
NEAR = {"rtol": 2e-4, "atol": 1e-30}


def measured(step, chosen=(0,), way=probs_triton, **options):
    copier = for_torch(DEVICE)
    found = way.measure(copier, list(map(str, chosen)), copier.to_device(chosen), step, **options)
    if copier.runs_behind:
        torch.accelerator.synchronize()
    return found.read()


def softmax(row):
    return row.cpu().double().softmax(-1).numpy()


def assert_top_is_right(found, place, row):
    """Of equal logits the lowest id leads, as in vLLM's greedy sampling."""
    order = np.argsort(-row.cpu().double().numpy(), kind="stable")[:5]
    np.testing.assert_allclose(found.top_probs[place], softmax(row)[order], **NEAR)
    assert np.isnan(softmax(row)[0]) or found.top_ids[place].tolist() == order.tolist()


def random_rows(rng, count, vocabulary, dtype, texture):
    values = rng.normal(0, 4, (count, vocabulary))
    if texture == "ties":
        values = values.round().clip(max=6)
    elif texture == "rising":
        values.sort()
    elif texture == "far from zero":
        values += rng.choice([-30_000, 30_000])
    elif texture == "grammar":
        allowed = rng.integers(vocabulary, size=(count, rng.integers(1, 8)))
        kept = np.take_along_axis(values, allowed, 1)
        values[:] = -np.inf
        np.put_along_axis(values, allowed, kept, 1)
    return torch.tensor(values).to(DEVICE, dtype)


def laid_out(logits, layout):
    """The same values, among others that would win if the kernel read them."""
    rows, vocabulary = logits.shape
    store = logits.new_full((rows, 2 * vocabulary + 3), 60_000)
    view = {
        "contiguous": logits,
        "padded": store[:, 1 : vocabulary + 1],
        "strided": store[:, : 2 * vocabulary : 2],
    }[layout]
    return view.copy_(logits)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    verified=st.lists(st.integers(0, 2), min_size=1, max_size=3),
    vocabulary=st.sampled_from([1, 3, 5, 64, 4095, 4096, 4097, 9000]),
    dtypes=st.tuples(st.sampled_from(FLOATS), st.sampled_from(FLOATS)),
    integer=st.sampled_from([torch.int32, torch.int64]),
    texture=st.sampled_from(["plain", "ties", "rising", "far from zero", "grammar"]),
    layout=st.sampled_from(["contiguous", "padded", "strided"]),
    packed=st.booleans(),
    with_drafter=st.booleans(),
    programs=st.sampled_from([1, 12, 256]),
)
def test_any_step(
    seed, verified, vocabulary, dtypes, integer, texture, layout, packed, with_drafter, programs
):
    rng, size, n = np.random.default_rng(seed), len(verified), 2
    ends = np.cumsum(np.add(verified, 1))
    logits = random_rows(rng, ends[-1], vocabulary, dtypes[0], texture)
    emitted = [rng.integers(vocabulary, size=rng.integers(1, count + 2)) for count in verified]
    sampled = rng.choice(GARBAGE, (size, n + 1))
    for row, tokens in zip(sampled, emitted, strict=True):
        row[: len(tokens)] = tokens
    # Where each request's drafts start in the flattened buffer.
    states = rng.permutation(5)[:size]
    starts = np.cumsum([0, *verified]) if packed else states * n
    drafts = rng.choice(GARBAGE, sum(verified) if packed else 5 * n)
    for start, count in zip(starts, verified, strict=False):
        drafts[start : start + count] = rng.integers(vocabulary, size=count)
    own = random_rows(rng, len(drafts), vocabulary, dtypes[1], texture)

    def on_device(values):
        return torch.tensor(values).to(DEVICE, integer)

    step = Verification(laid_out(logits, layout), on_device(sampled))
    if any(verified) and packed:
        step = step._replace(drafts=on_device(drafts), drafter=own.float().softmax(-1))
    elif any(verified):
        step = step._replace(drafts=on_device(drafts).view(5, n), drafter=own.view(5, n, -1))
        step = step._replace(state_rows=on_device(states))
    step = step._replace(
        row_ends=on_device(ends) if any(verified) or not packed else None,
        drafter=step.drafter if with_drafter else None,
        drafter_has_probs=packed,
    )
    chosen = rng.permutation(size)[: rng.integers(1, size + 1)].tolist()
    by_kernel = measured(step, chosen, programs=programs)
    by_torch = measured(step, chosen, probabilities)

    assert torch.equal(step.logits, logits)
    for place, request in enumerate(chosen):
        for slot in range(verified[request] + 1):
            row, at = logits[ends[request] - verified[request] - 1 + slot], (place, slot)
            assert_top_is_right(by_kernel, at, row)
            np.testing.assert_allclose(by_torch.top_probs[at], by_kernel.top_probs[at], **NEAR)
            for found in (by_kernel, by_torch):
                assert (found.drafter is None) == (step.drafter is None)
                if slot < len(emitted[request]):
                    truth = softmax(row)[emitted[request][slot]]
                    np.testing.assert_allclose(found.emitted[at], truth, **NEAR)
                if slot == verified[request]:
                    continue
                index = starts[request] + slot
                np.testing.assert_allclose(found.draft[at], softmax(row)[drafts[index]], **NEAR)
                if found.drafter is not None:
                    truth = softmax(own[index])[drafts[index]]
                    np.testing.assert_allclose(found.drafter[at], truth, **NEAR)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_broken_row_is_unknown_and_spares_its_neighbours(dtype):
    logits = random_rows(np.random.default_rng(0), 4, 5000, dtype, "plain")
    logits[0, 4500], logits[1, 3], logits[2] = torch.nan, torch.inf, -torch.inf
    sampled = torch.zeros(4, 1, dtype=torch.int64, device=DEVICE)
    found = measured(Verification(logits, sampled), range(4))
    assert np.isnan(found.emitted[:3]).all() and np.isnan(found.top_probs[:3]).all()
    assert ((found.top_ids >= 0) & (found.top_ids < 5000)).all()
    assert_top_is_right(found, (3, 0), logits[3])


def test_the_largest_vocabulary_in_a_row_that_starts_past_32_bits():
    vocabulary, stride = 262_144, 2**31 + 8
    # Pages that are never written take no memory on a CPU.
    store = torch.empty(stride + vocabulary, dtype=torch.bfloat16, device=DEVICE)
    logits = store.as_strided((2, vocabulary), (stride, 1))
    logits[1] = random_rows(np.random.default_rng(0), 1, vocabulary, torch.bfloat16, "plain")
    logits[1, -1] = 20
    sampled = torch.tensor([[0], [vocabulary - 1]], device=DEVICE)
    found = measured(Verification(logits, sampled), [1])
    assert_top_is_right(found, (0, 0), logits[1])
    assert found.top_ids[0, 0, 0] == vocabulary - 1
    assert found.emitted[0, 0] == found.top_probs[0, 0, 0]


@pytest.mark.parametrize("kind", [V1, V2])
def test_both_runners_record_the_same_with_either_kernel(kind, monkeypatch):
    one, other, unasked = worker_id(0, "probs"), worker_id(1, "probs"), worker_id(2)
    recorded = {}
    for name in ("triton", "torch"):
        monkeypatch.setenv(measurer.KERNEL_VARIABLE, name)
        probed = Probed(kind(DEVICE, 3, 64, torch.float32))
        assert probed.adapter.measurer.kernel_name == name, probed.adapter.measurer.why_no_triton
        probed.step(Turn(one, 0, [], [1]), Turn(unasked, 0, [], [2]), Turn(other, 0, [], [3]))
        probed.step(
            Turn(unasked, 1, [4], [5]),
            Turn(other, 1, [6, 7, 8], [6, 9]),
            Turn(one, 1, [10], [10, 11]),
        )
        if probed.device.runs_behind:
            torch.accelerator.synchronize()
        recorded[name] = [round_["probs"] for round_ in probed.rounds()]
    assert sum(probs is not None for probs in recorded["triton"]) == 4
    for ours, theirs in zip(recorded["triton"], recorded["torch"], strict=True):
        assert (ours or {}).keys() == (theirs or {}).keys()
        for name in ours or ():
            np.testing.assert_allclose(ours[name], theirs[name], **NEAR)

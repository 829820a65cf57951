import torch
from hypothesis import given
from hypothesis import strategies as st

from specviz.probe.bundle import Bundle
from specviz.probe.device import Cpu


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from([torch.int32, torch.int64]))
    shape = draw(st.lists(st.integers(0, 3), min_size=1, max_size=2))
    limits, seeded = torch.iinfo(dtype), torch.Generator().manual_seed(draw(st.integers(0, 99)))
    store = torch.randint(limits.min, limits.max, (*shape, 3), dtype=dtype, generator=seeded)
    return store[..., 1].contiguous() if draw(st.booleans()) else store[..., 1]


@given(st.dictionaries(st.sampled_from("abcd"), tensors(), min_size=1))
def test_each_tensor_arrives_as_it_was_when_bundled(named):
    before = {name: (tensor.shape, tensor.tolist()) for name, tensor in named.items()}
    bundle = Bundle(Cpu(), named)
    for tensor in named.values():
        tensor.fill_(7)
    assert {name: (array.shape, array.tolist()) for name, array in bundle.read().items()} == before

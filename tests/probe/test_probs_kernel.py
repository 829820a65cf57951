"""The Triton kernel of the `probs` level: its results, its compilation, and torch in its place."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace as Fields

import pytest
import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget

from benchmarks.stand_in import V1, V2, Probed, Turn, worker_id
from specviz.probe import measurer, probs_kernel, probs_triton
from specviz.probe.device import Cpu
from specviz.probe.probabilities import Verification

pytestmark = [
    pytest.mark.xdist_group("kernel"),
    pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION"),
]

TARGETS = {
    "gfx942": GPUTarget("hip", "gfx942", 64),
    "gfx950": GPUTarget("hip", "gfx950", 64),
    "sm_90": GPUTarget("cuda", 90, 32),
}
CPU, ASKING = torch.device("cpu"), worker_id(0, "probs")
either_runner = pytest.mark.parametrize("kind", [V1, V2])


def test_results_equal_plain_arithmetic():
    interpret = {} if torch.cuda.is_available() else {"TRITON_INTERPRET": "1"}
    checks = Path(__file__).with_name("kernel_checks.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", checks]
    done = subprocess.run(command, env=os.environ | interpret, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class AbsentGpu:
    """A Triton driver under which kernels are really compiled, and launches only counted."""

    def __init__(self, target):
        self.target, self.binaries, self.launches = target, [], 0
        self.utils = Fields(
            load_binary=self._load,
            unload_module=lambda module: None,
            get_device_properties=lambda device: {"max_shared_mem": 64 << 10},
        )

    def _load(self, name, binary, shared, device):
        self.binaries.append(binary)
        return "module", "function", 0, 0, 1024

    def _launch(self, *arguments):
        self.launches += 1

    def launcher_cls(self, source, metadata):
        return self._launch

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


@pytest.fixture(scope="module")
def cache_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.fixture
def gpu(request, monkeypatch, cache_folder):
    absent = AbsentGpu(TARGETS[getattr(request, "param", "gfx942")])
    monkeypatch.setenv("TRITON_CACHE_DIR", str(cache_folder))
    monkeypatch.setattr(triton.runtime.driver, "_active", absent)
    yield absent
    # A kernel that outlives the test must not ask the real driver to unload it.
    for compiled, *_ in probs_kernel.summarise.device_caches.values():
        for kernel in compiled.values():
            kernel.module = None
    probs_kernel.summarise.device_caches.clear()


@pytest.mark.parametrize("gpu", TARGETS, indirect=True)
def test_one_binary_serves_every_step(gpu):
    for size, width, vocabulary, dtype, integer in [
        (1, 1, 1, torch.float32, torch.int32),
        (16, 16, 4096, torch.bfloat16, torch.int64),
        (3, 5, 50_001, torch.float16, torch.int64),
    ]:
        logits = torch.empty(size * width, vocabulary + 1, dtype=dtype)[:, 1:]
        tokens, rows = torch.empty(size, width, dtype=integer), torch.arange(size)
        drafter = torch.empty(size, width, vocabulary)
        for step in (
            Verification(logits, tokens),
            Verification(logits, tokens, rows.to(integer), tokens, rows, drafter),
        ):
            probs_triton.measure(Cpu(), ["id"] * size, rows, step)
    (binary,) = gpu.binaries
    assert binary.startswith(b"\x7fELF")
    assert gpu.launches == 6


def test_vllms_monitor_of_late_compilation_misses_only_the_one_at_arming(gpu, monkeypatch):
    seen = []
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", lambda **_: seen.append(1))
    monkeypatch.setenv(measurer.KERNEL_VARIABLE, "triton")
    measurer.ProbsMeasurer(CPU)
    assert (len(gpu.binaries), seen) == (1, [])
    probs_kernel.summarise.device_caches.clear()
    step = Verification(torch.empty(1, 8), torch.tensor([[0]]))
    probs_triton.measure(Cpu(), ["id"], torch.tensor([0]), step)
    assert seen == [1]


@pytest.mark.parametrize(
    ("asked", "fault", "reason"),
    [
        ("", None, "the device is of type cpu"),
        (" Torch", None, "SPECVIZ_PROBS_KERNEL is torch"),
        ("trition", None, "neither triton nor torch"),
        ("triton", "get_current_target", "ZeroDivisionError"),
        ("triton", "_launch", "ZeroDivisionError"),
        # This driver's launches do nothing, so the results are wrong.
        ("triton", None, "disagrees with torch"),
    ],
)
def test_torch_serves_and_the_reason_is_kept(gpu, asked, fault, reason, monkeypatch):
    monkeypatch.setenv(measurer.KERNEL_VARIABLE, asked)
    if fault:
        monkeypatch.setattr(gpu, fault, lambda *_: 1 / 0)
    probed = Probed(V2("cpu", 3, 64, torch.float32))
    probed.step(Turn(ASKING, 0, [], [9]))
    assert probed.adapter.measurer.kernel_name == "torch"
    assert reason in probed.adapter.measurer.why_no_triton
    (found,) = probed.rounds()[0]["probs"]["emitted_probs"]
    assert found == pytest.approx(probed.runner.logits.softmax(-1)[0, 9].item(), rel=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"logits": torch.empty(2, 8, dtype=torch.float64)},
        {"sampled": torch.empty(1, 2, dtype=torch.int64, device="meta")},
        {"row_ends": torch.empty(0, dtype=torch.int32)},
        {"drafts": torch.tensor([1, 2]), "drafter": torch.empty(1, 8)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_tensor_that_the_kernel_would_misread_is_refused(gpu, change):
    step = Verification(torch.empty(2, 8), torch.tensor([[0, 1]]))._replace(**change)
    with pytest.raises((TypeError, ValueError)):
        probs_triton.measure(Cpu(), ["id"], torch.tensor([0]), step)
    assert not gpu.launches


class DeviceWork(TorchDispatchMode):
    """Counts torch's operators, but for those that only view or reserve memory."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if not operator.is_view and name != "empty":
            self.counts[name] += 1
        return operator(*args, **(kwargs or {}))


@either_runner
@pytest.mark.parametrize(("level", "launches", "copies"), [("tokens", 0, 1), ("probs", 1, 2)])
def test_what_a_step_asks_of_the_device(gpu, kind, level, launches, copies, monkeypatch):
    monkeypatch.setenv(measurer.KERNEL_VARIABLE, "triton")
    monkeypatch.setattr(measurer, "compile_and_check", lambda device: probs_triton.measure)
    probed = Probed(kind("cpu", 3, 64, torch.bfloat16))
    ids = [worker_id(0), worker_id(1, level)]
    probed.step(*(Turn(one, 0, [], [9]) for one in ids))
    scheduled = probed.runner.load([Turn(one, 1, [1, 2, 3], [1, 4]) for one in ids])
    gpu.launches = 0
    with DeviceWork() as work:
        probed.runner.run(scheduled)
    # On a CPU, a copy to the host is a clone.
    assert (work.counts, gpu.launches) == ({"cat": 1, "clone": copies}, launches)
    assert probed.capture.queued == 2


@either_runner
def test_logits_with_no_columns_cost_only_the_probabilities_and_say_why(kind):
    probed = Probed(kind("cpu", 3, 0, torch.bfloat16))
    for position in range(30):
        probed.step(Turn(ASKING, position, [], [9]))
    assert [round_["probs"] for round_ in probed.rounds()] == [None] * 30
    (reason,) = (record["reason"] for record in probed.records if record["kind"] == "no_probs")
    assert "vLLM makes no logits" in reason
    assert not probed.capture.faults

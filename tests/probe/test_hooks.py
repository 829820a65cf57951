"""The probe's hooks under conditions that only a GPU engine would bring about.

These need torch and msgspec but not vLLM, and run on a real GPU when torch sees one.
"""

import contextlib

import pytest
import torch

from benchmarks.stand_in import V1, V2, Probed, Turn, worker_id
from specviz import wire
from specviz.probe import capture, probabilities
from specviz.probe.device import Cpu
from specviz.wire import frames, round_arrays

N, VOCABULARY = 4, 64
A, B = worker_id(0), worker_id(1, "probs")
on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
either_runner = pytest.mark.parametrize("kind", [V1, V2])
any_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_gpu)])
SCRIPT = [
    [Turn(A, 0, [], [10]), Turn(B, 0, [], [20])],
    [Turn(B, 1, [21, 22, 23, 24], [21, 22, 30]), Turn(A, 1, [11, 12], [11, 12, 13])],
    [Turn(A, 4, [], [14]), Turn(B, 4, [31, 32, 33], [40])],
]


class LateDevice(Cpu):
    """Reaches no mark and lands no copy until told to. Until then a copy holds rubbish."""

    runs_behind = True

    def __init__(self):
        self.issued, self.done, self.copies = 0, 0, []

    def mark(self):
        self.issued += 1
        return self.issued

    def reached(self, mark):
        return mark <= self.done

    def elapsed_ms(self, start, end):
        assert self.reached(end)
        return float(end - start)

    def to_host(self, tensor):
        host = torch.full_like(tensor, -5)
        self.copies.append((self.issued, host, tensor.clone()))
        return host

    def catch_up(self, to=None):
        self.done = self.issued if to is None else to
        for after_mark, host, values in self.copies:
            if after_mark < self.done:
                host.copy_(values)


class MetaDevice(Cpu):
    def to_device(self, values):
        return torch.tensor(values, device="meta")


def shell(kind, device="cpu", **options):
    runner = kind(device, N, VOCABULARY, torch.float32, **options)
    runner.overwrite = True
    return runner


def settle(device):
    if device == "cuda":
        torch.cuda.synchronize()


def facts(rounds):
    return [(r["id"], r["position"], r["draft_token_ids"], r["sampled_token_ids"]) for r in rounds]


def expected(steps):
    turns = [turn for step in steps for turn in sorted(step, key=lambda turn: turn.id)]
    return [(t.id, t.position, list(t.drafts), list(t.sampled)) for t in turns]


@either_runner
@any_device
def test_rounds_of_varying_length_survive_the_reuse_of_every_buffer(kind, device):
    probed = Probed(shell(kind, device))
    for turns in SCRIPT:
        probed.step(*turns)
    settle(device)
    assert facts(probed.rounds()) == expected(SCRIPT)
    assert [r["drafted"] for r in probed.rounds()] == [0, 0, 4, 2, 3, 0]
    assert not probed.capture.faults


@either_runner
def test_a_step_is_read_only_once_its_copies_have_landed(kind):
    probed = Probed(shell(kind), LateDevice())
    ends = []
    for turns in SCRIPT:
        probed.step(*turns)
        ends.append(probed.device.issued)
    for mark in range(ends[-1] + 1):
        probed.device.catch_up(mark)
        assert facts(probed.rounds()) == expected(SCRIPT[: sum(end <= mark for end in ends)])
    assert not probed.capture.faults


@either_runner
def test_a_device_that_runs_behind_gets_one_mark_for_each_phase(kind):
    probed = Probed(shell(kind), LateDevice())
    probed.step(Turn(A, 0, [], [10]))
    probed.device.catch_up()
    probed.drain.flush()
    assert probed.device.issued == 6
    each_one_ms = dict.fromkeys(("prepare", "verify", "sample", "draft"), 1000)
    assert probed.records[-1]["us"] == each_one_ms | {"probe": 0}
    assert probed.records[-1]["output_us"] == 3000


@either_runner
def test_hooks_read_no_device_value(kind):
    probed = Probed(shell(kind, "meta"), MetaDevice())
    for turns in SCRIPT:
        probed.step(*turns)
    assert not probed.capture.faults
    assert probed.capture.queued == len(SCRIPT)
    assert probed.capture.waiting[-1].probabilities is not None
    # The control: reading these steps is a host read, and does fail.
    assert probed.rounds() == []
    assert "meta" in probed.capture.faults[0]


@contextlib.contextmanager
def syncs_raise():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@on_gpu
@either_runner
def test_on_a_gpu_the_host_runs_ahead_and_phases_are_device_time(kind):
    probed = Probed(shell(kind, "cuda"))
    for turns in SCRIPT:
        probed.step(*turns)
    settle("cuda")
    probed.rounds()
    probed.records.clear()
    scheduled = probed.runner.load(SCRIPT[1])
    probed.runner.forward = lambda: torch.cuda._sleep(2_000_000_000)
    with syncs_raise():
        probed.runner.run(scheduled)
        assert probed.rounds() == []
        with pytest.raises(RuntimeError, match="synchronizing"):
            probed.runner.seq_lens.tolist()
    settle("cuda")
    assert facts(probed.rounds()) == expected(SCRIPT[1:2])
    assert probed.records[0]["us"]["verify"] > sum(probed.records[0]["host_us"].values())
    assert not probed.capture.faults


@either_runner
@any_device
def test_probabilities_are_the_softmax_of_each_slots_logits(kind, device, monkeypatch):
    monkeypatch.setattr(probabilities, "CHUNK_BYTES", 2 * 4 * VOCABULARY)
    probed = Probed(shell(kind, device))
    probed.step(*SCRIPT[0])
    scheduled = probed.runner.load(SCRIPT[1][::-1])
    truth = probed.runner.logits.softmax(-1).cpu()[3:]
    probed.runner.run(scheduled)
    settle(device)
    probs, unasked = (round_["probs"] for round_ in probed.rounds()[2:])
    assert unasked is None
    assert probs["draft_probs"] == pytest.approx(truth[range(4), [21, 22, 23, 24]].tolist(), 1e-3)
    assert probs["emitted_probs"] == pytest.approx(truth[range(3), [21, 22, 30]].tolist(), 1e-3)
    assert probs["top_token_ids"] == truth[:4].topk(5).indices.tolist()


def adaptive_rounds(device):
    probed = Probed(shell(V2, device, adaptive=True))
    other = worker_id(2, "probs")
    probed.step(
        Turn(B, 0, [], [20], confidence=[0.9, 0.8, 0.2, 0.1]),
        Turn(other, 0, [], [50], confidence=[0.25, 0.5, 0.5, 0.5]),
    )
    probed.step(
        Turn(other, 1, [51, 52, 53, 54], [60], verified=0),
        Turn(B, 1, [21, 22, 23, 24], [21, 22, 30], verified=2),
    )
    settle(device)
    return probed.rounds()[2:][::-1]


@any_device
def test_adaptive_verification_keeps_unverified_drafts_and_each_requests_confidence(device):
    unseen, partly = adaptive_rounds(device)
    assert (unseen["drafted"], unseen["verified"], unseen["position"]) == (4, 0, 1)
    assert (partly["drafted"], partly["verified"], partly["position"]) == (4, 2, 1)
    assert partly["draft_token_ids"] == [21, 22, 23, 24]
    assert len(partly["probs"]["draft_probs"]) == 2
    assert partly["probs"]["confidence"] == pytest.approx([0.9, 0.8, 0.2, 0.1])
    assert unseen["probs"]["confidence"] == [0.25, 0.5, 0.5, 0.5]


@either_runner
def test_memory_is_bounded_and_drops_are_counted_when_the_device_stalls(kind, monkeypatch):
    monkeypatch.setattr(capture, "MAX_WAITING_STEPS", 8)
    probed = Probed(shell(kind), LateDevice())
    for position in range(20):
        probed.step(Turn(A, position, [], [position]))
    assert len(probed.capture.waiting) == 8 + 1
    probed.device.catch_up()
    assert [r["position"] for r in probed.rounds()] == list(range(8))
    assert probed.records[0] == {"kind": "trouble", "faults": [], "dropped": 12, "given_up": False}


@either_runner
@pytest.mark.parametrize("broken", ["mark", "to_host"])
def test_a_fault_costs_one_step_and_never_reaches_the_engine(kind, broken, monkeypatch):
    probed = Probed(shell(kind))
    probed.step(*SCRIPT[0])
    with monkeypatch.context() as patch:
        patch.setattr(probed.device, broken, lambda *_: 1 / 0)
        assert probed.step(*SCRIPT[1]).sampled_token_ids is probed.runner.sampled
    probed.step(*SCRIPT[2])
    assert facts(probed.rounds()) == expected([SCRIPT[0], SCRIPT[2]])
    assert "ZeroDivisionError" in probed.records[0]["faults"][0]
    assert probed.records[0]["dropped"] == 1


def readers_of(probed, kind):
    data = b"".join(probed.frames)
    pairs = zip(frames.spans(data), frames.decode(data), strict=True)
    return [reader.decode() for (_, _, reader), record in pairs if record["kind"] == kind]


def test_a_fault_in_probabilities_costs_only_them_and_is_told_only_to_those_who_asked(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("no room")

    monkeypatch.setattr(probabilities, "measure", exhausted)
    probed, bystander = Probed(shell(V2)), worker_id(0, secret="another")
    for number in range(capture.MAX_FAULTS + 5):
        probed.step(Turn(worker_id(number, "probs"), 0, [], [1]), Turn(bystander, number, [], [2]))
    assert len(probed.rounds()) == 2 * (capture.MAX_FAULTS + 5)
    assert {"kind": "no_probs", "reason": "no room"} in probed.records
    assert set(readers_of(probed, "no_probs")) == {wire.reader_tag("secret")}
    assert not readers_of(probed, "trouble")


def test_a_request_that_cannot_be_read_troubles_only_its_own_reader():
    probed, bystander = Probed(shell(V2)), worker_id(0, secret="another")
    scheduled = probed.runner.load([Turn(A, 0, [], [1]), Turn(bystander, 0, [], [2])])
    del scheduled.scheduled_new_reqs[0].num_computed_tokens
    probed.runner.run(scheduled)
    assert [r["id"] for r in probed.rounds()] == [bystander]
    assert readers_of(probed, "trouble") == [wire.reader_tag("secret")]


def test_faults_that_come_now_and_then_never_turn_the_probe_off(monkeypatch):
    probed = Probed(shell(V1))
    for position in range(0, 4 * capture.MAX_FAULTS, 2):
        probed.step(Turn(A, position, [], [1]))
        probed.drain.flush()
        with monkeypatch.context() as patch:
            patch.setattr(probed.device, "mark", lambda: 1 / 0)
            probed.step(Turn(A, position + 1, [], [1]))
    assert len(probed.rounds()) == 2 * capture.MAX_FAULTS
    assert len(probed.capture.faults) == capture.MAX_FAULTS


@either_runner
def test_a_frame_holds_nothing_of_other_requests_or_of_unused_buffers(kind):
    probed, theirs = Probed(shell(kind)), worker_id(0, secret="another")
    probed.step(Turn(B, 0, [], [20]), Turn(theirs, 0, [], [61]))
    probed.step(Turn(B, 1, [21], [30]), Turn(theirs, 1, [61, 62, 63], [61, 62, 63, 60]))
    probed.drain.flush()
    records = frames.decode(b"".join(probed.frames))
    (last,) = round_arrays.unpack([r for r in records if r.get("ids") == [B]][-1])
    assert last["sampled_token_ids"].tolist() == [30] + [0] * (len(last["top_probs"]) - 1)
    assert not last["top_token_ids"][1:].any()


def test_the_probe_gives_up_after_repeated_faults(monkeypatch):
    probed = Probed(shell(V1))
    monkeypatch.setattr(probed.device, "mark", lambda: 1 / 0)
    for position in range(capture.MAX_FAULTS + 5):
        probed.step(Turn(A, position, [], [1]))
    probed.drain.flush()
    assert len(probed.records[0]["faults"]) == capture.MAX_FAULTS
    assert probed.records[0]["given_up"]


@pytest.mark.parametrize("share", [False, True])
def test_other_clients_are_recorded_only_when_the_owner_shares(share):
    probed = Probed(shell(V2), share=share)
    probed.step(Turn("chatcmpl-theirs", 0, [], [9]), Turn(A, 0, [], [10]))
    assert [r["id"] for r in probed.rounds()] == [A, "chatcmpl-theirs"][: 1 + share]
    assert probed.records[-1]["batch_size"] == 2


def test_dummy_runs_of_an_idle_rank_leave_no_record():
    probed = Probed(shell(V2))
    probed.runner.execute_model(probed.runner.load(SCRIPT[0]), dummy_run=True)
    probed.runner.speculator.propose()
    assert not probed.capture.waiting


@either_runner
def test_slots_given_to_a_new_request_are_padding(kind):
    probed = Probed(shell(kind))
    probed.step(Turn(A, 0, [0, 0, 0, 0], [10]))
    probed.step(Turn(A, 1, [0, 0, 0, 0], [11]))
    assert [(r["padded"], r["drafted"]) for r in probed.rounds()] == [(True, 4), (False, 4)]


def test_a_finished_request_leaves_nothing_behind():
    probed = Probed(shell(V2))
    probed.step(*SCRIPT[0])
    probed.step(finished=[A, B, "chatcmpl-theirs"])
    probed.drain.flush()
    assert sorted(probed.records[-1]["rows"]) == sorted([[A], [B]])
    assert not probed.capture.wanting_probs

"""What a job sends, and what it does about faults that a real engine cannot be made to have."""

from types import SimpleNamespace

import pytest

from specviz.engine import server_facts
from specviz.engine.recording import Recording
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep import measuring
from specviz.errors import EngineError
from tests.sweep.kit import GPU, created


@pytest.fixture
def measure(tmp_path, monkeypatch):
    def run(fault=lambda recording, concurrency: None, resolved_method="baseline", **fields):
        seen = SimpleNamespace(starts=0, sent=[], done=[], failed={}, warnings=[])

        class Engine:
            endpoint, warnings = None, ()

            def __init__(self, *_):
                seen.starts += 1

            def __enter__(self):
                return self

            def __exit__(self, *_):
                pass

            def wait(self, _):
                return self.endpoint

            def progress(self):
                return SimpleNamespace(seconds=1)

            def explained(self, _):
                return EngineError("vLLM stopped. Out of memory.")

        def send(recording, prompts, sampling, level, concurrency, extra, traffic):
            seen.sent.append((len(prompts), sampling.max_tokens, level, concurrency, extra))
            recording.answered = len(prompts)
            fault(recording, concurrency)

        def report(kind, **facts):
            seen.done += [facts["file"]] if kind == "done" else []
            seen.warnings += [facts["text"]] if kind == "warning" else []
            seen.failed |= dict.fromkeys(facts.get("files", ()), facts.get("cause"))

        monkeypatch.setattr(measuring, "LaunchedEngine", Engine)
        header = {"method": resolved_method, "resolved": {}}
        server = SimpleNamespace(probe_error=None, header_fields=header)
        monkeypatch.setattr(server_facts, "describe_now", lambda _: server)
        monkeypatch.setattr(Recording, "send", send)
        sweep = folders.read(created(tmp_path, **fields))
        job = sweep.jobs[0]
        measuring.Measurer(tmp_path, sweep, job, report).run(sweep.cells(job), GPU, {})
        return seen

    return run


def test_each_load_is_warmed_once_and_no_two_passes_share_a_cache(measure):
    seen = measure(concurrency="1,4")
    assert [sent[:4] for sent in seen.sent] == [
        (1, 32, "tokens", 1), (8, 256, "tokens", 1), (4, 32, "tokens", 4), (8, 256, "tokens", 4),
        (8, 256, "tokens", 1), (8, 256, "tokens", 4), (8, 256, "probs", 1),
    ]  # fmt: skip
    assert len({sent[4]["cache_salt"] for sent in seen.sent}) == len(seen.sent)
    assert seen.starts == 1


def test_a_baseline_that_speculates_is_not_measured(measure, tmp_path):
    with pytest.raises(
        EngineError, match="to be a baseline, but vLLM runs org/target with EAGLE-3"
    ):
        measure(resolved_method="eagle3")
    assert not list(tmp_path.glob("*.specviz"))


def test_a_load_that_kills_the_engine_fails_alone_and_costs_one_start(measure):
    def die(_, concurrency):
        if concurrency == 4:
            raise EngineError("The server ended an answer early.")

    seen = measure(die, concurrency="1,4,8", reference=False)
    assert (seen.starts, len(seen.done)) == (2, 4)
    assert list(seen.failed.values()) == ["vLLM stopped. Out of memory."] * 2
    assert all(".c4." in file for file in seen.failed)


@pytest.mark.parametrize(("refused", "done", "failed"), [(1, 1, 0), (8, 0, 1)])
def test_refusals_are_warned_of_and_fail_a_cell_only_when_all_are(measure, refused, done, failed):
    def refuse(recording, _):
        recording.refusals.extend(["Too long."] * refused)

    seen = measure(refuse, repeats=1, reference=False)
    assert (len(seen.done), len(seen.warnings), len(seen.failed)) == (done, done, failed)
    assert seen.starts == 1

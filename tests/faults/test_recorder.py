"""The recorder's client processes, its output file, and what it says of them."""

import asyncio
import itertools
import json
import os
import signal
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

import specviz
from specviz.cli import main, record
from specviz.engine import client_pool, installation
from specviz.engine.endpoint import Endpoint
from specviz.engine.failures import describe_causes
from specviz.engine.follower import Follower
from specviz.engine.launch import LaunchedEngine
from specviz.engine.recording import Recording
from specviz.engine.saving import SavedRecording
from specviz.engine.spec import make_spec
from specviz.errors import SpecvizError
from specviz.metrics import latency
from specviz.prompts import Prompt, Sampling
from specviz.trace.header import ClientLoad, Header
from specviz.wire import spool
from tests.faults.conftest import alive, wait_for
from tests.faults.test_kills import disk_full_at
from tests.proxy import proxy_to

SHORT, ENDLESS = Sampling(raw=True, max_tokens=4), Sampling(raw=True, max_tokens=10**6)


@pytest.fixture
def endpoint(faulty):
    with LaunchedEngine(make_spec(model="m"), installation.require()) as engine:
        yield engine.wait()


def prompts(*texts):
    return [Prompt(turns=(text,)) for text in texts]


def clients():
    found = psutil.Process().children()
    return [one for one in found if alive(one.pid) and "client_process" in one.cmdline()[-1]]


def once_answering(recording, act):
    def wait_and_act():
        wait_for(lambda: len(recording.rows().rounds) > 3)
        act()

    threading.Thread(target=wait_and_act, daemon=True).start()


def test_several_processes_send_each_prompt_once_and_are_used_again(endpoint):
    client_pool.stop_idle()
    recording = Recording(endpoint, client_processes=3)
    texts = [f"prompt {number}" for number in range(11)]
    recording.send(prompts(*texts), SHORT, concurrency=4)
    started = set(clients())
    recording.send(prompts("last"), SHORT)
    trace = recording.trace()
    assert sorted(trace.requests["prompt"]) == sorted([*texts, "last"])
    assert trace.requests["request_id"].is_unique
    assert (trace.header.complete, len(trace.rounds)) == (True, 2 * 12)
    assert trace.header.client.processes == len(started) == 3
    assert set(clients()) == started


def test_a_cancel_while_a_client_starts_leaves_it_for_the_next_load(endpoint):
    client_pool.stop_idle()
    for _ in range(2):
        recording = Recording(endpoint)
        recording.cancel()
        recording.send(prompts("go on"), ENDLESS)
    assert len(clients()) == 1
    client_pool.stop_idle()
    assert not clients()


def test_a_load_balancers_cookie_goes_with_every_request(endpoint):
    with proxy_to(endpoint.url, sticky=True) as url:
        recording = Recording(Endpoint(url))
        recording.send(prompts("a", "b"), SHORT)
    assert len(recording.trace().rounds) == 4


def test_a_reader_catches_up_with_a_spool_that_grows_faster_than_it_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "READ_BYTES", 40)
    writer, status, seen = spool.Writer(tmp_path, 0), {"instance": "0"}, []
    status["cursors"], numbers = {"0": spool.end(tmp_path, 0)}, itertools.count()

    def keep_and_write_more(*records):
        seen.extend(record["n"] for record in records)
        writer.append([spool.encode({"n": next(numbers)}) for _ in range(5)])

    keep_and_write_more()
    client = SimpleNamespace(endpoint=Endpoint("", spool=tmp_path))
    asyncio.run(Follower(client, status, "secret", False, keep_and_write_more).catch_up())
    assert seen == list(range(10))


def test_a_client_that_was_held_up_is_reported(endpoint):
    client_pool.stop_idle()
    recording = Recording(endpoint, poll_s=0.05)

    def hold_up():
        (client,) = clients()
        client.suspend()
        time.sleep(1)
        client.resume()
        recording.cancel()

    once_answering(recording, hold_up)
    recording.send(prompts("go on"), ENDLESS)
    header = recording.trace().header
    assert header.client.longest_stall_ms > 900
    assert "client may have been the limit" in latency.client_limit(header)


def test_only_a_client_that_stalls_or_is_busy_is_blamed():
    def blamed(**load):
        return latency.client_limit(Header(client=ClientLoad(**load))) is not None

    assert not blamed(longest_stall_ms=30, stalled_share=0.01, busy_share=0.5)
    assert blamed(busy_share=0.9) and blamed(stalled_share=0.1)
    assert latency.client_limit(Header()) is None


def test_a_killed_client_ends_the_run_with_its_rounds(endpoint):
    client_pool.stop_idle()
    recording = Recording(endpoint, poll_s=0.05)
    once_answering(recording, lambda: os.kill(clients()[0].pid, signal.SIGKILL))
    with pytest.raises(SpecvizError, match="client processes died"):
        recording.send(prompts("go on"), ENDLESS)
    assert len(recording.trace().rounds) > 3
    again = Recording(endpoint)
    again.send(prompts("hi"), SHORT)
    assert again.trace().header.complete


@pytest.mark.parametrize("earlier", [False, True])
def test_two_recorders_with_one_output_keep_both_runs(endpoint, tmp_path, earlier):
    out = tmp_path / "run.specviz"
    if earlier:
        out.write_bytes(b"to be replaced")
    recordings = {text: SavedRecording(endpoint, out) for text in ("first", "second")}
    for text, recording in recordings.items():
        recording.send(prompts(text), SHORT)
        recording.save()
    for recording in recordings.values():
        recording.close()
    kept = {path.name: specviz.load(path).request(0)["prompt"] for path in tmp_path.iterdir()}
    assert kept == {"run.specviz": "first", "run.1.specviz": "second"}


def test_a_disk_that_is_full_from_the_start_names_the_file(tmp_path):
    with pytest.raises(SpecvizError, match=r"Cannot write .*run.specviz.journal"), disk_full_at(5):
        SavedRecording(Endpoint("http://127.0.0.1:1"), tmp_path / "run.specviz")
    assert not list(tmp_path.iterdir())


def command(endpoint, out, *texts):
    words = ["record", "--url", endpoint.url, "--raw", "--max-tokens", "8", "-o", str(out)]
    return words + [word for text in texts for word in ("--prompt", text)]


@pytest.mark.parametrize(("last", "code"), [("hi", 2), ("broken", 1)])
def test_every_cause_of_failed_requests_is_named(endpoint, tmp_path, capsys, last, code):
    texts = ["too long", "bad schema", "too long", last]
    assert main(command(endpoint, tmp_path / "run.specviz", *texts)) == code
    said = capsys.readouterr().err
    assert "3 of 4 requests failed" in said
    assert "2 requests: The server refused the request: This model's maximum" in said
    assert "1 request: The server refused the request: The schema is not valid." in said
    assert ("Internal error" in said) == (last == "broken")


def test_messages_that_differ_only_in_numbers_are_one_cause():
    assert describe_causes(["It has 600 tokens.", "It has 7000 tokens."]) == "It has 600 tokens."
    assert "has 2 other causes" in describe_causes(list("abcdefghij"))


def test_a_long_run_is_not_loaded_for_its_summary(endpoint, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(record, "MOST_SUMMARISED_ROUNDS", 3)
    words = command(endpoint, tmp_path / "run.specviz", "hi")
    assert main(words) == 0
    assert f"specviz summary {tmp_path}" in capsys.readouterr().out
    assert main([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rounds"] == 4

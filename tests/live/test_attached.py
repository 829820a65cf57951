"""`specviz serve` and `doctor` where only vLLM is installed, and readers that attach to it."""

import asyncio
import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sysconfig
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import aiohttp
import psutil
import pytest
from streamlit.testing.v1 import AppTest

import specviz
from specviz import wire
from specviz.cli import main
from specviz.engine import client, installation
from specviz.engine.endpoint import Endpoint
from specviz.engine.launch import free_port
from specviz.engine.recording import PATIENCE_S, Recording
from specviz.engine.spec import make_spec
from specviz.engine.workbench import Workbench
from specviz.figures.explore.player import player_data
from specviz.library import saved_runs
from specviz.metrics import client_times, provenance
from specviz.metrics.summary import summarise
from specviz.prompts import Prompt, Sampling
from specviz.trace.model import Trace
from tests.engines import (
    Setup,
    assert_faithful,
    assert_rounds_rebuild_output,
    fitted,
    outputs_of,
    record,
)
from tests.prepare import SMALL
from tests.product.json_keys import lost_keys
from tests.profilers.real import assert_operators_of_each_phase, assert_samples_follow_the_steps
from tests.proxy import proxy_to
from tests.released import released_command
from tests.vllm_envs.bare import vllm_only_environment

pytestmark = [pytest.mark.engine, pytest.mark.xdist_group("attached")]

KEY = secrets.token_hex(12)
LOOKUP = make_spec(
    model=SMALL, method="ngram", n=4, speculative={"prompt_lookup_min": 1, "prompt_lookup_max": 3}
)
TEMPLATE = "{{ messages[-1].content }}{{ ' Think:' if enable_thinking else ' Answer:' }}"
REPEATING = {"prompts": ["red fish, blue fish, one fish, two fish, red"], "raw": True}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return vllm_only_environment(tmp_path_factory.mktemp("bare"), installation.require().python)


@pytest.fixture(scope="module")
def server(bare, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    flags = ["--host", "127.0.0.1", "--port", str(port), "--api-key", KEY]
    flags += ["--worker-extension-cls", "saboteur.Extension", "--chat-template", TEMPLATE]
    flags += shlex.split(wire.NO_KERNEL_PROFILER.partition("Start it with ")[2])
    spec = fitted(LOOKUP, Setup(), flags, {"TEST_FAULT_FILE": str(folder / "fault")})
    # As in vLLM's images, there is no py-spy until a test installs one.
    path = [place for place in os.get_exec_path() if not shutil.which("py-spy", path=place)]
    command = [bare / "specviz", "serve", *spec.serve_args(), "--share-rounds"]
    env = os.environ | spec.env | {"PATH": os.pathsep.join(path)}
    process = subprocess.Popen(command, env=env, cwd=folder, start_new_session=True)
    url = f"http://127.0.0.1:{port}"
    try:
        while fetch(url, "/health")[0] != 200:
            assert process.poll() is None
            time.sleep(0.5)
        endpoint, fault = Endpoint(url, KEY), folder / "fault"
        yield SimpleNamespace(url=url, endpoint=endpoint, fault=fault, pid=process.pid)
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def fetch(url, path, body=None, key=None):
    headers = {"Content-Type": "application/json"} | (
        {"Authorization": f"Bearer {key}"} if key else {}
    )
    data = None if body is None else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(urllib.request.Request(url + path, data, headers)) as response:
            return response.status, json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        return error.code, None
    except OSError:
        return None, None


def test_the_environment_holds_none_of_the_apps_libraries(bare, tmp_path):
    names = ("pandas", "pyarrow", "streamlit", "plotly", "vllm")
    code = f"import importlib.util as u; print(*[n for n in {names} if u.find_spec(n)])"
    assert subprocess.check_output([bare / "python", "-c", code], cwd=tmp_path).split() == [b"vllm"]


def test_a_draft_length_that_varies_by_round(server):
    trace = record(server.endpoint, **REPEATING, max_tokens=24)
    assert_faithful(trace)
    assert (trace.header.source, trace.header.method) == ("attached", "ngram")
    later = trace.rounds_of(0)[1:]
    assert len({round_["drafted"] for round_ in later}) > 1
    assert all(len(round_["draft_token_ids"]) == round_["drafted"] for round_ in later)


@pytest.mark.parametrize(("thinking", "ending"), [(True, "Hi Think:"), (False, "Hi Answer:")])
def test_thinking_reaches_the_chat_template(server, thinking, ending):
    trace = record(server.endpoint, ["Hi"], thinking=thinking, max_tokens=1)
    assert player_data(trace)["rendered_prompt"].endswith(ending)


def test_a_seed_repeats_a_sampled_answer(server):
    hot = {"raw": True, "temperature": 1.5, "top_k": 50, "top_p": 0.99, "max_tokens": 4}
    first, again, other = (
        outputs_of(record(server.endpoint, ["A"], seed=seed, **hot)) for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    "path", ["status", "frames", "records", "tokens", "profile", "profile/stop"]
)
def test_every_route_demands_the_servers_key(server, path):
    route, body = f"{wire.ROUTE}/{path}", None if path == "status" else {}
    assert [fetch(server.url, route, body, key)[0] for key in (None, "wrong")] == [401, 401]
    assert fetch(server.url, route, body, KEY)[0] == (200 if body is None else 400)


def test_record_takes_the_key_from_the_environment_and_never_writes_it(
    server, tmp_path, monkeypatch, capsys
):
    (tmp_path / "prompts.jsonl").write_text('{"prompt": "Hi"}\n{"prompt": "Bye"}\n')
    out = tmp_path / "run.specviz"
    command = ["record", "--url", server.url, "--prompts", str(tmp_path / "prompts.jsonl")]
    command += ["--max-tokens", "4", "-o", str(out), "--json"]
    assert main(command) == 2
    assert "SPECVIZ_API_KEY" in capsys.readouterr().err
    monkeypatch.setenv("SPECVIZ_API_KEY", KEY)
    assert main([*command, "--method", "eagle3"]) == 2
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["output_tokens"] == 8
    assert KEY not in specviz.load(out).header.model_dump_json()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["prompts.jsonl", "run.specviz"]


def test_several_readers_and_a_slow_one_each_get_their_own_rounds(server):
    def read(text, poll_s):
        recording = Recording(server.endpoint, poll_s=poll_s)
        recording.send([Prompt(turns=(text,))], Sampling(raw=True, max_tokens=8))
        return Trace.from_rows(recording.rows())

    with ThreadPoolExecutor() as pool:
        traces = list(pool.map(read, ["a b c", "1 2 3", "x y z"], [0.02, 0.02, 600]))
    for trace in traces:
        assert_rounds_rebuild_output(trace)
        assert len(trace.requests) == 1
    assert max(trace.steps["batch_size"].max() for trace in traces) > 1


def test_a_reader_whose_connection_keeps_dropping_loses_nothing(server, monkeypatch):
    read, dropped = aiohttp.ClientResponse.read, []

    async def lose_every_other_answer(response, *args, **kwargs):
        data = await read(response, *args, **kwargs)
        if response.url.path == wire.FRAMES_ROUTE and b"rounds" in data:
            dropped.append(len(dropped) % 2 == 0)
            if dropped[-1]:
                raise aiohttp.ServerDisconnectedError
        return data

    monkeypatch.setattr(aiohttp.ClientResponse, "read", lose_every_other_answer)
    assert_faithful(record(server.endpoint, **REPEATING, max_tokens=12))
    assert any(dropped)


@pytest.mark.parametrize("asked", [REPEATING, {"prompts": ["Hi"], "n": 2, "temperature": 0.5}])
def test_a_proxy_that_overwrites_the_request_id_loses_no_round(server, asked):
    with proxy_to(server.url, sets_request_id=True) as url:
        trace = record(Endpoint(url, KEY), **asked, level="probs", max_tokens=10)
    assert_faithful(trace, per_request="n" not in asked)
    assert not trace.requests["foreign"].any()
    assert trace.tables["rounds"]["emitted_probs"].null_count == 0
    assert summarise(trace)["tpot_ms"] > 0


def test_a_proxy_that_removes_the_tag_altogether_is_named(server, monkeypatch):
    monkeypatch.setitem(PATIENCE_S, "answered", 0.2)
    with proxy_to(server.url, sets_request_id=True, drops=["vllm_xargs"]) as url:
        summary = summarise(record(Endpoint(url, KEY), **REPEATING, max_tokens=4))
    assert "A proxy may have removed their tag" in summary["problems"][-1]


def test_a_proxy_that_buffers_keeps_the_rounds_and_loses_the_clients_times(server):
    with proxy_to(server.url, buffers=True) as url:
        trace = record(Endpoint(url, KEY), **REPEATING, max_tokens=24)
    summary = summarise(trace)
    assert_faithful(trace)
    assert {summary[name] for name in ("ttft_ms", "tpot_ms", "itl_round_ms")} == {None}
    assert summary["decode_step_ms"] > 0
    assert "a proxy buffers" in " ".join(client_times.notes(trace))


def test_a_proxy_that_passes_only_v1_is_named(server):
    with proxy_to(server.url, only_v1=True) as url:
        trace = record(Endpoint(url, KEY), **REPEATING, max_tokens=8)
    assert "None" not in provenance.caption(trace.header)
    assert "pass only /v1" in " ".join(client_times.notes(trace))


def test_the_first_release_records_from_this_server(server, tmp_path):
    command, env = released_command(tmp_path)
    command += record_command(server, tmp_path / "run.specviz", 12, "--level", "probs")
    subprocess.run(command, env=env | {"SPECVIZ_API_KEY": KEY}, check=True)
    theirs = specviz.load(tmp_path / "run.specviz")
    ours = record(server.endpoint, **REPEATING, level="probs", max_tokens=12, ignore_eos=True)
    assert_faithful(theirs)
    assert theirs.header.client is None
    exact = ["position", "drafted", "draft_token_ids", "emitted_token_ids", "top_token_ids"]
    assert theirs.tables["rounds"].select(exact) == ours.tables["rounds"].select(exact)


def test_a_reader_of_a_restarted_server_is_told(server):
    async def ask():
        async with client.connect(server.endpoint) as http:
            await http.call(f"{wire.ROUTE}/records", {"instance": "earlier"})

    with pytest.raises(specviz.errors.EngineError, match="restarted"):
        asyncio.run(ask())


def test_other_clients_rounds_are_offered_on_request_and_marked(server):
    watcher = Recording(server.endpoint, poll_s=0.05)
    thread = threading.Thread(target=watcher.watch, args=(600,))
    thread.start()
    while watcher.rows().header.model is None:
        time.sleep(0.02)
    body = {"prompt": "one two one", "max_tokens": 6, "temperature": 0, "return_token_ids": True}
    theirs = fetch(server.url, "/v1/completions", body, KEY)[1]["choices"][0]
    while sum(map(len, (r["output_token_ids"] for r in watcher.rows().requests))) < 6:
        time.sleep(0.02)
    watcher.cancel()
    thread.join()
    trace = Trace.from_rows(watcher.rows())
    assert outputs_of(trace)[0][:6] == theirs["token_ids"]
    assert trace.request(0)["prompt_token_ids"] == theirs["prompt_token_ids"]
    assert (trace.request(0)["foreign"], trace.request(0)["finish_reason"]) == (True, None)
    assert "finish reason and delivered length are unknown" in provenance.limits(trace)[0]


def test_with_no_per_request_counts_the_servers_counters_stand_in(server):
    trace = record(server.endpoint, **REPEATING, level="off", max_tokens=8, n=2, temperature=0.1)
    summary = summarise(trace)
    assert trace.rounds.empty
    assert summary["drafted"] == trace.header.server_counters.drafted > 0
    assert summary["tokens_per_step"] is None
    assert any("/metrics" in note for note in summary["notes"])


@pytest.fixture
def py_spy(bare):
    (bare / "py-spy").symlink_to(shutil.which("py-spy", path=sysconfig.get_path("scripts")))
    yield
    (bare / "py-spy").unlink()


def spies_of(server):
    return [p for p in psutil.Process(server.pid).children(recursive=True) if p.name() == "py-spy"]


def record_command(server, out, tokens, *flags):
    command = ["record", "--url", server.url, "--raw", "--prompt", REPEATING["prompts"][0]]
    return [*command, "--max-tokens", str(tokens), "--ignore-eos", "-o", str(out), *flags]


def test_with_no_py_spy_the_recording_is_kept_and_the_fix_is_named(
    server, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("SPECVIZ_API_KEY", KEY)
    assert main(record_command(server, tmp_path / "run.specviz", 2, "--profile")) == 1
    assert "pip install py-spy" in capsys.readouterr().err
    trace = specviz.load(tmp_path / "run.specviz")
    assert_faithful(trace)
    assert trace.samples.empty


def test_record_samples_stacks_and_then_times_operators(server, py_spy, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECVIZ_API_KEY", KEY)
    watcher = Recording(server.endpoint, poll_s=0.05)
    with ThreadPoolExecutor() as pool, ExitStack() as afterwards:
        pool.submit(watcher.watch, 600)
        afterwards.callback(watcher.cancel)
        code = main(record_command(server, tmp_path / "run.specviz", 32, "--profile", "--kernels"))
    assert code == 0
    trace = specviz.load(tmp_path / "run.specviz")
    assert_faithful(trace)
    assert_samples_follow_the_steps(trace, {"API server", "Engine core"})
    assert_operators_of_each_phase(trace, {"prepare", "verify", "sample", "draft"})
    assert KEY not in trace.stacks.to_csv() + trace.samples.to_csv()
    assert not spies_of(server)
    # Only the bystander timed any step under the kernel profiler.
    assert "kernel profiler slowed" in " ".join(provenance.warnings(watcher.rows().header))
    assert_faithful(record(server.endpoint, **REPEATING, max_tokens=2))


def test_one_client_profiles_at_a_time_and_leaves_no_py_spy_when_it_goes(server, py_spy):
    async def ask():
        async with client.connect(server.endpoint) as http:
            first, second = asyncio.Queue(), asyncio.Queue()
            route, asked = f"{wire.ROUTE}/profile", {"profiler": "samples"}
            listening = asyncio.create_task(
                http.stream(route, asked | {"secret": "a"}, first.put_nowait)
            )
            assert json.loads(await first.get()) == {"kind": "started"}
            await http.stream(route, asked | {"secret": "b"}, second.put_nowait)
            assert b"Another client" in second.get_nowait()
            await http.call(f"{wire.ROUTE}/profile/stop", {"secret": "b"})
            await asyncio.sleep(0.5)
            spies = spies_of(server)
            listening.cancel()
            return spies

    spies = asyncio.run(ask())
    assert len(spies) == 2
    assert not psutil.wait_procs(spies, timeout=30)[1]


def test_the_button_profiles_a_runs_prompts_again_and_opens_the_result(server, py_spy, monkeypatch):
    def page(bench, trace):
        from specviz.ui.profile.button import profile_button
        from specviz.ui.sources.runs import run_picker

        run_picker()
        profile_button(bench, trace)

    monkeypatch.setenv("SPECVIZ_API_KEY", KEY)
    earlier, bench = record(server.endpoint, **REPEATING, max_tokens=4), Workbench()
    bench.attach(server.url)
    app = AppTest.from_function(page, args=(bench, earlier), default_timeout=120).run()
    app.button[0].click().run()
    while bench.busy:
        time.sleep(0.05)
    assert bench.job.error is None
    opened = app.run().query_params["run"]
    bench.stop()
    path = next(run.path for run in saved_runs.list_runs() if run.key == opened)
    again = specviz.load(path)
    path.unlink()
    assert outputs_of(again) == outputs_of(earlier)
    assert not again.samples.empty


def test_doctor_checks_a_running_server(server, bare, tmp_path):
    command = [bare / "specviz", "doctor", "--live", "--url", server.url, "--json"]
    done = subprocess.run(
        [*command, "--max-tokens", "6", "--repeats", "1"],
        env=os.environ | {"SPECVIZ_API_KEY": KEY}, cwd=tmp_path, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    assert lost_keys("doctor --live --url", json.loads(done.stdout)) == set()
    assert json.loads(done.stdout)["live"]["throughput_against_off"]["tokens"]["median"] > 0
    assert KEY not in (tmp_path / "specviz-doctor.md").read_text()


def test_a_fault_in_the_probe_leaves_serving_alone_and_marks_the_trace(server):
    healthy = record(server.endpoint, **REPEATING, max_tokens=4)
    server.fault.touch()
    broken = record(server.endpoint, **REPEATING, max_tokens=4)
    server.fault.unlink()
    assert outputs_of(broken) == outputs_of(healthy)
    assert not broken.header.complete
    assert broken.header.dropped == len(healthy.steps)
    assert "no pinned memory left" in broken.header.problems[0]
    assert_faithful(record(server.endpoint, **REPEATING, max_tokens=4))


@pytest.mark.matrix
def test_doctor_launches_its_own_engine_and_writes_a_report_with_no_secret(bare, tmp_path):
    spec, token = fitted(LOOKUP, Setup()), "hf_" + secrets.token_hex(17)
    command = [bare / "specviz", "doctor", "--live", "--max-tokens", "6", "--repeats", "1"]
    command += [
        "--model",
        SMALL,
        "--",
        *spec.serve_args()[1:],
        "--api-key",
        KEY,
        "--hf-token",
        token,
    ]
    done = subprocess.run(
        command, env=os.environ | spec.env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    report = (tmp_path / "specviz-doctor.md").read_text()
    for line in (
        "Passed: V1 runner's hooks",
        "Passed: V2 runner's hooks",
        "- Runner: V1",
        "- GPU:",
    ):
        assert line in report
    assert "Passed: Counts equal vLLM's counters" in report
    assert not any(secret in report + done.stdout + done.stderr for secret in (KEY, token))

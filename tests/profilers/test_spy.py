"""The real py-spy on a small process of our own, and the reading of its output."""

import asyncio
import json
import os
import subprocess
import sys
import sysconfig
import time
from collections import Counter
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace as Fields

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz import wire
from specviz.probe import profiling, ptrace, spy
from specviz.probe.spy_output import UNREADABLE, fold, short_path

TARGET = """
import ctypes, sys, time
from specviz.probe import ptrace
ptrace.allow_server()
if sys.argv[1] == "guarded":
    ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
def before(password="hunter2-hunter2"):
    print(flush=True)
    sys.stdin.readline()
def after():
    print(time.time(), flush=True)
    sys.stdin.readline()
before()
after()
"""


@pytest.fixture
def target(request):
    command = [sys.executable, "-c", TARGET, getattr(request, "param", "open"), "--api-key=k3y"]
    env = os.environ | {wire.SERVER_VARIABLE: str(os.getpid())}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        process.stdout.readline()
        yield process
        process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_samples_are_on_the_wall_clock_and_hold_no_local_or_argument(target, tmp_path):
    sampler = spy.Spy(spy.find_program(), target.pid, "Worker", tmp_path)
    wait_for(sampler.started_or_ended)
    time.sleep(0.5)
    print(file=target.stdin, flush=True)
    changed_s = float(target.stdout.readline())
    time.sleep(1)
    sampler.interrupt()
    wait_for(sampler.ended)
    assert sampler.failure() is None
    record = sampler.record([])
    (spans,) = record["threads"].values()
    seen = [(record["stacks"][stack][1], start_us / 1e6) for stack, start_us, _ in spans]
    assert (seen[0][0], seen[-1][0]) == ("before", "after")
    assert seen[0][1] < changed_s < seen[-1][1] + 0.02 < changed_s + 0.9
    assert not any(secret in json.dumps(record) for secret in ("hunter2", "k3y"))


@pytest.mark.parametrize("target", ["guarded"], indirect=True)
def test_with_no_right_to_trace_the_fix_is_named(target, tmp_path):
    program = tmp_path / "py-spy"
    # As in a container, root is without CAP_SYS_PTRACE.
    confined = "setpriv --bounding-set -sys_ptrace" if os.geteuid() == 0 else ""
    program.write_text(f'#!/bin/sh\nexec {confined} {spy.find_program()} "$@"\n')
    program.chmod(0o755)
    sampler = spy.Spy(str(program), target.pid, "Worker", tmp_path)
    wait_for(sampler.started_or_ended)
    failure = sampler.failure()
    sampler.kill()
    assert "--cap-add SYS_PTRACE" in failure


@pytest.mark.parametrize(
    ("scope", "fix"), [("1", "ptrace_scope=0`"), ("2", "ptrace_scope=1`"), ("3", "restart the")]
)
def test_each_yama_scope_has_its_own_fix(scope, fix, tmp_path, monkeypatch):
    monkeypatch.setattr(ptrace, "YAMA_SCOPE", tmp_path / "scope")
    ptrace.YAMA_SCOPE.write_text(f"{scope}\n")
    assert fix in ptrace.advice()


def records_of(folder, kernels, engine=None):
    async def connected():
        return False

    config = Fields(profiler_config=Fields(profiler=engine and "torch"))
    state = Fields(vllm_config=config, engine_client=engine)
    request = Fields(app=Fields(state=state), is_disconnected=connected)

    async def read():
        return [one async for one in profiling.Profile(request, folder, "r", []).records(kernels)]

    return asyncio.run(read())


def test_py_spy_ends_at_its_limit_and_leaves_no_file(target, tmp_path, monkeypatch):
    monkeypatch.setattr(spy, "LONGEST_S", 1)
    monkeypatch.setattr(spy, "own_processes", lambda: {target.pid: "Worker"})
    started, limit, found = records_of(tmp_path, kernels=False)
    assert (started["kind"], found["process"]) == ("started", "Worker")
    assert "first 1 seconds" in limit["text"]
    assert [path.name for path in tmp_path.iterdir()] == ["profiling.lock"]


def test_a_server_without_the_torch_profiler_names_the_flag(tmp_path):
    (note,) = records_of(tmp_path, kernels=True)
    assert """--profiler-config '{"profiler": "torch",""" in note["text"]


@pytest.mark.parametrize("answered_calls", [0, 1])
def test_a_kernel_capture_that_hangs_the_engine_is_given_up(tmp_path, monkeypatch, answered_calls):
    calls = []

    async def collective_rpc(_, args):
        calls.extend(args)
        if len(calls) > answered_calls:
            await asyncio.Event().wait()

    monkeypatch.setattr(profiling, "KERNEL_WAIT_S", 0.1)
    monkeypatch.setattr(profiling, "ENGINE_ANSWER_S", 0.1)
    *started, note = records_of(tmp_path, True, Fields(collective_rpc=collective_rpc))
    assert started == [profiling.STARTED] * answered_calls
    assert "Restart the server" in note["text"]
    # An engine that was only slow must not be left with its profiler on.
    assert calls == [True, False]


def test_only_processes_with_vllms_titles_are_sampled(target):
    assert spy.own_processes().get(target.pid) is None
    with subprocess.Popen(["VLLM::Worker_TP1"], executable="cat", stdin=subprocess.PIPE) as worker:
        wait_for(lambda: spy.own_processes().get(worker.pid) == "Worker TP1")


def chrome_trace(timeline, path="/usr/lib/python3.12/a.py"):
    """What py-spy writes for one thread that shows these stacks, 10 µs each."""
    events, before = [], []
    for tick, stack in enumerate([*(["thread (7): Main", *s] for s in timeline), []]):
        same = max(size for size in range(len(stack) + 1) if before[:size] == stack[:size])
        changes = [("E", name) for name in before[same:][::-1]] + [("B", n) for n in stack[same:]]
        for kind, name in changes:
            place = {"filename": "" if name.startswith("thread") else path, "line": 3}
            events.append({"name": name, "ph": kind, "tid": 1, "ts": 10 * tick, "args": place})
        before = stack
    return json.dumps(events).encode()


def names_of(stacks, row):
    return () if row is None else (*names_of(stacks, stacks[row][0]), stacks[row][1])


@given(st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), min_size=1, max_size=12))
def test_every_stack_gets_back_its_start_and_its_time(timeline):
    folded = fold(chrome_trace(timeline), origin_us=1000)
    spans = [(names_of(folded["stacks"], row), *times) for row, *times in folded["threads"]["Main"]]
    expected, at_us = [], 1000
    for stack, ticks in groupby(map(tuple, timeline)):
        expected.append((stack, at_us, duration_us := 10 * len(list(ticks))))
        at_us += duration_us
    assert spans == expected
    assert max(Counter(folded["stacks"]).values()) == 1


def test_a_torn_read_cannot_put_a_prompt_or_a_key_into_a_stack():
    torn = fold(chrome_trace([["My secret prompt"], ["key12345"]]), 0, ["key12345"])
    assert [row[1:3] for row in torn["stacks"]] == [UNREADABLE, ("[hidden]", "a.py")]
    assert fold(chrome_trace([["f"]], "Dear diary"), 0)["stacks"][0][1:3] == UNREADABLE


def test_a_file_is_named_from_its_package_down(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "alice"))
    (home / "plugin").mkdir(parents=True)
    for folder in (home, home / "plugin"):
        (folder / "__init__.py").touch()
    names = {
        f"{home}/.venv/lib/python3.12/site-packages/vllm/v1/core.py": "vllm/v1/core.py",
        f"{sysconfig.get_path('stdlib')}/asyncio/events.py": "asyncio/events.py",
        f"{home}/plugin/worker.py": "plugin/worker.py",
        f"{home}/.cache/vllm/ab12/graph.py": "graph.py",
        f"<eval_with_key>.3 from {home}/model.py:12": "<eval_with_key>",
        str(Path(spy.__file__)): "specviz/probe/spy.py",
    }
    assert {path: short_path(path) for path in names} == names

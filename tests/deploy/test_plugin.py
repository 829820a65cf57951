"""The plugin and the start of the probe, short of an engine. test_hosts.py starts real ones."""

import argparse
import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace as Fields

import cloudpickle
import pytest

from scripts.setup import ROOT
from specviz import wire
from specviz.engine import environment, installation
from specviz.engine.server_facts import Server
from specviz.probe import activation, engine_core, frontend, plugin
from specviz.version import __version__
from specviz.wire import spool
from tests.deploy.test_relay import eventually


def run_python(code, *options, **variables):
    command = [sys.executable, *options, "-c", code]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(command, env=env, cwd="/", capture_output=True, text=True)


@pytest.fixture
def environ(monkeypatch, tmp_path):
    """A copy of the environment for the code under test to change."""
    monkeypatch.setattr(os, "environ", os.environ | {wire.SPOOL_VARIABLE: str(tmp_path)})
    return os.environ


@pytest.mark.parametrize("value", ["", "0", "False", "off", "2"])
def test_unless_it_is_turned_on_the_plugin_imports_next_to_nothing(value):
    code = """
import sys
before = set(sys.modules)
from specviz.probe.plugin import register
register()
print(*set(sys.modules) - before)"""
    done = run_python(code, SPECVIZ_PROBE=value)
    imported = {n for n in done.stdout.split() if n.split(".")[0] not in sys.stdlib_module_names}
    assert imported == {"specviz", "specviz.version", "specviz.probe", "specviz.probe.plugin"}
    assert ("Set SPECVIZ_PROBE to 1, not '2'" in done.stderr) == (value == "2")


def test_a_vllm_that_the_plugin_does_not_know_still_starts():
    code = "import sys, specviz.probe.plugin as p; sys.modules['vllm'] = None; p.register()"
    done = run_python(code, SPECVIZ_PROBE="1")
    assert done.returncode == 0
    assert "serving goes on without it" in done.stderr


def test_vllm_finds_the_plugin_in_the_wheel_and_adds_one_probe(installed, tmp_path):
    code = """
import json, os
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.cli.serve import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.core import EngineCoreProc
args = make_arg_parser(FlexibleArgumentParser()).parse_args(["--middleware", "users.own"])
args.model = "."
found = hasattr(EngineCoreProc, "specviz_start")
from specviz.probe.plugin import register
register()  # As `specviz serve` does.
for _ in range(2):
    AsyncEngineArgs.from_cli_args(args)
print(json.dumps([found, args.middleware, os.listdir(os.environ["TMPDIR"])]))"""
    variables = {"PYTHONPATH": str(installed), "SPECVIZ_PROBE": "True", "TMPDIR": str(tmp_path)}
    command = [installation.require().python, "-c", code]
    output = subprocess.check_output(command, env=os.environ | variables, cwd=tmp_path)
    found, middleware, files = json.loads(output.splitlines()[-1])
    assert (found, middleware) == (True, [activation.MIDDLEWARE, "users.own"])
    assert len([name for name in files if name.startswith("specviz-")]) == 1
    assert not list(tmp_path.glob("specviz-*"))


@pytest.mark.parametrize(
    ("flags", "rust"),
    [({}, "0"), ({"middleware": [], "headless": True}, "0"), ({"middleware": []}, "1")],
    ids=["vllm bench", "headless", "Rust front end"],
)
def test_a_process_that_cannot_serve_the_routes_gets_no_probe(flags, rust, environ):
    environ["VLLM_USE_RUST_FRONTEND"] = rust
    del environ[wire.SPOOL_VARIABLE]
    args, before = argparse.Namespace(**flags), dict(environ)
    activation.add_to_server(args)
    assert (vars(args), environ) == (flags, before)


def test_engines_that_are_ray_actors_get_the_variable_beside_the_users_own(environ):
    environ["VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"] = "MINE"
    activation.add_to_server(argparse.Namespace(middleware=[], data_parallel_backend="ray"))
    assert environ["VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"] == "MINE,SPECVIZ_PROBE"


def test_the_spool_goes_when_the_server_is_killed_though_a_forked_engine_lives_on(tmp_path):
    code = """
import os, sys
from specviz.probe.activation import spool_folder
folder = spool_folder()
open(folder + "/engine-0.json", "w").close()
if os.fork():
    print(folder, flush=True)
sys.stdin.read()"""
    env = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], env=env, **pipes) as server:
        folder = Path(server.stdout.readline().strip())
        assert folder.stat().st_mode & 0o777 == 0o700
        server.send_signal(signal.SIGKILL)
        assert eventually(lambda: not folder.exists())


def test_a_server_launched_with_no_probe_does_not_inherit_the_variable(environ):
    environ[plugin.PROBE_VARIABLE] = "1"
    here = Fields(python=sys.executable, on_cpu=False)
    assert plugin.PROBE_VARIABLE not in environment.process_environment(here, {})


def problem_of_a_bare_worker(version, folder, sees_the_servers_copy):
    """Runs the workers' call in an interpreter that has nothing installed but cloudpickle."""
    (folder / "cloudpickle").symlink_to(Path(cloudpickle.__file__).parent)
    call = cloudpickle.dumps(engine_core.worker_call({"version": version}))
    code = f"""
import pickle, sys, types
if not {sees_the_servers_copy}:
    sys.path_importer_cache[{str(ROOT)!r}] = None
wrapper = types.SimpleNamespace()
print(pickle.loads({call!r})(wrapper)["problem"])
wrapper.{wire.KERNEL_CALL}(True)"""
    done = run_python(code, "-S", PYTHONPATH=str(folder))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_worker_on_a_host_with_no_specviz_says_what_to_install(tmp_path):
    problem = problem_of_a_bare_worker(__version__, tmp_path, sees_the_servers_copy=False)
    assert f"Install specviz {__version__} beside vLLM on {socket.gethostname()}" in problem


def test_a_worker_with_no_path_finds_the_servers_copy_and_checks_its_version(tmp_path):
    (tmp_path / "specviz").mkdir()  # As an editable install leaves in site-packages.
    problem = problem_of_a_bare_worker("99", tmp_path, sees_the_servers_copy=True)
    assert f"It has specviz {__version__}. Install specviz 99" in problem


class Engines:
    """vLLM's client of its engines, for faults. Each engine behaves as its function does."""

    def __init__(self, *behaviours, client_index=0):
        self.behaviours, self.client_index = list(behaviours), client_index
        self.utility_results, self.asked = {}, []

    @property
    def core_engines(self):
        return [number.to_bytes(2, "little") for number in range(len(self.behaviours))]

    async def _call_utility_async(self, method, settings, engine):
        self.asked.append(engine[0])
        return await self.behaviours[engine[0]](settings)


async def healthy(settings):
    spool.write_status(Path(settings["folder"]), settings["engine"], {"setup": {}})


async def lacking_the_plugin(settings):
    raise Exception("Call failed: 'EngineCoreProc' object has no attribute 'specviz_start'")


async def out_of_reach(settings):
    return None


async def hanging(settings):
    await asyncio.sleep(600)


def start_server(engines, then=lambda: None):
    """Begin the lifespan, then ask for the status. Return whether the server went on to serve."""
    served = []

    async def app(scope, receive, send):
        served.append(scope["type"])

    async def run():
        probe = frontend.Probe(app)
        client = Fields(engine_core=engines, add_request=None)
        scope = {"app": Fields(state=Fields(engine_client=client))}
        await probe(scope | {"type": "lifespan"}, None, None)
        then()
        await probe(scope | {"type": "http", "path": f"{wire.ROUTE}/status"}, None, None)

    asyncio.run(run())
    return served == ["lifespan", "http"]


@pytest.mark.parametrize(
    ("fault", "fix"),
    [(lacking_the_plugin, "SPECVIZ_PROBE=1"), (out_of_reach, "VLLM_HOST_IP"), (hanging, "0.1 s")],
)
def test_an_engine_that_cannot_record_is_named_with_the_fix(
    fault, fix, environ, tmp_path, monkeypatch
):
    monkeypatch.setattr(frontend, "ARMING_LIMIT_S", 0.1)
    monkeypatch.setattr(frontend, "STATUS_LIMIT_S", 0.1)
    assert start_server(Engines(healthy, fault))
    status = {"protocol": wire.PROTOCOL, "engines": spool.read_statuses(tmp_path)}
    message = Server("m", status, {}, None).probe_error
    assert "did not start in engine 1" in message
    assert fix in message


def test_each_engine_is_started_once_and_one_that_is_added_later_too(environ):
    engines = Engines(healthy)
    assert start_server(engines, then=lambda: engines.behaviours.append(healthy))
    assert engines.asked == [0, 1]


def test_a_second_api_process_starts_no_second_probe(environ, tmp_path):
    spool.write_status(tmp_path, 0, {"setup": {}})
    engines = Engines(healthy, client_index=1)
    assert start_server(engines)
    assert (engines.asked, engines.utility_results) == ([], {})


def test_dockers_build_context_holds_all_that_the_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", project["project"]["readme"], *wheel["packages"]}
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert needed | set(wheel["force-include"]) <= {line[1:] for line in lines if line[0] == "!"}

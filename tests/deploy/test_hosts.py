"""Real vLLM as people deploy it: by the plugin, and over hosts that share no folder."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from scripts.setup import ROOT, pip
from specviz import wire
from specviz.engine import environment
from specviz.engine.installation import PYTHON_VARIABLE
from specviz.metrics.summary import counts_of
from tests.deploy.hosts import Cluster, can_make_hosts
from tests.engines import Setup, assert_faithful, fitted, lab_prompts, miniature
from tests.vllm_envs import CACHE, NEWEST, PLUGIN, vllm_env

pytestmark = [pytest.mark.engine, pytest.mark.matrix]

SITE = Path(__file__).parent / "site"
OLDER, NEWER = Setup("0.32", "V1"), Setup(NEWEST, "V2", True)
ON = {"SPECVIZ_PROBE": "1"}


def cases(*setups):
    return pytest.mark.parametrize("setup", setups, ids=str)


@pytest.fixture
def cluster(tmp_path):
    if not can_make_hosts():
        pytest.skip("needs user namespaces and the ip command")
    made = Cluster(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="module")
def ray():
    """A folder with Ray, kept apart since vLLM behaves differently wherever it can import it."""
    folder = CACHE / "ray"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            pip(sys.executable, "--no-deps", "--target", folder, "ray", "msgpack")
    return folder


class Deployment:
    """One model and set of flags, to be served from several hosts."""

    def __init__(self, lab_build, setup, method, flags, paths=()):
        spec = fitted(miniature(lab_build, method), setup, flags, {"TEST_FORK": ""})
        self.installation = vllm_env(setup.version).installation
        spec = environment.for_machine(spec, self.installation)
        self.arguments, self.prompts = spec.serve_args(), lab_prompts(lab_build)[:4]
        self.env = environment.process_environment(self.installation, spec.env)
        self.env["PYTHONPATH"] = os.pathsep.join(map(str, [*paths, SITE, PLUGIN]))
        # 0.35 and later want a NUMA node for each engine, unless this variable exists.
        self.env["VLLM_CPU_SIM_MULTI_NUMA"] = "0"
        for name in ("TMPDIR", "VLLM_HOST_IP"):
            self.env.pop(name, None)

    def _flags(self, host, flags):
        address = [] if "--headless" in flags else ["--host", host.address]
        return [*self.arguments, *address, *flags]

    def vllm_serve(self, host, *flags, env=None):
        command = [self.installation.python, "-m", "vllm.entrypoints.cli.main", "serve"]
        return host.start([*command, *self._flags(host, flags)], self.env | (env or {}))

    def specviz_serve(self, host, *flags):
        env = self.env | {PYTHON_VARIABLE: self.installation.python}
        code = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import specviz.__main__"
        return host.start([sys.executable, "-c", code, "serve", *self._flags(host, flags)], env)

    def start_ray(self, head, other):
        """Returns when the head runs. The other node joins while vLLM is being imported."""
        for host in (head, other):
            role = ["--address", f"{head.address}:6379"]
            if host is head:
                role = ["--head", "--port", "6379", "--include-dashboard", "false"]
            command = [self.installation.python, "-m", "ray.scripts.scripts", "start", *role]
            command += ["--node-ip-address", host.address, "--disable-usage-stats", "--block"]
            command += ["--num-gpus", "1", "--num-cpus", "2", "--object-store-memory", "100000000"]
            node = host.start(command, self.env)
            while "Ray runtime started" not in head.log.read_text():
                assert node.poll() is None
                time.sleep(0.5)

    def record(self, host, *flags):
        lines = [json.dumps({"prompt": prompt}) + "\n" for prompt in self.prompts]
        (host.tmp / "prompts.jsonl").write_text("".join(lines))
        common = ["--prompts", "prompts.jsonl", "--max-tokens", "6", "--concurrency", "4"]
        trace = host.record(*common, *flags)
        assert_faithful(trace)
        assert counts_of(trace).drafted > 0
        assert trace.header.resolved["vllm_version"].startswith(self.installation.version[:4])
        return trace


def relayed_engines(host):
    """The engines whose records come through vLLM's queues."""
    engines = json.loads(host.get(f"{wire.ROUTE}/status")[1])["engines"]
    return {int(number) for number, status in engines.items() if status["relayed"]}


def end_and_check_for_spools(host, server, how):
    # The process that we started is `nsenter`, and its child is the server.
    psutil.Process(server.pid).children()[0].send_signal(how)
    server.wait()
    deadline = time.monotonic() + 10
    while host.spools() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not host.spools()


@pytest.mark.parametrize(
    ("setup", "api_processes", "ending"),
    [(OLDER, 1, signal.SIGKILL), (NEWER, 2, signal.SIGTERM)],
    ids=str,
)
def test_the_variable_probes_a_plain_server_beside_the_users_own_code(
    setup, api_processes, ending, cluster, lab_build, installed
):
    flags = ["--middleware", "users_own.gate", "--worker-extension-cls", "users_own.Extension"]
    deployment, host = (
        Deployment(lab_build, setup, "gemma4_mtp", flags, [installed]),
        cluster.host(0),
    )
    env = ON | {"VLLM_PLUGINS": "cpu_hosts,cpu_as_gpu,specviz"}
    server = deployment.vllm_serve(host, "--api-server-count", str(api_processes), env=env)
    host.wait_until_serving()
    trace = deployment.record(host)
    # Only the user's general plugin lets a CPU schedule asynchronously.
    assert trace.header.resolved["async_scheduling"] == setup.asynchronous
    assert json.loads(host.get("/greeting")[1]) == ["hello"]
    assert host.get(f"{wire.ROUTE}/status", {"x-banned": "yes"})[0] == "418"
    assert (len(host.spools()), relayed_engines(host)) == (1, set())
    end_and_check_for_spools(host, server, ending)


@cases(NEWER)
def test_one_engine_over_two_nodes(setup, cluster, lab_build, installed):
    """On a CPU, vLLM itself hangs with tensor parallelism over two nodes. Its V1 runner cannot
    draft under pipeline parallelism there."""
    head, follower = cluster.host(0), cluster.host(1)
    flags = ["-pp", "2", "--nnodes", "2", "--master-addr", head.address]
    deployment = Deployment(lab_build, setup, "eagle3", flags, [installed])
    deployment.vllm_serve(head, env=ON)
    deployment.vllm_serve(follower, "--node-rank", "1", "--headless")
    head.wait_until_serving()
    deployment.record(head, "--level", "probs")
    assert relayed_engines(head) == {0}
    assert not follower.spools()


@cases(OLDER, NEWER)
def test_a_data_parallel_engine_on_another_node(setup, cluster, lab_build, installed):
    head, other = cluster.host(0), cluster.host(1)
    flags = ["-dp", "2", "--nnodes", "2", "--master-addr", head.address]
    deployment = Deployment(lab_build, setup, "gemma4_mtp", flags, [installed])
    deployment.vllm_serve(head, env=ON)
    deployment.vllm_serve(other, "--node-rank", "1", "--headless", env=ON)
    head.wait_until_serving()
    assert set(deployment.record(head).steps["engine"]) == {0, 1}
    assert relayed_engines(head) == {1}
    assert not other.spools()


def test_an_engine_with_no_plugin_serves_on_and_the_fix_is_named(cluster, lab_build, installed):
    head, other = cluster.host(0), cluster.host(1)
    flags = ["-dp", "2", "--nnodes", "2", "--master-addr", head.address]
    deployment = Deployment(lab_build, OLDER, "gemma4_mtp", flags, [installed])
    deployment.vllm_serve(head, env=ON)
    without = ON | {"VLLM_PLUGINS": "cpu_as_gpu"}
    deployment.vllm_serve(other, "--node-rank", "1", "--headless", env=without)
    head.wait_until_serving()
    refused = head.run_record("--prompt", "Hi")
    assert refused.returncode != 0
    assert "if VLLM_PLUGINS is set there, add specviz" in " ".join(refused.stderr.split())
    assert len(head.record("--prompt", "Hi", "--max-tokens", "2", "--level", "off").requests) == 1


@cases(NEWER)
def test_a_ray_cluster_that_was_started_without_specviz(setup, cluster, lab_build, ray):
    head, other = cluster.host(0), cluster.host(1)
    flags = ["-pp", "2", "--distributed-executor-backend", "ray"]
    deployment = Deployment(lab_build, setup, "eagle3", flags, [ray])
    deployment.env["VLLM_PLUGINS"] = "cpu_hosts,cpu_as_gpu"
    deployment.start_ray(head, other)
    deployment.specviz_serve(head)
    head.wait_until_serving()
    deployment.record(head, "--level", "probs")
    assert relayed_engines(head) == {0}


@cases(NEWER)
def test_data_parallel_engines_that_are_ray_actors(setup, cluster, lab_build, ray, installed):
    head, other = cluster.host(0), cluster.host(1)
    flags = ["-dp", "2", "--data-parallel-size-local", "1", "--data-parallel-backend", "ray"]
    deployment = Deployment(lab_build, setup, "gemma4_mtp", flags, [ray, installed])
    deployment.start_ray(head, other)
    deployment.vllm_serve(head, "--api-server-count", "1", env=ON)
    head.wait_until_serving()
    assert set(deployment.record(head).steps["engine"]) == {0, 1}
    assert relayed_engines(head) == {1}

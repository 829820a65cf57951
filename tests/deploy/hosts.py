"""Several hosts on this machine, made of Linux namespaces.

They share one private network that has only a loopback interface, so nothing that they start can
be reached from outside. Each has its own name, address and temporary folder. Every process in
them ends when the cluster is closed.
"""

import os
import secrets
import shlex
import subprocess
import sys
import time

import psutil

import specviz
from scripts import setup
from specviz.probe import interpreter

# Where each host sees its own temporary folder. Ray's sockets need a short path.
TMPDIR = "/var/tmp"
NAMESPACES = ["--user", "--net", "--pid", "--mount"]
UNSHARE = ["unshare", *NAMESPACES, "--map-root-user", "--fork", "--kill-child", "--mount-proc"]
START_LIMIT_S = 480


def can_make_hosts():
    trial = shlex.join([*UNSHARE, "ip", "link", "set", "lo", "up"])
    return subprocess.run(trial, shell=True, capture_output=True).returncode == 0


class Cluster:
    def __init__(self, folder):
        self.folder, self.servers = folder, []
        self.ray_token = secrets.token_hex(32)
        script = "ip link set lo up; echo; read _"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen([*UNSHARE, "sh", "-c", script], **pipes)
        self._holder.stdout.readline()
        first = psutil.Process(self._holder.pid).children()[0].pid
        self.enter = ["nsenter", f"--target={first}", *NAMESPACES, "--preserve-credentials"]

    def host(self, number):
        return Host(self, number)

    def close(self):
        self._holder.communicate()
        for server in self.servers:
            server.wait()


class Host:
    def __init__(self, cluster, number):
        self.cluster, self.name = cluster, f"host-{number}"
        # Ray takes 127.0.0.1 for a wish to use the machine's public address.
        self.address = f"127.0.0.{10 + number}"
        self.url = f"http://{self.address}:8000"
        self.tmp = cluster.folder / self.name
        self.tmp.mkdir()
        self.log = cluster.folder / f"{self.name}.log"

    def _call(self, command, env):
        script = f'hostname {self.name}; mount --bind "$0" {TMPDIR}; cd {TMPDIR}; exec "$@"'
        own = ["unshare", "--mount", "--uts", "sh", "-c", script, self.tmp]
        variables = {
            "TMPDIR": TMPDIR,
            "VLLM_HOST_IP": self.address,
            "GLOO_SOCKET_IFNAME": "lo",
            "HF_HUB_OFFLINE": "1",
            "VLLM_NO_USAGE_STATS": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.cluster.ray_token,
            "TEST_INTERPRETER_FILE": interpreter.__file__,
        }
        return {"args": [*self.cluster.enter, *own, *command], "env": os.environ | variables | env}

    def start(self, command, env):
        with self.log.open("ab") as log:
            process = subprocess.Popen(**self._call(command, env), stdout=log, stderr=log)
        self.cluster.servers.append(process)
        print(f"{self.name}'s log: {self.log}")
        return process

    def python(self, *arguments):
        command = [sys.executable, *arguments]
        call = self._call(command, {"PYTHONPATH": str(setup.ROOT)})
        return subprocess.run(**call, capture_output=True, text=True)

    def get(self, path, headers=None):
        """The status and body of a GET, or an empty list if the server does not answer."""
        code = (
            f"import http.client as h; c = h.HTTPConnection({self.address!r}, 8000); "
            f"c.request('GET', {path!r}, headers={headers or {}}); r = c.getresponse(); "
            "print(r.status, r.read().decode())"
        )
        return self.python("-S", "-c", code).stdout.split(maxsplit=1)

    def wait_until_serving(self):
        deadline = time.monotonic() + START_LIMIT_S
        while "Application startup complete" not in self.log.read_text():
            assert all(server.poll() is None for server in self.cluster.servers)
            assert time.monotonic() < deadline
            time.sleep(0.5)
        assert self.get("/health") == ["200"]

    def run_record(self, *flags):
        command = ["record", "--url", self.url, "-o", "run.specviz", *flags]
        return self.python("-m", "specviz", *command)

    def record(self, *flags):
        done = self.run_record(*flags)
        assert done.returncode == 0, done.stderr
        return specviz.load((self.tmp / "run.specviz").rename(self.tmp / "last.specviz"))

    def spools(self):
        return list(self.tmp.glob("specviz-*"))

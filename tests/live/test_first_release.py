"""This release records from a server of the first one. test_attached.py has the other way round."""

import os
import signal
import subprocess

import pytest

from specviz.engine.endpoint import Endpoint
from specviz.engine.launch import free_port
from specviz.engine.server_facts import describe_now
from tests.engines import Setup, assert_faithful, fitted, record
from tests.faults.conftest import wait_for
from tests.live.test_attached import LOOKUP, REPEATING, fetch
from tests.released import released_command

pytestmark = [pytest.mark.engine, pytest.mark.matrix]


def test_its_server_gives_every_round_with_probabilities(tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    spec = fitted(LOOKUP, Setup(), ["--host", "127.0.0.1", "--port", str(port)])
    command, env = released_command(tmp_path)
    path = os.pathsep.join([env["PYTHONPATH"], spec.env["PYTHONPATH"]])
    with subprocess.Popen(
        [*command, "serve", *spec.serve_args()],
        env=env | spec.env | {"PYTHONPATH": path},
        cwd=tmp_path,
        start_new_session=True,
    ) as server:
        try:
            wait_for(lambda: server.poll() is not None or fetch(url, "/health")[0] == 200, 400)
            assert "frames" not in describe_now(Endpoint(url)).probe
            trace = record(Endpoint(url), **REPEATING, level="probs", max_tokens=24)
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    assert_faithful(trace)
    assert trace.tables["rounds"]["top_probs"].null_count == 0

"""One real server: its log, its /metrics, its responses and `vllm bench serve` must agree."""

import json
import subprocess
import time
import urllib.request

import pytest

from specviz.engine.environment import process_environment
from tests.engines import Setup, lab_prompts, miniature, running
from tests.imports.test_real import assert_they_agree
from tests.vllm_envs import NEWEST, vllm_env

pytestmark = [pytest.mark.engine, pytest.mark.matrix]


def fetch(url, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=120) as response:
        return response.read()


def bench(url, version, prompts, folder):
    (folder / "prompts.jsonl").write_text("\n".join(json.dumps({"prompt": p}) for p in prompts))
    installation = vllm_env(version).installation
    command = [installation.python, "-m", "vllm.entrypoints.cli.main", "bench", "serve"]
    command += ["--base-url", url, "--dataset-name", "custom", "--dataset-path", "prompts.jsonl"]
    command += ["--num-prompts", str(len(prompts)), "--custom-output-len", "16"]
    command += ["--max-concurrency", "2", "--temperature", "0", "--ready-check-timeout-sec", "0"]
    command += ["--save-result", "--result-filename", "bench.json"]
    with (folder / "bench.txt").open("wb") as console:
        subprocess.run(
            command,
            cwd=folder,
            env=process_environment(installation, vllm_env(version).env),
            stdout=console,
            stderr=subprocess.STDOUT,
            check=True,
        )


@pytest.mark.parametrize(
    "setup", [Setup("0.32"), Setup("0.35", "V2"), Setup(NEWEST, "V2")], ids=str
)
def test_every_output_of_one_server_gives_the_same_counts(setup, lab_build, tmp_path):
    prompts, spec = lab_prompts(lab_build)[:4], miniature(lab_build, "eagle3")
    with running(spec, setup, env={"VLLM_LOG_STATS_INTERVAL": "2"}) as engine:
        url = engine.endpoint.url
        ask = {"messages": [{"role": "user", "content": prompts[0]}], "max_tokens": 12}
        ask |= {"temperature": 0, "stream": True, "stream_options": {"include_usage": True}}
        (tmp_path / "response.txt").write_bytes(fetch(f"{url}/v1/chat/completions", ask))
        (tmp_path / "before.prom").write_bytes(fetch(f"{url}/metrics"))
        bench(url, setup.version, prompts, tmp_path)
        (tmp_path / "after.prom").write_bytes(fetch(f"{url}/metrics"))
        time.sleep(5)
    (tmp_path / "server.log").write_text(engine.log())
    assert_they_agree(tmp_path, setup.version)

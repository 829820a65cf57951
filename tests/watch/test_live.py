"""Real vLLM under an ordinary OpenAI client, a watcher, and a real Prometheus that scrapes both."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import threading
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, cycle
from types import SimpleNamespace

import pytest
import yaml

from specviz import wire
from specviz.cli import main
from specviz.engine.launch import free_port
from specviz.engine.watch import monitoring
from specviz.engine.watch.scrape import parse_scrape
from specviz.importers.prompts.sets import read_prompt_set
from specviz.series.folder import kept_traces, read_series
from specviz.trace.file import read_trace
from tests.diagnose.kit import found
from tests.engines import Setup, lab_prompts, miniature, record, running
from tests.watch.kit import until, watching

pytestmark = [pytest.mark.engine, pytest.mark.xdist_group("watch")]

USERS, HARD = 4, '=hard "<b>'
KEY = secrets.token_hex(12)
SHARING = {wire.SHARE_VARIABLE: "1", wire.LABEL_VARIABLE: "X-Route"}


class Clients:
    """Set `route` to change what they send. The miniature has learnt only the lab's prompts."""

    def __init__(self, endpoint, known):
        from openai import OpenAI

        self._client = OpenAI(base_url=f"{endpoint.url}/v1", api_key=KEY)
        self._model = self._client.models.list().data[0].id
        self._known, self._numbers = cycle(known), count()
        self.route, self.sent, self.done = "easy", {}, threading.Event()

    def send(self):
        while not self.done.is_set():
            route, number = self.route, next(self._numbers)
            text = next(self._known) if route == "easy" else f"Invent a myth of moon {number}."
            answer = self._client.chat.completions.create(
                model=self._model,
                messages=[{"role": "user", "content": text}],
                temperature=0 if route == "easy" else 1.5,
                max_tokens=24,
                extra_headers={"X-Route": route, "X-Request-Id": f"mine-{number}"},
            )
            self.sent[f"mine-{number}"] = route, text, answer.usage.completion_tokens


@contextmanager
def prometheus(folder, targets):
    (folder / "rules.yml").write_text(monitoring.alert_rules())
    jobs = [
        {"job_name": name, "static_configs": [{"targets": [at]}]} for name, at in targets.items()
    ]
    config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
    config |= {"rule_files": ["rules.yml"], "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    process = subprocess.Popen(["prometheus", *flags, f"--web.listen-address={address}"])

    def query(expression):
        asked = urllib.parse.urlencode({"query": expression.replace("$__rate_interval", "5m")})
        try:
            with urllib.request.urlopen(f"http://{address}/api/v1/query?{asked}") as answer:
                return json.load(answer)["data"]["result"]
        except OSError:
            return []

    try:
        yield query
    finally:
        process.kill()
        process.wait()


def counters(endpoint):
    with urllib.request.urlopen(f"{endpoint.url}/metrics") as answer:
        return parse_scrape(answer.read().decode()).engines["0"]


@pytest.fixture(scope="module")
def watched(lab_build, tmp_path_factory):
    if not shutil.which("prometheus") and not os.environ.get("CI"):
        pytest.skip("no prometheus on PATH")
    folder, seen = tmp_path_factory.mktemp("watched"), SimpleNamespace()
    costs = folder / "baseline.csv"
    rows = [f"SmolLM2-135M-Instruct,baseline,0,{users},10,100" for users in (1, USERS)]
    columns = "target,method,num_speculative_tokens,concurrency,output_tok_s,step_ms"
    costs.write_text("\n".join([columns, *rows]))
    with running(
        miniature(lab_build, "eagle3"), Setup(), env=SHARING, flags=["--api-key", KEY]
    ) as engine:
        endpoint = engine.endpoint
        record(endpoint, ["Hello"], max_tokens=8)
        env = os.environ | {"SPECVIZ_API_KEY": KEY}
        flags = (endpoint.url, "--interval", "1", "--baseline", costs)
        with (
            watching(folder / "watch", *flags, env=env) as watcher,
            prometheus(
                folder,
                {"specviz": f"127.0.0.1:{watcher.port}", "vllm": endpoint.url.partition("//")[2]},
            ) as query,
            ThreadPoolExecutor(USERS) as pool,
        ):
            watcher.saves(2)
            seen.before, seen.clients = (
                counters(endpoint),
                Clients(endpoint, lab_prompts(lab_build)),
            )
            sending = [pool.submit(seen.clients.send) for _ in range(USERS)]
            try:
                watcher.saves(25)
                seen.early = watcher.said("Alarm"), query('ALERTS{alertstate="firing"}')
                seen.clients.route = HARD
                seen.alarm = watcher.says("Alarm", HARD)
                seen.fired = until(lambda: query('ALERTS{alertstate="firing",label!=""}'))
                seen.firing = query('ALERTS{alertstate="firing"}')
            finally:
                seen.clients.done.set()
            for user in sending:
                user.result()
            watcher.saves(3)
            seen.after, seen.page = counters(endpoint), watcher.page()
            panels = json.loads(monitoring.dashboard())["panels"]
            seen.panels = {one["title"]: query(one["targets"][0]["expr"]) for one in panels}
            seen.scraped = query("vllm:spec_decode_num_drafts_total"), query("specviz_rounds_total")
            watcher.stop()

        with watching(folder / "keyless", endpoint.url, "--interval", "0.2") as keyless:
            keyless.saves(2)
            record(endpoint, ["Hello"], max_tokens=8)
            keyless.saves(2)
            keyless.stop(signal.SIGKILL)
        seen.keyless = keyless.folder
        seen.served_on = record(endpoint, ["Hello"], max_tokens=8)
    seen.folder = watcher.folder
    return seen


def test_the_alarm_comes_with_the_other_text_and_names_its_label(watched):
    assert watched.early == ([], [])
    assert f"Most of the loss is in the label “{HARD}”" in watched.alarm
    finding = found("R24", watched.folder)
    assert finding.title == "Acceptance fell with the kind of request"


def test_counts_equal_metrics_in_the_windows_and_in_every_slicing(watched):
    series = read_series(watched.folder)
    slices = series.slices(0, float("inf"))
    for column in ("rounds", "drafted", "accepted", "first_kept"):
        gained = watched.after[column] - watched.before[column]
        assert series.windows[column].sum() == gained > 0
        assert slices.groupby("by")[column].sum().tolist() == [gained] * 3
    assert series.windows["requests"].sum() == len(watched.clients.sent)
    times = series.windows[["draft_ms", "verify_ms", "timed_ms"]].sum()
    assert 0 < times["draft_ms"] < times["verify_ms"] < times["timed_ms"]


def test_the_speedup_is_tokens_a_step_times_the_ratio_of_step_times(watched):
    series = read_series(watched.folder)
    slices = series.slices(0, float("inf")).query("by == 'batch' and timed_steps > 0")
    baseline_steps = slices["timed_tokens"] / (slices["timed_turns"] / slices["timed_steps"])
    assert series.windows["baseline_ms"].sum() == pytest.approx(100 * baseline_steps.sum())


def test_only_the_right_rule_fires_and_every_panel_has_data(watched):
    assert [one["metric"]["alertname"] for one in watched.firing] == ["SpecvizAcceptanceFell"]
    assert watched.fired[0]["metric"]["label"] == HARD
    for title, results in watched.panels.items():
        assert any(one["value"][1] != "NaN" for one in results), title
    theirs, ours = (float(results[0]["value"][1]) for results in watched.scraped)
    assert ours == theirs - watched.before["rounds"]
    subprocess.run(["promtool", "check", "metrics"], input=watched.page, text=True, check=True)


def test_kept_requests_are_whole_and_have_the_clients_ids_labels_and_text(watched):
    traces = list(map(read_trace, kept_traces(watched.folder)))
    assert all(trace.header.complete for trace in traces)
    kept = {
        row["client_id"]: (row["category"], row["prompt"], len(row["output_token_ids"]))
        for trace in traces
        for row in trace.tables["requests"].to_pylist()
    }
    assert kept.keys() == watched.clients.sent.keys()
    for name, (label, prompt, tokens) in watched.clients.sent.items():
        assert kept[name][:2] == (label, prompt.strip())
        # The worker does not know where the last round was cut.
        assert 0 <= kept[name][2] - tokens <= 4


def test_the_worst_of_a_label_become_a_prompt_set_and_training_data(watched, tmp_path):
    chosen = [str(watched.folder), "--category", HARD, "--worst", "3", "-o"]
    assert main(["export", *chosen, str(tmp_path / "a.prompts.jsonl")]) == 0
    prompts = read_prompt_set(tmp_path / "a.prompts.jsonl").prompts
    assert [(p.category, p.settings["temperature"]) for p in prompts] == [(HARD, 1.5)] * 3
    assert main(["export", *chosen, str(tmp_path / "a.speculators.jsonl")]) == 0
    rows = map(json.loads, (tmp_path / "a.speculators.jsonl").read_text().splitlines())
    for prompt, row in zip(prompts, rows, strict=True):
        pairs = list(zip(row["input_ids"], row["loss_mask"], strict=True))
        assert tuple(token for token, learnt in pairs if not learnt) == prompt.token_ids


def test_with_no_key_metrics_alone_serve_and_no_text_is_kept(watched):
    series = read_series(watched.keyless)
    assert series.windows["rounds"].sum() > 0
    assert not kept_traces(watched.keyless)
    assert watched.served_on.header.complete


def test_the_key_is_in_no_file(watched):
    files = [path for path in watched.folder.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)

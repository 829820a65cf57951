"""Stands where a probed vLLM would, and fails on cue. The prompt names the fault."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from specviz import wire
from specviz.wire import json_records, spool

FAULT_ROUND = 20
FIELDS = ["id", "position", "context_len", "scheduled", "drafted", "verified", "draft_token_ids"]
FIELDS += ["sampled_token_ids", "padded", "invalid_from", "probs"]
PHASES_US = dict.fromkeys(("prepare", "verify", "sample", "draft", "probe"), 100)
REFUSALS = {
    "too long": (400, "This model's maximum context length is 8 tokens."),
    "bad schema": (400, "The schema is not valid."),
    "broken": (500, "Internal error"),
}
ODD_EVENTS = {"list": [1], "error": {"error": "the engine is dead"}}
SAMPLES = {"kind": "samples", "process": "Engine core", "rate_hz": 100}
SAMPLES |= {"stacks": [[None, "step", "core.py", 1]], "threads": {"Main": [[0, 0, 10_000]]}}
PROFILE_STOPPED, WRITING = threading.Event(), threading.Lock()


def step(index, worker_id, position):
    """One draft, kept, and a bonus token."""
    times = {"start_us": index * 1000, "host_start_us": index * 1000, "output_us": 400}
    sizes = {"batch_size": 1, "tokens": 2, "prefill_tokens": 0, "longest_context": position}
    row = [worker_id, position, position, 1, 1, 1, [1], [1, 2], False, None, None]
    facts = {"kind": "step", "index": index, "after_idle": False, "fields": FIELDS, "rows": [row]}
    return facts | times | sizes | {"us": PHASES_US, "host_us": PHASES_US}


def write(record):
    with WRITING:
        WRITER.append([spool.encode(json_records.as_arrays(record))])


def records_after(cursor):
    """As the first release answers, so these tests are also of a reader with such a server."""
    records = []
    while True:
        page = spool.read(FOLDER, {0: cursor}, None)
        records += map(json_records.as_rows, page.records())
        if page.caught_up:
            return {"records": records, "lost": page.lost, "cursors": page.cursors}
        cursor = page.cursors[0]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def event(self, body):
        self.wfile.write(f"data: {json.dumps(body)}\n\n".encode())

    def do_GET(self):
        key, setup = os.environ.get("VLLM_API_KEY"), {"model": "m", "method": "eagle3"}
        status = {"protocol": wire.PROTOCOL, "instance": "0", "setup": {}}
        status |= {"engines": {0: {"setup": setup}}, "cursors": {0: spool.end(FOLDER, 0)}}
        if key and self.path != "/health" and self.headers["Authorization"] != f"Bearer {key}":
            return self.answer({}, 401)
        return self.answer(status if self.path.endswith("status") else {"data": [{"id": "m"}]})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("tokens"):
            self.answer({"tokens": [[token, "78", False] for token in asked["ids"]]})
        elif self.path.endswith("records"):
            self.answer(records_after(asked["cursors"]["0"]))
        elif self.path.endswith("profile"):
            self.profile()
        elif self.path.endswith("profile/stop"):
            PROFILE_STOPPED.set()
            self.answer({})
        elif refusal := REFUSALS.get(asked["prompt"]):
            self.answer({"error": {"message": refusal[1]}}, refusal[0])
        else:
            self.generate(asked["prompt"], f"cmpl-{asked['request_id']}-0", asked["max_tokens"])

    def profile(self):
        self.send_response(200)
        self.end_headers()
        self.event({"kind": "started"})
        PROFILE_STOPPED.wait()
        self.event(SAMPLES)

    def generate(self, fault, worker_id, max_tokens):
        self.send_response(200)
        self.end_headers()
        for number in range(max_tokens // 2):
            if number == FAULT_ROUND:
                self.strike(fault)
            write(step(next(STEPS), worker_id, 2 * number))
            self.event({"choices": [{"index": 0, "token_ids": [1, 2]}]})
            time.sleep(0.003)
        write({"kind": "finished", "fields": ["id"], "rows": [[worker_id]]})
        self.event({"choices": [{"index": 0, "finish_reason": "length"}]})

    def strike(self, fault):
        if fault == "kill the guard":
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        elif fault in ("die", "hang"):
            os.kill(os.getpid(), signal.SIGKILL if fault == "die" else signal.SIGSTOP)
        elif fault == "queue":
            time.sleep(1)
        elif fault in ODD_EVENTS:
            self.event(ODD_EVENTS[fault])


if __name__ == "__main__":
    if last_words := os.environ.get("FAULTY_START"):
        sys.exit(last_words)
    FOLDER, STEPS = Path(os.environ[wire.SPOOL_VARIABLE]), count()
    # Small segments, so that every run crosses several.
    spool.SEGMENT_BYTES, spool.MAX_SEGMENTS = 2000, 10_000
    WRITER = spool.Writer(FOLDER, 0)
    worker = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL)
    facts = {"pids": [os.getpid(), worker.pid], "spool": str(FOLDER), "variables": [*os.environ]}
    Path(os.environ["FAULTY_FACTS"]).write_text(json.dumps(facts))
    port = int(sys.argv[sys.argv.index("--port") + 1])
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.handle_error = lambda *_: None
    server.serve_forever()

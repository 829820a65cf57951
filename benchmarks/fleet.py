"""Servers for a watcher to poll, each of which answers with a real page of /metrics.

metrics.prom is such a page. Every look at it moves its counters on by one seeded window, so that
hours pass in minutes. Usage: python -m benchmarks.fleet PORT
"""

from __future__ import annotations

import re
import sys
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from specviz.engine.watch.scrape import COUNTERS

PAGE = Path(__file__).with_name("metrics.prom").read_text()
_MOVING = {name: column for name, (column, _) in COUNTERS.items()}
_MOVING |= {"num_requests_running": "running", "generation_tokens_created": "started"}
_LINE = re.compile(rf"^(vllm:({'|'.join(_MOVING)})\{{(.*)\}}) \S+$", re.M)
ROUNDS, REQUESTS, N = 4000, 30, 4


class Server:
    """Set `length` for a fall, and `answers` to False for an outage."""

    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        self.length, self.answers = 3.0, True
        self.totals: dict[str, float] = defaultdict(float, started=1.7e9, running=8)

    def restart(self) -> None:
        self.totals = defaultdict(float, started=self.totals["started"] + 60, running=8)

    def page(self) -> str:
        accepted = round(ROUNDS * (self.length * self._random.normal(1, 0.02) - 1))
        gained = {"rounds": ROUNDS, "drafted": N * ROUNDS, "accepted": accepted, "gaps": ROUNDS}
        gained |= {"first_kept": round(0.4 * accepted), "output_tokens": ROUNDS + accepted}
        for column, amount in (gained | {"requests": REQUESTS, "gap_ms": ROUNDS // 50}).items():
            self.totals[column] += amount
        return _LINE.sub(self._line, PAGE)

    def _line(self, found: re.Match[str]) -> str:
        own = not re.search(r'position="[^0]|finished_reason="(?!stop)', found[3])
        return f"{found[1]} {self.totals[_MOVING[found[2]]] if own else 0}"


class Fleet(ThreadingHTTPServer):
    """Server number 3 is at http://127.0.0.1:PORT/3, and has no route but /metrics."""

    request_queue_size = 256

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self._servers: dict[int, Server] = {}
        self.lock = threading.Lock()

    def __getitem__(self, number: int) -> Server:
        return self._servers.setdefault(number, Server(number))

    def url(self, number: int) -> str:
        return f"http://127.0.0.1:{self.server_port}/{number}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Fleet

    def do_GET(self) -> None:
        number, _, route = self.path[1:].partition("/")
        with self.server.lock:
            server = self.server[int(number)]
            status = 503 if not server.answers else 200 if route == "metrics" else 404
            body = server.page().encode() if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    Fleet(int(sys.argv[1])).serve_forever()

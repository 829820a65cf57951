"""`specviz watch`."""

from __future__ import annotations

import argparse
import contextlib
import re
import shlex
import signal
from datetime import UTC, datetime
from pathlib import Path

from specviz.cli import options as shared
from specviz.cli.output import plain, warn
from specviz.engine import termination
from specviz.engine.endpoint import attach
from specviz.engine.launch import LOOPBACK
from specviz.engine.watch import exporter, monitoring
from specviz.engine.watch.baseline import StepCosts
from specviz.engine.watch.watcher import Settings, Watcher
from specviz.errors import InputError
from specviz.library import store
from specviz.runs.run_set import load

EXAMPLES = """examples:
  specviz watch http://localhost:8000
  specviz watch node-1:8000 node-2:8000 -o fleet --listen 9464 --budget 5G
  specviz watch localhost:8000 -o prod --baseline my-sweep/
  specviz watch --print alerts > specviz-alerts.yml"""
_PRINTABLE = {"alerts": monitoring.alert_rules, "dashboard": monitoring.dashboard}
_LEAST_BUDGET, _INTERVALS_S = 1 << 20, (0.1, 600)


def _size(text: str) -> int:
    found = re.fullmatch(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*([MGT])I?B?\s*", text.upper(), re.ASCII)
    size = int(float(found[1]) * 1024 ** (2 + "MGT".index(found[2]))) if found else 0
    if size < _LEAST_BUDGET:
        raise argparse.ArgumentTypeError(f"needs 1M or more, such as 500M or 2G, not {text!r}")
    return size


def _interval(text: str) -> float:
    shortest, longest = _INTERVALS_S
    if not shortest <= shared.above_zero(text) <= longest:
        raise argparse.ArgumentTypeError(f"needs {shortest} to {longest} seconds, not {text!r}")
    return float(text)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdecimal() and 0 < int(port) < 65536):
        raise argparse.ArgumentTypeError(f"needs a port, or HOST:PORT, not {text!r}")
    return host.strip("[]") or LOOPBACK, int(port)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("urls", nargs="*", metavar="URL", help="each server's own address, not a load balancer's")
    add("-o", "--output", type=Path, metavar="FOLDER", help="default: one that the app lists")
    add("--interval", type=_interval, default=10.0, metavar="S", help="a window; default: 10 s")
    add("--budget", type=_size, default="1G", metavar="SIZE", help="of disk space; default: 1G")
    add("--listen", type=_address, metavar="[HOST:]PORT", help="serve series for Prometheus")
    add(
        "--baseline", type=Path, action="append", default=[], metavar="FILE",
        help="a baseline's trace or a sweep, for the speedup of the moment; repeatable",
    )  # fmt: skip
    add("--no-text", action="store_true", help="keep no request, even if a server shares them")
    add("--print", choices=_PRINTABLE, help="print Prometheus' rules or Grafana's dashboard")


def _tell(line: str) -> None:
    """Losing the terminal must not end a watch."""
    with contextlib.suppress(OSError):
        print(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC  {plain(line)}", flush=True)


def run(options: argparse.Namespace) -> int:
    if options.print:
        print(_PRINTABLE[options.print](), end="")
        return 0
    if not options.urls:
        raise InputError("Give the address of a server, such as http://localhost:8000.")
    endpoints = list(map(attach, options.urls))
    costs = StepCosts(load(options.baseline) if options.baseline else None)
    folder = options.output or store.folder(store.WATCHES) / "default"
    settings = Settings(options.interval, options.budget, not options.no_text, costs)
    watcher = Watcher(endpoints, folder, settings, _tell)
    app = f"specviz app {shlex.quote(str(folder))}" if options.output else "specviz"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        if options.listen:
            stack.enter_context(exporter.serving(watcher.exporter, *options.listen))
        warn(f"Ctrl-C ends the watch. To see it, open the Watch page: {app}")
        termination.run(watcher.run())
    return 0

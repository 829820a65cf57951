"""`specviz app`."""

from __future__ import annotations

import argparse
import json
import os
import runpy
import sys
import tomllib
from pathlib import Path

from specviz import access, paths
from specviz.engine import installation
from specviz.engine.launch import LOOPBACK, free_port
from specviz.errors import InputError

EXAMPLES = """examples:
  specviz
  specviz app run.specviz other.specviz --port 8600
  specviz app results.csv my-sweep/"""
FIRST_PORT = 8501


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", type=Path, metavar="FILE", help="traces, results tables or sweeps"
    )
    parser.add_argument("--port", type=int, help=f"default: {FIRST_PORT}, or the next that is free")
    parser.add_argument(
        "--host",
        default=LOOPBACK,
        help="default: loopback; anywhere else the app only views traces, "
        f"unless {access.TOKEN_VARIABLE} is set",
    )
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")


def _port(wanted: int | None, host: str) -> int:
    for port in range(FIRST_PORT, FIRST_PORT + 20) if wanted is None else ():
        try:
            return free_port(port, host)
        except InputError:
            continue
    return free_port(wanted or 0, host)


def _settings(table: dict[str, object], prefix: str = "--") -> list[str]:
    """config.toml as flags, since Streamlit looks for that file only beside where it starts."""
    flags = []
    for name, value in table.items():
        if isinstance(value, dict):
            flags += _settings(value, f"{prefix}{name}.")
        else:
            values = value if isinstance(value, list) else [value]
            written = (json.dumps(one) if isinstance(one, bool) else one for one in values)
            flags += [f"{prefix}{name}={one}" for one in written]
    return flags


def _checked(given: list[Path]) -> list[Path]:
    """A folder is followed by its traces, so that Explore lists them too."""
    from specviz.library import cache
    from specviz.runs.inputs import readable_files

    files = readable_files(given)
    for file in files:
        cache.check(file)
    return [*filter(Path.is_dir, given), *files]


def _more_hosts(host: str) -> list[str]:
    """Visitors and proxies use names that cannot be known here."""
    if access.token() or not access.is_loopback(host):
        return ["*"]
    return [host]


def _prepare_first_visit() -> None:
    """Done before the address is printed, so that the first page does not wait for it."""
    from specviz.ui import warm

    warm.before_first_visit()
    installation.find()


def run(options: argparse.Namespace) -> int:
    hosts = _more_hosts(options.host)
    opened = _checked(options.files) if options.files else []
    root = paths.app_root()
    settings = tomllib.loads((root / ".streamlit" / "config.toml").read_text())
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    settings["server"] |= {
        "address": options.host,
        "port": _port(options.port, options.host),
        "headless": options.no_browser or not has_screen,
    }
    settings["server"]["allowedHosts"] += hosts
    os.environ[paths.FILES_VARIABLE] = json.dumps([str(file.resolve()) for file in opened])
    _prepare_first_visit()
    sys.argv = ["streamlit", "run", str(root / "app.py"), *_settings(settings)]
    runpy.run_module("streamlit", run_name="__main__")
    return 0

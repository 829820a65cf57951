"""The keys that each command's `--json` printed in a release. Others may be added, none lost."""

import io
import json
from contextlib import chdir, redirect_stdout
from pathlib import Path

from specviz.cli import main

_HERE = Path(__file__).parent
RELEASED = json.loads((_HERE / "json_keys.json").read_text())


def printed_json(command):
    """Run a command among the saved files of format 1."""
    with chdir(_HERE / "format-1"), redirect_stdout(io.StringIO()) as output:
        main([*command.split(), "--json"])
    return json.loads(output.getvalue())


def key_paths(value, path=""):
    """Every key at any depth, written as jq would: `.verdicts[].method`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{path}[]")


def lost_keys(command, printed):
    return set(RELEASED[command]) - set(key_paths(printed))

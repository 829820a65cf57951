"""`specviz serve`."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile

from specviz import access, wire
from specviz.cli.output import warn
from specviz.engine import environment, guard, installation, preflight
from specviz.engine.launch import check_address
from specviz.engine.spec import EngineSpec, make_spec
from specviz.errors import InputError

EXAMPLES = """Every other argument goes to `vllm serve` unchanged.

example:
  specviz serve Qwen/Qwen3-8B --host 127.0.0.1 \\
      --speculative-config '{"method": "ngram", "num_speculative_tokens": 4}'"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "specviz serve MODEL [--share-rounds] [vllm serve flags]"
    parser.add_argument(
        "--share-rounds",
        action="store_true",
        help="let every holder of the API key read all clients' prompts and tokens",
    )
    parser.set_defaults(other_flags=[])


def _understood(words: list[str]) -> EngineSpec | None:
    """Return the spec, or None for a form that only vLLM reads, such as a lone --config."""
    try:
        return make_spec(model=words[0], flags=words[1:])
    except InputError:
        return None


def run(options: argparse.Namespace) -> int:
    words = options.other_flags
    if not words:
        raise InputError("Name a model: specviz serve MODEL [vllm serve flags]")
    found, extra = installation.require(), {}
    os.environ.pop(access.TOKEN_VARIABLE, None)
    if spec := _understood(words):
        check_address(spec)
        for finding in preflight.check(spec, found):
            if finding.severity != "info":
                warn(f"specviz: {finding.severity}: {finding.message} {finding.fix}")
        fitted = environment.for_machine(spec, found)
        words, extra = [*words, *fitted.flags[len(spec.flags) :]], dict(fitted.env)
    if options.share_rounds:
        extra[wire.SHARE_VARIABLE] = "1"
    variables = environment.process_environment(found, extra)
    # The guard removes this folder, and ends vLLM's processes, even if this one is killed.
    scratch = tempfile.mkdtemp(prefix="specviz-")
    variables.setdefault(wire.SPOOL_VARIABLE, scratch)
    server = [found.python, "-m", environment.SERVER_MODULE, *words]
    command = guard.command_for(scratch, server, guard.AS_PARENT)
    sys.stderr.flush()
    os.execve(command[0], command, variables)

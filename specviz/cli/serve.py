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
from specviz.wire import sharing

EXAMPLES = """Every other argument goes to `vllm serve` unchanged.

example:
  specviz serve Qwen/Qwen3-8B --host 127.0.0.1 \\
      --speculative-config '{"method": "ngram", "num_speculative_tokens": 4}'"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "specviz serve MODEL [options] [vllm serve flags]"
    parser.add_argument(
        "--share-rounds",
        action="store_true",
        help="let every holder of the API key read all clients' prompts and tokens",
    )
    parser.add_argument(
        "--share-sample", metavar="FRACTION", help="with --share-rounds: only this part, as 0.05"
    )
    parser.add_argument(
        "--label-header", metavar="NAME", help="label watched requests by this header, as X-Route"
    )
    parser.set_defaults(other_flags=[])


def _understood(words: list[str]) -> EngineSpec | None:
    """Return the spec, or None for a form that only vLLM reads, such as a lone --config."""
    try:
        return make_spec(model=words[0], flags=words[1:])
    except InputError:
        return None


def _sharing(options: argparse.Namespace) -> dict[str, str]:
    given = {
        wire.SHARE_VARIABLE: "1" if options.share_rounds else None,
        wire.SAMPLE_VARIABLE: options.share_sample,
        wire.LABEL_VARIABLE: options.label_header,
    }
    variables = {name: value for name, value in given.items() if value is not None}
    try:
        shared = sharing.shared_part(os.environ | variables)
        sharing.label_header(os.environ | variables)
    except ValueError as error:
        raise InputError(str(error)) from None
    if options.share_sample and not shared:
        raise InputError("--share-sample limits what --share-rounds shares. Give both, or neither.")
    return variables


def run(options: argparse.Namespace) -> int:
    words = options.other_flags
    if not words:
        raise InputError("Name a model: specviz serve MODEL [vllm serve flags]")
    for_watchers = _sharing(options)
    found, extra = installation.require(), {}
    os.environ.pop(access.TOKEN_VARIABLE, None)
    if spec := _understood(words):
        check_address(spec)
        for finding in preflight.check(spec, found):
            if finding.severity != "info":
                warn(f"specviz: {finding.severity}: {finding.message} {finding.fix}")
        fitted = environment.for_machine(spec, found)
        words, extra = [*words, *fitted.flags[len(spec.flags) :]], dict(fitted.env)
    variables = environment.process_environment(found, extra | for_watchers)
    # The guard removes this folder, and ends vLLM's processes, even if this one is killed.
    scratch = tempfile.mkdtemp(prefix="specviz-")
    variables.setdefault(wire.SPOOL_VARIABLE, scratch)
    server = [found.python, "-m", environment.SERVER_MODULE, *words]
    command = guard.command_for(scratch, server, guard.AS_PARENT)
    sys.stderr.flush()
    os.execve(command[0], command, variables)

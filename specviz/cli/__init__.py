"""The `specviz` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from specviz.cli.parser import Parser, suggestion
from specviz.errors import SpecvizError
from specviz.version import __version__

# A command's module is imported only when it runs, which keeps `--help` instant.
COMMANDS = {
    "app": "open the app in a browser (the default)",
    "record": "send prompts to an engine and save every round",
    "serve": "`vllm serve` with the probe, for others to attach to",
    "doctor": "check this machine, its vLLM and the probe",
    "summary": "acceptance and speed of one run",
    "sweep": "measure methods, N and concurrencies against a matched baseline",
    "compare": "what to serve, and whether it has fallen against a reference",
    "diagnose": "what is wrong with a run, and what to try next",
    "watch": "follow running servers, and raise an alarm when acceptance falls",
    "advise": "which N to serve, and which to measure next",
    "estimate": "what n-gram, suffix or a draft model would do with a trace's text",
    "export": "write a run in another format",
}
EXAMPLES = """examples:
  specviz
  specviz diagnose server.log
  specviz record --model Qwen/Qwen3-8B --method ngram \\
      --prompt "Write quicksort." -o run.specviz
  specviz summary run.specviz
  specviz sweep --model Qwen/Qwen3-8B --method eagle3,dflash --concurrency 1,8

exit codes: 0 done, 1 a check or the engine failed, 2 bad input"""


def _overview() -> Parser:
    parser = Parser("specviz", "See, profile and tune speculative decoding in vLLM.", EXAMPLES)
    parser.add_argument("--version", action="version", version=f"specviz {__version__}")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", parser_class=argparse.ArgumentParser
    )
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _choose(words: list[str]) -> tuple[str, list[str]]:
    first = words[0] if words else ""
    if first in COMMANDS:
        return first, words[1:]
    if first == "help":
        return _choose([*words[1:2], "--help"])
    if first in ("-h", "--help", "--version"):
        _overview().parse_args([first])
    if first.isalpha() and not os.path.lexists(first):
        _overview().error(f"{first} is neither a command nor a file.{suggestion(first, COMMANDS)}")
    return "app", words


def _run(words: list[str]) -> int:
    name, words = _choose(words)
    command = importlib.import_module(f"specviz.cli.{name}")
    parser = Parser(f"specviz {name}", COMMANDS[name], command.EXAMPLES)
    command.add_arguments(parser)
    # A command that starts vLLM sets a default for `vllm_flags`, and gets what follows `--`.
    given = argparse.Namespace()
    if parser.get_default("vllm_flags") is not None and "--" in words:
        cut = words.index("--")
        words, given.vllm_flags = words[:cut], words[cut + 1 :]
    options, others = parser.parse_known_args(words, given)
    if parser.get_default("other_flags") is not None:
        options.other_flags = others
    elif "files" in options and not any(word.startswith("-") and word != "-" for word in others):
        # argparse takes one run of files, and leaves those that come after a flag.
        options.files = [*options.files, *map(Path, others)]
    elif "urls" in options and not any(word.startswith("-") for word in others):
        options.urls = [*options.urls, *others]
    elif others:
        parser.refuse(others)
    return int(command.run(options))


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(list(sys.argv[1:] if arguments is None else arguments))
    except SpecvizError as error:
        print(f"specviz: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"specviz: {where}{error.strerror or error}", file=sys.stderr)
        return 1
    except Exception as error:
        if os.environ.get("SPECVIZ_DEBUG"):
            raise
        print(
            f"specviz: a bug in specviz: {type(error).__name__}: {error}\n"
            "Run it again with SPECVIZ_DEBUG=1, and report the output.",
            file=sys.stderr,
        )
        return 1

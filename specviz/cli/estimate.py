"""`specviz estimate`: what another method would do with a trace's text."""

from __future__ import annotations

import argparse
from pathlib import Path

from specviz import atomic
from specviz.analysis.estimate import estimates
from specviz.analysis.estimate.estimates import Drafting, Guesses
from specviz.analysis.estimate.replay import texts_of
from specviz.cli import options as shared
from specviz.cli.output import print_json, print_table, say, warn
from specviz.cli.progress import status_line
from specviz.engine import teacher_forcing
from specviz.engine.sweep.plan import parse_numbers
from specviz.errors import InputError
from specviz.export import estimates as shown
from specviz.runs.run_set import load
from specviz.trace.file import read_trace
from specviz.trace.model import Trace

EXAMPLES = """examples:
  specviz estimate baseline.specviz
  specviz estimate baseline.specviz --method ngram -n 2,6 --lookup 5,2-4 --json
  specviz estimate baseline.specviz --method ngram -n 4 -o estimate.html
  specviz estimate baseline.specviz --draft HuggingFaceTB/SmolLM2-135M-Instruct -n 2-6"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", type=Path, metavar="TRACE", help="any trace with token ids, such as a baseline's")
    add("--method", metavar="A,B", help=f"{', '.join(estimates.METHODS)}; default: the first two")
    add("-n", metavar="LIST", help="draft tokens a round; default: 2,4,6,8")
    add("--lookup", metavar="LIST", help="n-gram lengths, as 5,2-4; default with -n: vLLM's, 5")
    add("--runner", type=str.upper, choices=("V1", "V2"), help="whose rules; default: the trace's")
    add("--costs", nargs="+", type=Path, default=[], metavar="FILE",
        help="measured runs, whose step times turn estimates into speedups")  # fmt: skip
    add("--json", action="store_true", help="print JSON")
    add("-o", "--output", type=Path, metavar="HTML", help="write the player for the best estimate")
    add("--request", type=shared.positive, default=1, help="which request -o shows; default: 1")
    add = parser.add_argument_group("a draft model (its vLLM flags go after --)").add_argument
    add("--draft", metavar="NAME", help="the drafter, which vLLM then serves alone for one pass")
    add("--url", help="use this running server of the drafter")
    parser.set_defaults(vllm_flags=[], skip_checks=False, log=None)


def _settings(options: argparse.Namespace, trace: Trace) -> list[Drafting]:
    drafts = options.draft or options.url
    named = options.method or ("draft_model" if drafts else "ngram,suffix")
    names = [shared.method_named(name.strip()) for name in named.split(",") if name.strip()]
    if not names or ("draft_model" in names) != bool(drafts):
        raise InputError("--method draft_model needs --draft or --url, and no other method does.")
    try:
        ns = parse_numbers(options.n) if options.n is not None else estimates.USUAL_NS
    except ValueError as error:
        raise InputError(f"-n {error}.") from None
    lookups = [estimates.VLLM_LOOKUP] if options.n else list(estimates.USUAL_LOOKUPS)
    if options.lookup is not None:
        lookups = estimates.parse_lookups(options.lookup)
    runner = options.runner or estimates.runner_of(trace)
    return [
        one for name in names for one in estimates.grid(name, ns, lookups, runner, options.draft)
    ]


def _read_with_drafter(options: argparse.Namespace, trace: Trace) -> teacher_forcing.Pass:
    spec = None
    if not options.url:
        spec = teacher_forcing.drafter_spec(trace, options.draft, options.vllm_flags)
    with status_line() as tell, shared.engine_from(options, spec, tell) as (endpoint, _):
        return teacher_forcing.run_pass(endpoint, trace, tell)


def _write_player(trace: Trace, path: Path) -> None:
    # Imported here, since only -o needs the exporters.
    from specviz.export import formats
    from specviz.export.options import Options

    formats.write(formats.make("html", trace, Options()), path)


def run(options: argparse.Namespace) -> int:
    trace = read_trace(options.trace)
    settings, usable = _settings(options, trace), len(texts_of(trace))
    if options.output:
        if options.output.suffix.lower() != ".html":
            raise InputError("-o writes the player, and never a trace. End its name in .html.")
        atomic.check_writable(options.output)
    runs = load([trace, *options.costs])
    source = runs.by_trace.get(trace) or load(trace)[0]
    guesses: Guesses = {}
    if options.draft or options.url:
        trace, guesses = _read_with_drafter(options, trace)

    rows = shown.estimates_json(estimates.estimate(trace, settings, guesses), source, runs)
    if left_out := len(trace.tables["requests"]) - usable:
        warn(f"specviz: Requests with no answer or no token ids are left out: {left_out:,}.")
    if options.json:
        print_json(rows)
    else:
        say(shown.headline(rows), "bold")
        table = shown.estimate_table(rows)
        print_table((list(row.values()) for row in table), list(table[0]))
        say("\n".join(["", *shown.notes(rows)]))
    if options.output:
        best = next(one for one in settings if one.label == shown.best_of(rows)["label"])
        _write_player(estimates.as_trace(trace, options.request - 1, best, guesses), options.output)
    return 0

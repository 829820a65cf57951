"""`specviz record`."""

from __future__ import annotations

import argparse
import json
import shlex
import threading
import time
from pathlib import Path
from typing import Any

from specviz import atomic
from specviz.analysis.profile import kernel_checks
from specviz.cli import options as shared
from specviz.cli.output import say, warn
from specviz.cli.progress import Count, Tell, status_line
from specviz.cli.summary import print_summary
from specviz.engine import arrivals, context_length, environment, server_facts
from specviz.engine.endpoint import Endpoint
from specviz.engine.failures import describe_causes
from specviz.engine.saving import Destination, Saved, SavedRecording
from specviz.errors import EngineError, InputError
from specviz.importers.prompts.sets import read_prompt_set
from specviz.metrics import latency, provenance
from specviz.prompts import Prompt, Sampling, Traffic, make_sampling, without_settings
from specviz.wire import LEVELS

EXAMPLES = """examples:
  specviz record --model HuggingFaceTB/SmolLM2-360M-Instruct \\
      --method draft_model --prompt "Write quicksort." -o run.specviz
  specviz record --model Qwen/Qwen3-8B --method eagle3 -n 3 \\
      --prompts mine.jsonl --concurrency 8 -o run.specviz \\
      -- --max-model-len 4096
  specviz record --url http://localhost:8000 --watch 60 -o traffic.specviz"""
# A summary needs the whole trace in memory, which recording does not.
MOST_SUMMARISED_ROUNDS = 300_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--prompt", action="append", metavar="TEXT", help="repeatable")
    source.add_argument(
        "--prompts", metavar="FILE", help="a prompt set, a request log, a trace, or `builtin`"
    )
    source.add_argument(
        "--watch", type=shared.positive, metavar="SECONDS",
        help="send nothing; record other clients' rounds on a server that shares them",
    )  # fmt: skip
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the trace to write"
    )
    parser.add_argument("--limit", type=shared.positive, help="send only the first prompts")
    parser.add_argument(
        "--concurrency", type=shared.positive, metavar="C",
        help="requests in flight; default: 1, or no cap when arrivals are paced",
    )  # fmt: skip
    parser.add_argument(
        "--request-rate", type=shared.above_zero, metavar="R",
        help="requests a second, with Poisson arrivals",
    )  # fmt: skip
    parser.add_argument(
        "--logged-arrivals", action="store_true",
        help="send each prompt at its own logged time, scaled to --request-rate if that is given",
    )  # fmt: skip
    parser.add_argument(
        "--context-length", type=shared.positive, metavar="TOKENS", help="pad prompts to this"
    )
    parser.add_argument(
        "--client-processes", type=shared.positive, metavar="P",
        help="processes that send the requests; default: one for every 128 in flight",
    )  # fmt: skip
    parser.add_argument("--choices", type=shared.positive, help="answers to each prompt")
    parser.add_argument(
        "--level",
        choices=LEVELS,
        default="tokens",
        help="default: tokens; probs adds probabilities, and slows the run",
    )
    parser.add_argument("--json-schema", type=Path, metavar="FILE", help="constrain every answer")
    parser.add_argument("--tools", type=Path, metavar="FILE", help="a JSON list of tools")
    parser.add_argument("--profile", action="store_true", help="sample Python stacks with py-spy")
    parser.add_argument(
        "--kernels", action="store_true", help="then time a few steps' operators with torch"
    )
    parser.add_argument("--name", help="what the app calls this run")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    shared.add_engine_flags(parser)
    shared.add_sampling_flags(parser)


def _json_file(path: Path, kind: type, what: str) -> Any:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as JSON: {error}.") from None
    if not isinstance(value, kind):
        raise InputError(f"{path} must hold {what}.")
    return value


def _prompts(options: argparse.Namespace) -> list[Prompt]:
    if options.prompts is not None:
        found = read_prompt_set(options.prompts)
        prompts = found.prompts
        for note in found.notes:
            warn(note)
    else:
        if "" in (options.prompt or ()):
            raise InputError("--prompt is empty. Give it some text.")
        prompts = [Prompt(turns=(text,)) for text in options.prompt or ()]
    extra = {}
    if options.json_schema:
        extra["json_schema"] = _json_file(options.json_schema, dict, "a JSON schema, as an object")
    if options.tools:
        extra["tools"] = tuple(_json_file(options.tools, list, "a list of tools"))
    prompts = without_settings(prompts[: options.limit], _given_sampling(options))
    return [prompt.model_copy(update=extra) for prompt in prompts]


def _given_sampling(options: argparse.Namespace) -> dict[str, Any]:
    return shared.given_sampling(options) | ({"n": options.choices} if options.choices else {})


def _check_server(options: argparse.Namespace, endpoint: Endpoint) -> None:
    """A running server has its own method and N; flags that name others would mislabel the run."""
    fields = server_facts.describe_now(endpoint, options.model).header_fields
    asked = {"method": options.method, "num_speculative_tokens": options.n}
    for name, value in asked.items():
        if value is not None and fields.get(name) not in (None, value):
            raise InputError(f"The server's {name} is {fields[name]}, not {value}. Drop that flag.")


def _warn_of_kernel_risk(endpoint: Endpoint) -> None:
    resolved = server_facts.describe_now(endpoint).header_fields["resolved"]
    if risk := kernel_checks.capture_risk(resolved):
        warn(f"Warning: {risk}")


def _requests_count(answered: int, total: int, elapsed_s: float) -> Count:
    left = elapsed_s * max(total - answered, 0) / answered if answered else None
    return Count(answered, total, "requests", left)


def _record(
    recording: SavedRecording,
    options: argparse.Namespace,
    prompts: list[Prompt],
    sampling: Sampling,
    traffic: Traffic,
    tell: Tell,
) -> Saved | None:
    total, done = sum(len(prompt.turns) for prompt in prompts), threading.Event()
    timing, began = threading.Event(), time.monotonic()

    def report() -> None:
        while not done.wait(0.25):
            elapsed_s = time.monotonic() - began
            if timing.is_set():
                tell("Timing operators")
            elif options.watch:
                tell("Watching", Count(min(int(elapsed_s), options.watch), options.watch, "s"))
            else:
                tell("Recording", _requests_count(recording.answered, total, elapsed_s))

    threading.Thread(target=report, daemon=True).start()
    try:
        if options.watch:
            recording.watch(options.watch)
        else:
            recording.send(prompts, sampling, options.level, options.concurrency, traffic=traffic)
        if options.kernels:
            timing.set()
            recording.capture_kernels(prompts[: options.concurrency or 1], sampling, options.level)
    finally:
        done.set()
        tell("Saving")
        saved = recording.close()
        if saved is not None:
            warn(f"Saved {recording.path}{'' if saved.header.finished else ', unfinished'}")
        if recording.refusals and not recording.finished:
            warn(_failures(recording))
    return saved


def _failures(recording: SavedRecording) -> str:
    counted = f"{len(recording.refusals):,} of {recording.answered:,} requests failed."
    return f"{counted} {describe_causes(recording.refusals)}"


def _profiled_as_asked(options: argparse.Namespace, recording: SavedRecording) -> bool:
    if not (options.profile or options.kernels):
        return True
    trace = recording.trace()
    for note in kernel_checks.profiling_notes(trace):
        warn(note)
    asked = {"samples": options.profile, "operators": options.kernels}
    filled = all(len(trace.tables[table]) for table, wanted in asked.items() if wanted)
    return filled and not kernel_checks.missing_kernels(trace)


def _report(recording: SavedRecording, saved: Saved, as_json: bool) -> None:
    if as_json or saved.rows["rounds"] <= MOST_SUMMARISED_ROUNDS:
        print_summary(recording.trace(), as_json)
        return
    say(provenance.caption(saved.header), "bold")
    say(f"{saved.rows['requests']:,} requests and {saved.rows['rounds']:,} rounds.")
    for problem in provenance.warnings(saved.header):
        say(f"Incomplete: {problem}")
    if limit := latency.client_limit(saved.header):
        say(f"Note: {limit}")
    say(f"Its figures take more memory: specviz summary {shlex.quote(str(recording.path))}")


def run(options: argparse.Namespace) -> int:
    if options.watch and not options.url:
        raise InputError("--watch needs a running server. Give its address with --url.")
    prompts = _prompts(options)
    sampling = make_sampling(_given_sampling(options))
    traffic = shared.traffic_from(options)
    if options.watch and traffic != Traffic():
        raise InputError("--watch sends nothing, so it takes no rate, arrivals or context length.")
    # Refuses prompts with no times before an engine is started for them.
    arrivals.due_times(prompts, traffic)
    if not traffic.paced:
        options.concurrency = options.concurrency or 1
    atomic.check_writable(options.output)
    destination = Destination(options.output)
    spec = None if options.url else shared.spec_from(options)
    if spec and options.kernels:
        spec = environment.with_kernel_profiler(spec)
    with status_line() as tell, shared.engine_from(options, spec, tell) as (endpoint, spec):
        if spec is None:
            _check_server(options, endpoint)
        if options.kernels:
            _warn_of_kernel_risk(endpoint)
        asked = {"command": spec and spec.command(), "sampling": sampling.model_dump()}
        asked |= {"concurrency": options.concurrency}
        asked["prompt_set"] = options.prompts and Path(options.prompts).name
        # The settings of watched traffic are its clients', and each request has its own.
        header = {"name": options.name, "asked": {} if options.watch else asked}
        header |= {"method": options.method, "draft_model": options.draft} if not spec else {}
        model = None if spec else options.model
        if traffic.context_tokens:
            tell("Padding the prompts")
            length = traffic.context_tokens
            prompts, notes = context_length.padded(endpoint, prompts, sampling, length, model)
            for note in notes:
                warn(note)
        recording = SavedRecording(
            endpoint,
            destination,
            model=model,
            header=header,
            profile=options.profile,
            client_processes=options.client_processes,
        )
        saved = _record(recording, options, prompts, sampling, traffic, tell)
    if destination.taken_by_another:
        warn(f"Another program wrote {options.output} meanwhile, so that file was left alone.")
    profiled = saved is not None and _profiled_as_asked(options, recording)
    if saved is not None:
        _report(recording, saved, options.json)
    if recording.refusals:
        raise InputError(_failures(recording))
    if saved is None:
        raise EngineError("Nothing was generated, so no file was written.")
    return 0 if saved.header.complete and profiled else 1

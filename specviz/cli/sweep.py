"""`specviz sweep`."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import signal
from pathlib import Path
from typing import Any

from specviz import atomic, paths
from specviz.analysis.compare.comparison import comparison_of
from specviz.cli import options as shared
from specviz.cli.compare import add_goal_options, print_comparison, write_report
from specviz.cli.output import print_command, print_json, print_table, say, warn
from specviz.cli.progress import Count, status_line
from specviz.engine import installation, presets
from specviz.engine.sweep import creation, devices, extending, starts
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.arguments import plan_fields
from specviz.engine.sweep.model import Sweep
from specviz.engine.sweep.plan import Plan, entry_of, make_plan
from specviz.engine.sweep.runner import Runner
from specviz.errors import InputError
from specviz.export.results_csv import results_csv
from specviz.importers.prompts.sets import read_prompt_set
from specviz.runs.run_set import is_reference

EXAMPLES = """examples:
  specviz sweep --model Qwen/Qwen3-8B --method eagle3,dflash -n 3,5,7 \\
      --concurrency 1,8,32 --prompts mine.jsonl -o qwen -- --max-model-len 4096
  specviz sweep --model Qwen/Qwen3-8B --method dflash -n 3-15 --advised \\
      --vary speculative.attention_backend=ROCM_ATTN,TRITON_ATTN
  specviz sweep plan.yaml --dry-run
  specviz sweep --model Qwen/Qwen3-8B --method eagle3 -n 1-5 --prompts requests.jsonl \\
      --request-rate 2,8,20 --slo p99_tpot_ms=40 --gpu-hour-price 2.5
  specviz sweep qwen                    # resume the sweep in that folder
  specviz sweep qwen --repeats 5 -n 9   # extend it"""

_PLAIN = ("name", "model", "n", "concurrency", "prompts", "limit", "repeats", "warmup", "advised",
          "reference", "request_rate", "logged_arrivals", "context_length", "separate_starts",
          "confirm", "slo", "gpu_hour_price")  # fmt: skip
_OTHER = ("method", "draft", "env", "vary", "miniatures", "vllm_flags", "dry_run")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", type=Path, metavar="PLAN|FOLDER", help="a plan, or a sweep to go on")
    add("-o", "--output", type=Path, metavar="FOLDER", help="default: among the app's sweeps")
    add("--name", help="what the app calls this sweep")
    add("--dry-run", action="store_true", help="list the engine starts and cells; run nothing")
    add("--json", action="store_true", help="print the result as JSON")
    add = parser.add_argument_group("what to compare (vLLM's own flags go after --)").add_argument
    add("--model", help="the target: a hub name or a folder")
    add("--method", action="append", metavar="A,B", help="a baseline is always added")
    add("--draft", action="append", metavar="[METHOD=]NAME", help="a drafter; repeatable")
    add("-n", metavar="LIST", help="draft tokens a round, such as 1,3,5 or 1-7")
    add("--miniatures", action="store_true", help="the five methods that `make lab` builds")
    add("--env", action="append", metavar="NAME=VALUE", help="for every engine; repeatable")
    add("--vary", action="append", metavar="NAME=A,B", help="a flag, speculative.KEY or VARIABLE")
    add("--advised", action="store_true", default=None, help="skip the N that cannot win")
    add = parser.add_argument_group("the load").add_argument
    add("--prompts", action="append", metavar="FILE", help="repeatable; default: builtin")
    add("--limit", type=shared.positive, help="prompts from each set, evenly spaced")
    add("--concurrency", metavar="LIST", help="default: 1, or no cap when arrivals are paced")
    add("--request-rate", metavar="LIST", help="requests a second, with Poisson arrivals")
    add("--logged-arrivals", action="store_true", default=None,
        help="send each prompt at its own logged time, scaled to any --request-rate")  # fmt: skip
    add("--context-length", metavar="LIST", help="pad prompts to these tokens, such as 1k,8k")
    add("--repeats", type=shared.positive, help="default: 3")
    add("--warmup", type=int, metavar="WAVES", help="default: 1")
    add("--no-reference", dest="reference", action="store_false", default=None,
        help="leave out the baseline's untimed pass for probabilities")  # fmt: skip
    shared.add_sampling_flags(parser)
    add_goal_options(parser)
    add = parser.add_argument_group("running").add_argument
    add("--separate-starts", action="store_true", default=None, help="start an engine for each N")
    add("--no-confirm", dest="confirm", action="store_false", default=None,
        help="do not end by running the recommended command")  # fmt: skip
    add("--devices", metavar="0,1", help="use these GPUs, even if busy; default: the idle ones")
    add("--parallel", type=shared.positive, metavar="ENGINES", help="at most this many at once")
    add("--skip-checks", action="store_true", help="launch despite failed checks")
    add("--status", action="store_true", help="say how far the sweep in FOLDER has got")
    add("--cancel", action="store_true", help="stop the sweep running in FOLDER; it can resume")
    parser.set_defaults(vllm_flags=[])


def _plan(options: argparse.Namespace, laid_over: Sweep | None) -> Plan:
    """`laid_over` is a sweep from which all that the flags do not name is taken."""
    given = {name: value for name in _PLAIN if (value := getattr(options, name)) is not None}
    lab = presets.miniatures(paths.lab_dir()) if options.miniatures else []
    if options.miniatures and not lab:
        raise InputError(f"There are no miniatures in {paths.lab_dir()}. Run `make lab`.")
    fields = plan_fields(
        None if laid_over else options.source, given, shared.given_sampling(options),
        options.method or [], options.draft or [], options.vllm_flags, options.env or [],
        options.vary or [],
    )  # fmt: skip
    fields["methods"] += [entry_of(spec) for spec in lab]
    if laid_over:
        if (options.repeats or laid_over.plan.repeats) < laid_over.plan.repeats:
            raise InputError(
                f"This sweep has {laid_over.plan.repeats} repeats already. --repeats is the total."
            )
        fields = extending.laid_over(laid_over.plan, fields)
    if not fields["methods"]:
        raise InputError("Name the methods to compare, such as --method eagle3,ngram.")
    plan = make_plan(fields, str(options.source or "The sweep"))
    for entry in plan.methods:
        entry.method = shared.method_named(entry.method)
    return plan


def _propose(
    options: argparse.Namespace, held: Sweep | None, from_folder: bool
) -> creation.Proposal:
    """`held` is the sweep that the folder holds already."""
    plan = _plan(options, held if from_folder else None)
    if not (held or plan.flags or any(entry.flags for entry in plan.methods)):
        shared.offer_catalogue_flags(plan.model)
    # A folder keeps its own copy of the prompts, whose files may be gone.
    sources = (options.prompts or []) if from_folder else plan.prompts
    sets = [read_prompt_set(source) for source in dict.fromkeys(sources)]
    found = installation.find() if options.dry_run else installation.require()
    proposal = creation.propose(plan, sets, found, held)
    if not options.skip_checks:
        creation.check(proposal.sweep, found)
    for whole, used in zip(sets, proposal.prompt_sets, strict=True):
        counts = f"{used.name}: using {len(used.prompts):,} of {len(whole.prompts):,} prompts."
        warn(" ".join([counts, *whole.notes]))
    return proposal


def _print_grid(sweep: Sweep, as_json: bool) -> None:
    planned = starts.starts_of(sweep)
    if as_json:
        engines: list[dict[str, Any]] = [
            job.model_dump(exclude={"spec", "scopes"})
            | {"label": sweep.label(job), "command": job.spec.command(), "start": start.id}
            | {"cells": [cell.file for cell in sweep.cells(job)]}
            for start in planned
            for job in start.jobs
        ]
        commands = [{"id": start.id, "command": start.spec.command()} for start in planned]
        return print_json({"engines": engines, "starts": commands, "warnings": sweep.warnings})
    # All but the commands is a comment, so that any part of this can be pasted into a shell.
    for start in planned:
        baseline = start.jobs[0].baseline
        against = "" if baseline == start.id else f", against {baseline}"
        title = _as_comment(f"{start.id}: {starts.label_of(sweep, start)}{against}")
        print_command(f"{title}\n{start.spec.command()}\n")
    start_ids = starts.start_ids(sweep)
    rows = [
        (start_ids[cell.job.id], " ".join(sweep.label(cell.job).split()), cell.prompt_set.name,
         cell.load.text, "reference" if cell.reference else sweep.plan.repeats)
        for cell in sweep.all_cells() if not cell.repeat
    ]  # fmt: skip
    with contextlib.redirect_stdout(io.StringIO()) as table:
        print_table(rows, ["engine", "serves", "prompts", "load", "repeats"])
    print_command(_as_comment(f"{table.getvalue()}\n{creation.size_of(sweep)}."))
    for warning in sweep.warnings:
        warn(_as_comment(f"Warning: {warning}"))
    return None


def _as_comment(text: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in text.splitlines())


def _measure(folder: Path, options: argparse.Namespace) -> None:
    found, said = installation.require(), set()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with folders.locked(folder), status_line() as tell:
        runner = Runner(folder, found, devices.pool(found, options.devices, options.parallel))

        def show() -> None:
            now = folders.status(folder, running=True)
            news = [f"Warning: {text}" for text in now.warnings] + [f.text for f in now.failures]
            for text in (text for text in news if text not in said):
                said.add(text)
                warn(text)
            if now.activity:
                count = Count(now.done + now.failed, now.total, "cells", now.seconds_left)
                tell(" · ".join(now.activity.splitlines()), count)

        # vLLM's flags may hold paths that are relative to where the sweep began.
        home = Path(runner.sweep.directory)
        try:
            with contextlib.chdir(home if os.access(home, os.X_OK) else Path.cwd()):
                runner.run(show)
        except KeyboardInterrupt:
            warn(f"Stopped. To go on: specviz sweep {folder}")
            raise
        finally:
            _write_results(folder)


def _write_results(folder: Path) -> None:
    comparison = comparison_of(folders.trace_paths(folder))
    if not all(map(is_reference, comparison.runs.traces)):
        with atomic.replacing(folder / folders.RESULTS) as file:
            file.write(results_csv(comparison.results))
        # A limit that no run can be held to is reported with the result.
        with contextlib.suppress(InputError):
            for name in folders.REPORTS:
                write_report(comparison.runs, folders.read(folder).plan.goals, folder / name)


def _conclude(folder: Path, as_json: bool) -> int:
    now = folders.status(folder, running=False)
    warn(f"{now.text}, in {folder}")
    concluded = now.done and not now.unfinished
    goals = folders.read(folder).plan.goals
    wrong_output = concluded and print_comparison(folders.trace_paths(folder), goals, as_json)
    if concluded and (folder / folders.REPORTS[0]).exists():
        warn(f"The report is {folder / folders.REPORTS[0]}")
    for failure in now.failures:
        warn(failure.text + (f"\n  vLLM's log: {failure.log}" if failure.log.exists() else ""))
    if now.failures or now.unfinished:
        warn(f"To measure what is missing: specviz sweep {folder}")
    return int(bool(wrong_output or now.failures or now.unfinished))


def _look_in(options: argparse.Namespace) -> int:
    if options.source is None:
        raise InputError("Name the sweep's folder: specviz sweep FOLDER --status")
    if options.cancel and folders.status(options.source).running:
        folders.ask_to_stop(options.source)
    now = folders.status(options.source)
    if options.json:
        print_json(now.as_json())
    else:
        lines = [f"{now.name}: {now.state}, {now.text}", now.activity]
        say("\n".join(filter(None, [*lines, *(failure.text for failure in now.failures)])))
    return 0


def run(options: argparse.Namespace) -> int:
    if options.status or options.cancel:
        return _look_in(options)
    from_folder = options.source is not None and options.source.is_dir()
    folder: Path | None = options.source if from_folder else options.output
    if from_folder and options.output:
        raise InputError(f"A sweep goes on in its own folder, {folder}. Leave out -o.")
    held = None
    if folder and (from_folder or (folder / folders.STATE).exists()):
        held = folders.read(folder)
    changes = [getattr(options, name) is not None for name in _PLAIN]
    changes += [getattr(options, name) for name in _OTHER]
    if folder is None or not from_folder or any(changes) or shared.given_sampling(options):
        proposal = _propose(options, held, from_folder)
        folder = folder or creation.new_folder(proposal.sweep)
        if options.dry_run:
            whole = creation.extended(held, proposal, folder) if held else proposal.sweep
            _print_grid(whole, options.json)
            return 0
        creation.create(proposal, folder)
        warn(f"{creation.size_of(folders.read(folder))}, in {folder}")
    _measure(folder.resolve(), options)
    return _conclude(folder, options.json)

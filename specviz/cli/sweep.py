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
from specviz.cli.compare import print_comparison
from specviz.cli.output import print_command, print_json, print_table, say, warn
from specviz.cli.progress import Count, status_line
from specviz.engine import installation, presets
from specviz.engine.sweep import creation, devices
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.arguments import plan_fields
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
  specviz sweep qwen    # resume the sweep in that folder"""

_PLAIN = ("name", "model", "n", "concurrency", "prompts", "limit", "repeats", "warmup", "advised",
          "reference")  # fmt: skip
_OTHER = ("method", "draft", "env", "vary", "miniatures", "vllm_flags", "output", "dry_run")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", type=Path, metavar="PLAN|FOLDER", help="a plan, or a sweep to resume")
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
    add("--concurrency", metavar="LIST", help="default: 1")
    add("--repeats", type=shared.positive, help="default: 3")
    add("--warmup", type=int, metavar="WAVES", help="default: 1")
    add("--no-reference", dest="reference", action="store_false", default=None,
        help="leave out the baseline's untimed pass for probabilities")  # fmt: skip
    shared.add_sampling_flags(parser)
    add = parser.add_argument_group("running").add_argument
    add("--devices", metavar="0,1", help="use these GPUs, even if busy; default: the idle ones")
    add("--parallel", type=shared.positive, metavar="ENGINES", help="at most this many at once")
    add("--skip-checks", action="store_true", help="launch despite failed checks")
    add("--status", action="store_true", help="say how far the sweep in FOLDER has got")
    add("--cancel", action="store_true", help="stop the sweep running in FOLDER; it can resume")
    parser.set_defaults(vllm_flags=[])


def _plan(options: argparse.Namespace) -> Plan:
    given = {name: value for name in _PLAIN if (value := getattr(options, name)) is not None}
    lab = presets.miniatures(paths.lab_dir()) if options.miniatures else []
    if options.miniatures and not lab:
        raise InputError(f"There are no miniatures in {paths.lab_dir()}. Run `make lab`.")
    fields = plan_fields(
        options.source, given, shared.given_sampling(options), options.method or [],
        options.draft or [], options.vllm_flags, options.env or [], options.vary or [],
    )  # fmt: skip
    fields["methods"] += [entry_of(spec) for spec in lab]
    if not fields["methods"]:
        raise InputError("Name the methods to compare, such as --method eagle3,ngram.")
    plan = make_plan(fields, str(options.source or "The sweep"))
    for entry in plan.methods:
        entry.method = shared.method_named(entry.method)
    return plan


def _propose(options: argparse.Namespace) -> creation.Proposal:
    plan = _plan(options)
    if not plan.flags and not any(entry.flags for entry in plan.methods):
        shared.offer_catalogue_flags(plan.model)
    sets = [read_prompt_set(source) for source in dict.fromkeys(plan.prompts)]
    found = installation.find() if options.dry_run else installation.require()
    proposal = creation.propose(plan, sets, found)
    if not options.skip_checks:
        creation.check(proposal.sweep, found)
    for whole, used in zip(sets, proposal.prompt_sets, strict=True):
        counts = f"{used.name}: using {len(used.prompts):,} of {len(whole.prompts):,} prompts."
        warn(" ".join([counts, *whole.notes]))
    return proposal


def _print_grid(proposal: creation.Proposal, as_json: bool) -> None:
    sweep = proposal.sweep
    engines: list[dict[str, Any]] = [
        job.model_dump(exclude={"spec"})
        | {"label": sweep.label(job), "command": job.spec.command()}
        | {"cells": [cell.file for cell in sweep.cells(job)]}
        for job in sweep.jobs
    ]
    if as_json:
        return print_json({"engines": engines, "warnings": sweep.warnings})
    # All but the commands is a comment, so that any part of this can be pasted into a shell.
    for engine in engines:
        against = "" if engine["baseline"] == engine["id"] else f", against {engine['baseline']}"
        title = _as_comment(f"{engine['id']}: {engine['label']}{against}")
        print_command(f"{title}\n{engine['command']}\n")
    rows = [
        (cell.job.id, " ".join(sweep.label(cell.job).split()), cell.prompt_set.name,
         cell.concurrency, "reference" if cell.reference else sweep.plan.repeats)
        for cell in sweep.all_cells() if not cell.repeat
    ]  # fmt: skip
    with contextlib.redirect_stdout(io.StringIO()) as table:
        print_table(rows, ["engine", "serves", "prompts", "concurrency", "repeats"])
    print_command(_as_comment(f"{table.getvalue()}\n{proposal.size}."))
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


def _conclude(folder: Path, as_json: bool) -> int:
    now = folders.status(folder, running=False)
    warn(f"{now.text}, in {folder}")
    concluded = now.done and not now.unfinished
    wrong_output = concluded and print_comparison(folders.trace_paths(folder), as_json)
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
    if options.source is not None and options.source.is_dir():
        folder, sweep = options.source, folders.read(options.source)
        changes = [getattr(options, name) is not None for name in _PLAIN]
        changes += [getattr(options, name) for name in _OTHER]
        if any(changes) or shared.given_sampling(options):
            raise InputError(f"A sweep resumes as planned, so {sweep.name} takes no new settings.")
    else:
        proposal = _propose(options)
        if options.dry_run:
            _print_grid(proposal, options.json)
            return 0
        folder = options.output or creation.new_folder(proposal.sweep)
        creation.create(proposal, folder)
        warn(f"{proposal.size}, in {folder}")
    _measure(folder.resolve(), options)
    return _conclude(folder, options.json)

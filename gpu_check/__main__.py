"""Checks the probe on this machine's vLLM, and writes one report that is safe to send."""

from __future__ import annotations

import argparse
import dataclasses
import logging
import signal
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from gpu_check.parts import CPU_SIZE, GPU_SIZE, TITLES, Parts
from gpu_check.report import Report
from gpu_check.servers import Launcher
from lab.__main__ import DEFAULT_ROOT
from lab.build import build
from lab.recipe import PROFILES
from specviz import atomic
from specviz.cli.options import positive, spec_from
from specviz.cli.output import print_table, say, warn
from specviz.cli.progress import status_line
from specviz.engine import doctor, installation
from specviz.engine.checks import STATUS_WORDS, Check
from specviz.engine.installation import Installation
from specviz.errors import InputError, SpecvizError

ROOT = Path(__file__).resolve().parents[1]


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m gpu_check", description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("specviz-gpu-check.md"), metavar="FILE")
    add("--only", nargs="+", choices=TITLES, default=list(TITLES), help="the parts to run")
    add("--lab", type=Path, default=DEFAULT_ROOT / "test", metavar="DIR", help="the miniatures")
    add("--minutes", type=positive, default=30, help="the longest that one server may live")
    add = parser.add_argument_group("the cost part").add_argument
    add("--model", help="measure this model, and not the EAGLE-3 miniature")
    add("--method", help="its speculative method")
    add("--draft", help="its drafter")
    add("-n", type=positive, help="draft tokens a round")
    add("--users", type=positive, nargs="+", help="default: 1 16 64")
    add("--max-tokens", type=positive, metavar="T", help="of each request; default: 128")
    add("--seconds", type=positive, help="to measure at each number of users; default: 45")
    add("--runs", type=positive, help="of vllm bench serve at each number of users; default: 3")
    parser.add_argument(
        "vllm_flags", nargs="*", metavar="-- FLAGS", help="for --model, or else for every miniature"
    )
    options = parser.parse_args(arguments)
    if not options.model and (options.method or options.draft or options.n):
        parser.error("--method, --draft and -n describe --model. Choose miniatures with --only.")
    if options.max_tokens == 1:
        parser.error("A step's time needs --max-tokens 2 or more.")
    return options


def _commit() -> str:
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.PIPE).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _examine_machine(report: Report, found: Installation) -> None:
    section, facts = report.add("This machine"), None
    with section.attempt("vLLM imports"):
        facts = doctor.inspect_vllm(found)
        section.checks += doctor.machine_checks(facts)
    today = datetime.now(UTC).date().isoformat()
    report.facts = [("Date", today), ("Commit", _commit()), *doctor.machine_rows(facts)]


def _build_miniatures(report: Report, lab: Path) -> bool:
    """Return whether they are there. They are trained on the CPU, once."""
    section = report.sections[0]
    with section.attempt("The miniatures are built"):
        import torch

        # The models are so small that more threads only wait for each other.
        torch.set_num_threads(min(8, torch.get_num_threads()))
        build(PROFILES["test"], lab)
        return True
    return False


def _save(report: Report, waiting: dict[str, str], output: Path) -> None:
    """Write the report so far. `waiting` gives the reason for each part that has not run."""
    whole = Report(report.facts, list(report.sections))
    for part, reason in waiting.items():
        whole.add(TITLES[part]).checks.append(Check("Every check", "not run", reason))
    with atomic.replacing(output) as file:
        file.write(whole.markdown().encode())


def _run(options: argparse.Namespace, report: Report, waiting: dict[str, str]) -> None:
    found = installation.require()
    model = spec_from(options) if options.model else None
    if model and model.method == "baseline":
        raise InputError("--model needs a speculative method. Add --method.")
    given = {name: getattr(options, name) for name in ("users", "max_tokens", "seconds", "runs")}
    chosen = {name: value for name, value in given.items() if value is not None}
    size = dataclasses.replace(CPU_SIZE if found.on_cpu else GPU_SIZE, **chosen)
    logs = Path(tempfile.mkdtemp(prefix="specviz-gpu-check-"))
    warn(f"vLLM's logs go to {logs}")
    flags = () if model else tuple(options.vllm_flags)
    launcher = Launcher(
        found, options.lab.resolve(), logs, flags, max(*size.users, 4), 60 * options.minutes
    )
    wanted = [part for part in TITLES if part in options.only]
    with status_line() as tell:
        tell("Importing vLLM")
        _examine_machine(report, found)
        with_miniature = [part for part in wanted if part != "cost" or model is None]
        if with_miniature and not _build_miniatures(report, launcher.lab):
            for part in with_miniature:
                waiting[part] = "There are no miniatures."
                wanted.remove(part)
        parts = Parts(report, launcher, size, model, tell)
        for part in wanted:
            _save(report, waiting, options.output)
            parts.run(part)
            del waiting[part]


def main(arguments: list[str] | None = None) -> int:
    options = _options(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lab").setLevel(logging.INFO)
    report, waiting = Report(), dict.fromkeys(TITLES, "--only left it out.")
    waiting |= dict.fromkeys(options.only, "The check was stopped before this part ended.")
    code = 0
    try:
        atomic.check_writable(options.output)
        _run(options, report, waiting)
    except SpecvizError as error:
        warn(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        code = 130
    _save(report, waiting, options.output)
    for section in report.sections:
        say(f"\n{section.title}", "bold")
        print_table((STATUS_WORDS[c.status], c.name, c.detail) for c in section.checks)
    say(f"\nWrote {options.output}. Read it, and send it to the project whatever it says.")
    return code or int(any(section.failed for section in report.sections))


if __name__ == "__main__":
    sys.exit(main())

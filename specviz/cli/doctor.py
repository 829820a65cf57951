"""`specviz doctor`."""

from __future__ import annotations

import argparse
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from specviz import atomic
from specviz.cli import options as shared
from specviz.cli.output import print_json, print_table, say, warn
from specviz.cli.progress import status_line
from specviz.engine import doctor, installation, presets
from specviz.engine.checks import STATUS_WORDS, Check
from specviz.engine.spec import EngineSpec, make_spec
from specviz.errors import EngineError, InputError
from specviz.redaction import scrub
from specviz.version import __version__

EXAMPLES = """examples:
  specviz doctor
  specviz doctor --live
  specviz doctor --live --model Qwen/Qwen3-8B --method dflash -o report.md"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--live", action="store_true", help="record a short run and check it")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE",
        help="the report, in Markdown; with --live the default is specviz-doctor.md",
    )  # fmt: skip
    parser.add_argument("--max-tokens", type=shared.positive, default=64, metavar="T")
    parser.add_argument("--repeats", type=shared.positive, default=6, help="passes for the cost")
    parser.add_argument("--json", action="store_true", help="print JSON")
    shared.add_engine_flags(parser)


def _runner(facts: dict[str, Any]) -> str:
    if chosen := {"0": "V1", "1": "V2"}.get(os.environ.get("VLLM_USE_V2_MODEL_RUNNER", "")):
        return f"{chosen}, set by VLLM_USE_V2_MODEL_RUNNER"
    names = " or ".join(facts["runners"]) or "none"
    return f"{names}; vLLM chooses by model, and --live shows which" if " " in names else names


def _fact_rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    facts, live = report.get("machine"), report.get("live", {})
    rows = doctor.machine_rows(facts)
    if facts:
        rows.append(("Runner", live.get("setup", {}).get("runner") or _runner(facts)))
    for level, ratio in live.get("throughput_against_off", {}).items():
        low, high = ratio["low"], ratio["high"]
        spread = f"from {low:.3f} to {high:.3f}" if low < high else "one pass"
        rows.append((f"Throughput at {level} / at off", f"{ratio['median']:.3f} ({spread})"))
    return rows


def _markdown(report: dict[str, Any]) -> str:
    lines = [
        "# specviz doctor",
        "",
        *(f"- {name}: {text}" for name, text in _fact_rows(report)),
        "",
    ]
    for check in report["checks"]:
        lines.append(f"- {STATUS_WORDS[check['status']]}: {check['name']}")
    details = json.dumps(report, indent=2).replace("`", "\\u0060")
    return doctor.shareable("\n".join([*lines, "", "```json", details, "```", ""]))


def _live_spec(options: argparse.Namespace) -> EngineSpec | None:
    if options.url:
        return None
    if options.model:
        return shared.spec_from(options)
    method = options.method and shared.method_named(options.method)
    offered = presets.presets(installation.require())
    preset = next((spec for spec in offered if method in (None, spec.method)), None)
    if preset is None:
        raise InputError(f"No model on offer here has {method}. Name one with --model.")
    given = {
        "flags": [*preset.flags, *options.vllm_flags],
        "draft": options.draft or preset.draft,
        "n": options.n or preset.n,
    }
    return make_spec(**preset.model_dump() | given)


def _examine(options: argparse.Namespace, report: dict[str, Any], checks: list[Check]) -> None:
    asked = _live_spec(options) if options.live else None
    with status_line() as tell:
        if not options.url:
            found = installation.require()
            tell("Importing vLLM")
            report["machine"] = facts = doctor.inspect_vllm(found)
            checks += doctor.machine_checks(facts)
        if options.live or options.url:
            with shared.engine_from(options, asked, tell) as (endpoint, spec):
                report["command"] = spec and spec.command()
                more, report["live"] = doctor.live_checks(
                    endpoint, options.max_tokens, options.repeats, tell
                )
                checks += more


def run(options: argparse.Namespace) -> int:
    output = options.output or (Path("specviz-doctor.md") if options.live else None)
    if output:
        atomic.check_writable(output)
    report: dict[str, Any] = {"specviz_version": __version__}
    checks: list[Check] = []
    try:
        _examine(options, report, checks)
    except EngineError as error:
        checks.append(Check("vLLM runs", "failed", str(error)))
    report["passed"] = all(check.status != "failed" for check in checks)
    verdicts = {"passed": True, "failed": False}
    report["checks"] = [asdict(c) | {"passed": verdicts.get(c.status)} for c in checks]
    home = str(Path.home()).rstrip("/") + "/"
    report = json.loads(scrub(json.dumps(report)).replace(home if len(home) > 1 else "~/", "~/"))
    if output:
        with atomic.replacing(output) as file:
            file.write(_markdown(report).encode())
        warn(f"Wrote {output}")
    if options.json:
        print_json(report)
    else:
        print_table(_fact_rows(report))
        say()
        words = STATUS_WORDS | {"passed": "ok"}
        print_table((words[c["status"]], c["name"], c["detail"]) for c in report["checks"])
    return 0 if report["passed"] else 1

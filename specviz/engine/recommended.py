"""The `vllm serve` command that a verdict or a serving plan offers."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from specviz import catalogue, methods
from specviz.analysis.plan.serving import ServingPlan
from specviz.engine.spec import make_spec, parse_command
from specviz.errors import InputError
from specviz.runs.cells import Cell
from specviz.runs.run import UNKNOWN_METHOD, UNKNOWN_MODEL, VLLM

_COMMAND_CHARACTERS = 120
_LABELLED = {"model": "the model", "method": "the method", "n": "N", "draft": "the drafter"}


class Launch(NamedTuple):
    command: str
    note: str

    @property
    def packed(self) -> str:
        """The same command with several flags to a line, so that it fits under the verdict."""
        first, *parts = self.command.split(" \\\n")
        lines = [first]
        for part in parts:
            apart = part.lstrip().startswith(("vllm ", "--speculative-config"))
            if apart or len(lines[-1]) + len(part) > _COMMAND_CHARACTERS:
                lines.append(part)
            else:
                lines[-1] += f" {part.lstrip()}"
        return " \\\n".join(lines)


@cache
def _catalogue() -> dict[str, catalogue.Target]:
    return {target.name: target for target in catalogue.targets()}


def launch_of(cell: Cell | None) -> Launch | None:
    """The command that was measured; failing that, one put together from the row."""
    if cell is None or why_no_command(cell):
        return None
    if cell.command and cell.shared_a_start:
        return Launch(
            cell.command, f"{cell.label} was measured on an engine that served several N."
        )
    if cell.command:
        return Launch(cell.command, f"The command that was measured for {cell.label}.")
    try:
        fields, note = _assembled(cell)
        return Launch(make_spec(**fields).command(), note)
    except InputError:
        return None


def _assembled(cell: Cell) -> tuple[dict[str, Any], str]:
    target, draft = cell.setting.target, cell.first.draft_model
    known = _catalogue().get(target)
    fields: dict[str, Any]
    if known and known.hardware == cell.setting.hardware and cell.method in known.methods:
        fields = known.settings(cell.method, cell.n or None) | ({"draft": draft} if draft else {})
        note = f"No command was recorded; the other flags are the catalogue's for {known.hardware}."
        note = " ".join(filter(None, [note, known.differs_from_article]))
    else:
        fields = {"model": target, "method": cell.method, "draft": draft, "n": cell.n or None}
        note = (
            "No command was recorded, so this one holds only the model and the speculative config."
        )
    if cell.first.schedule:
        fields.setdefault("speculative", {})[methods.SCHEDULE_KEY] = cell.first.schedule
    return fields, note


def why_no_command(cell: Cell) -> str | None:
    """Return what the files lack for a command, and how to add it. A command makes nothing up."""
    if cell.first.served_by != VLLM:
        return f"No command is given, since this run was served by {cell.first.served_by}."
    if cell.command:
        return None
    if cell.first.lossy:
        return "No command can be written, since the files do not hold its lossy settings."
    lacking = {
        "model=NAME": cell.setting.target == UNKNOWN_MODEL,
        "method=NAME": cell.method == UNKNOWN_METHOD,
        "n=NUMBER": cell.speculates and not cell.n,
    }
    if methods.describe(cell.method).needs_draft:
        lacking["draft=NAME"] = not _assembled(cell)[0]["draft"]
    labels = [label for label, lacks in lacking.items() if lacks]
    if not labels:
        return None
    names = " or ".join(_LABELLED[label.partition("=")[0]] for label in labels)
    flags = " ".join(f"--set {label}" for label in labels)
    return (
        f"No command can be written, since the files do not name {names}. "
        f"Add that with `{flags}`, or on a page under the file's labels."
    )


def launch_of_plan(plan: ServingPlan) -> Launch | None:
    """Return the command of the plan's largest N, with its schedule added if N changes."""
    launch = None if plan.outcome == "breaks the limits" else launch_of(plan.cell)
    if launch is None or plan.cell is None or plan.schedule is None:
        return launch
    if plan.cell.command and plan.needs_confirming:
        confirmed = any(load.confirmation for load in plan.loads)
        note = (
            "The command that was confirmed." if confirmed else "The other flags are as measured."
        )
        launch = launch._replace(note=note)
    if not plan.changes_n:
        return launch
    try:
        spec = parse_command(launch.command)
    except InputError:
        addition = f'"{methods.SCHEDULE_KEY}": {plan.schedule}'
        return launch._replace(note=f"Add {addition} to the speculative config of this command.")
    options = spec.speculative | {methods.SCHEDULE_KEY: plan.schedule}
    return launch._replace(command=spec.model_copy(update={"speculative": options}).command())


def why_plan_has_no_command(plan: ServingPlan) -> str | None:
    return why_no_command(plan.cell) if plan.cell and plan.outcome != "breaks the limits" else None

"""The `vllm serve` command that a verdict offers."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from specviz import catalogue, methods
from specviz.engine.spec import make_spec
from specviz.errors import InputError
from specviz.runs.cells import Cell
from specviz.runs.run import UNKNOWN_METHOD, UNKNOWN_MODEL, VLLM

_COMMAND_CHARACTERS = 120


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
    if cell is None or cell.first.served_by != VLLM:
        return None
    if cell.command:
        return Launch(cell.command, f"The command that was measured for {cell.label}.")
    target, draft = cell.setting.target, cell.first.draft_model
    # An imported run may not say how it was served, and a command must not make that up.
    if target == UNKNOWN_MODEL or cell.method == UNKNOWN_METHOD or (cell.speculates and not cell.n):
        return None
    fields = {"model": target, "method": cell.method, "draft": draft, "n": cell.n or None}
    note = "No command was recorded, so this one holds only the model and the speculative config."
    known = _catalogue().get(target)
    if known and known.hardware == cell.setting.hardware and cell.method in known.methods:
        fields = known.settings(cell.method, cell.n or None) | ({"draft": draft} if draft else {})
        note = f"No command was recorded; the other flags are the catalogue's for {known.hardware}."
    if cell.first.lossy or (methods.describe(cell.method).needs_draft and not fields["draft"]):
        return None
    try:
        return Launch(make_spec(**fields).command(), note)
    except InputError:
        return None

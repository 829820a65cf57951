"""A plan's fields from the words of a command line, laid over those of a file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specviz.engine.sweep.axes import overridden, parse_axes
from specviz.engine.sweep.plan import make_plan
from specviz.engine.sweep.plan_file import local_or_hub, read_plan_file
from specviz.errors import InputError
from specviz.methods import AUTO, describe


def plan_fields(
    file: Path | None,
    given: dict[str, Any],
    sampling: dict[str, Any],
    methods: Sequence[str],
    drafts: Sequence[str],
    flags: Sequence[str],
    env: Sequence[str],
    vary: Sequence[str],
) -> dict[str, Any]:
    """Flags, variables, axes and sampling add to the file's. Anything else replaces the file's."""
    fields: dict[str, Any] = {"methods": [], "flags": [], "env": {}, "vary": {}, "sampling": {}}
    if file is not None:
        # The file is checked alone, so that a mistake in it is reported as the file's.
        written = read_plan_file(file)
        fields = make_plan({"methods": ["baseline"]} | written, str(file)).model_dump()
        fields["methods"] = fields["methods"] if "methods" in written else []
    fields |= given
    if "model" in given:
        fields["model"] = local_or_hub(given["model"], Path.cwd())
    if methods or drafts:
        fields["methods"] = entries(methods, drafts)
    fields["flags"] = overridden(fields["flags"], flags)
    fields["env"] = [*(f"{name}={value}" for name, value in fields["env"].items()), *env]
    fields["vary"] |= parse_axes(vary)
    fields["sampling"] |= sampling
    fields["overrides"] = sorted({*fields.get("overrides", ()), *sampling})
    return fields


def entries(methods: Sequence[str], drafts: Sequence[str]) -> list[dict[str, Any]]:
    """A method with two drafters gives two entries."""
    names = list(dict.fromkeys(n.strip() for text in methods for n in text.split(",") if n.strip()))
    pairs = [_with_method(draft, names) for draft in drafts]
    bare = [name for name in names if all(method != name for method, _ in pairs)]
    return [{"method": name} for name in bare] + [
        {"method": method, "draft": local_or_hub(draft, Path.cwd())} for method, draft in pairs
    ]


def _with_method(draft: str, names: Sequence[str]) -> tuple[str, str]:
    method, equals, checkpoint = draft.partition("=")
    if equals and "/" not in method:
        return method, checkpoint
    if not names:
        return AUTO, draft
    takers = [n for n in names if describe(n).needs_draft or describe(n).drafting == "unknown"]
    # An MTP head can also be saved apart from its target.
    takers = takers or [name for name in names if name == "native_mtp"]
    if len(takers) != 1:
        raise InputError(f"Say which method drafts with {draft}: --draft METHOD={draft}")
    return takers[0], draft

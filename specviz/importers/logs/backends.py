"""Which attention backend the target and the drafter each run, from the start of a server's log.

From 0.35 vLLM prints a table for each model that it loads. Before that it printed a line for each
choice, with no word of the model, so the line's place in the log has to say whose choice it was.
"""

from __future__ import annotations

import re

_NAME = r"[A-Z][A-Z0-9_]{2,60}"
# Every pattern here is for text without white space.
_CHOICE = re.compile(
    rf"(?:Using|Overridingwith)(?:AttentionBackendEnum\.)?({_NAME})"
    r"(?:(?:attention)?(?:backend)?outofpotentialbackends|backend(?:\.|\(selected))"
    r"|Using((?:Aiter|AITER|Rocm|Triton|Flash)\w{0,30}?)backend(?:\.|onV1)"
)
_TABLE = re.compile(r"Backendsselectedfor(\w{1,100}\([^()]{0,400}\))")
# An encoder of images or sound has a row too, but takes no part in decoding.
_ROW = re.compile(
    rf"attention\|\d{{1,5}}\|({_NAME})(?:\[[^|]{{0,200}}\])?\|(?![\w.]{{0,60}}?(?:vis|audio))"
)
_DRAFTER_CLASS = re.compile(r"\w*(?:Eagle|EAGLE|MTP|DFlash|DSpark|Draft)")
_TARGET_LOADED = re.compile(r"Loadingdraftermodel|Loadingweightstook")
_ASKED = re.compile(rf"'attention_backend':(?:'|<AttentionBackendEnum\.)({_NAME})")
_OLD_NAMES = {
    "rocmattention": "ROCM_ATTN",
    "tritonattention": "TRITON_ATTN",
    "flashattention": "FLASH_ATTN",
    "aiterflashattention": "ROCM_AITER_FA",
    "aiterunifiedattention": "ROCM_AITER_UNIFIED_ATTN",
    "aitermla": "ROCM_AITER_MLA",
    "tritonmla": "TRITON_MLA",
}
NAMES_A_BACKEND = re.compile(f"{_CHOICE.pattern}|{_ROW.pattern}")


def backends_in(text: str) -> dict[str, str]:
    """Return the backends that are known, under the keys of `Imported.resolved`."""
    by_role = _from_choices(text) | _from_tables(text)
    return {f"{role}_attention_backend": name for role, name in by_role.items() if name}


def _from_tables(text: str) -> dict[str, str]:
    """The target's table comes first. A hybrid model has a row for each of its backends."""
    _, *parts = _TABLE.split(text)
    by_role: dict[str, str] = {}
    for model, table in zip(parts[::2], parts[1::2], strict=True):
        role = "target"
        if model != parts[0] or _DRAFTER_CLASS.match(model):
            role = "draft"
        if names := sorted(set(_ROW.findall(table))):
            by_role.setdefault(role, ", ".join(names))
    return by_role


def _from_choices(text: str) -> dict[str, str]:
    """A choice that follows the loading of the target, or that is not the one asked for with
    --attention-backend, is the drafter's."""
    loaded = _TARGET_LOADED.search(text) or _TABLE.search(text)
    target_end = loaded.start() if loaded else len(text)
    by_role = {"target": _asked_for_target(text)}
    for choice in _CHOICE.finditer(text):
        name = choice[1] or _OLD_NAMES.get(choice[2].lower(), choice[2].upper())
        if choice.start() < target_end and not by_role["target"]:
            by_role["target"] = name
        elif choice.start() > target_end or (not loaded and name != by_role["target"]):
            by_role.setdefault("draft", name)
    return by_role


def _asked_for_target(text: str) -> str:
    """A GPU runs the backend that was asked for or fails to start. A CPU runs its own."""
    arguments = text.partition("non-defaultargs:")[2][:20_000]
    asked = _ASKED.search(re.sub(r"'speculative_config':\{[^{}]*\}", "", arguments))
    if asked is None or "backendonCPU" in text:
        return ""
    return asked[1]

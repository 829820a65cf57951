"""The lab's miniatures: five methods, on three targets that compute one function."""

from __future__ import annotations

FIVE = ("native_mtp", "gemma4_mtp", "eagle3", "dflash", "dspark")
TARGET = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The lab lays TARGET's weights out in two other ways, in folders of these names.
_LAYOUTS = {"native_mtp": "as MiMo", "gemma4_target": "as Gemma 4"}


def layout_of(model: str) -> str | None:
    """Return words such as "as MiMo" for one of the lab's own targets, and otherwise None."""
    *folders, name = model.rstrip("/").split("/")
    return _LAYOUTS.get(name) if "lab" in folders[-2:] else None


def target_of(model: str) -> str:
    """Return the name under which a model's runs are set side by side."""
    return TARGET if layout_of(model) else model

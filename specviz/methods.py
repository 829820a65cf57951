"""The one table of speculative methods, and which ways of verifying drafts change the output."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Drafting = Literal["none", "serial", "block", "lookup", "unknown"]


@dataclass(frozen=True)
class Method:
    """`needs_draft` marks a method that drafts with a checkpoint of its own, which vLLM may also
    find inside the target's."""

    name: str
    label: str
    colour: str
    vllm_method: str | None
    drafting: Drafting
    needs_draft: bool
    default_n: int
    description: str


# The colours avoid those of the token states, and stay apart for colour-blind readers.
METHODS = {
    method.name: method
    for method in (
        Method(
            "baseline", "Baseline", "#8A8F98", None, "none", False, 0,
            "No speculation: the target makes one token a step.",
        ),
        Method(
            "native_mtp", "Native MTP", "#EBA30E", "mtp", "serial", False, 3,
            "A head inside the target's checkpoint drafts from its last hidden state.",
        ),
        Method(
            "gemma4_mtp", "Gemma 4 MTP", "#1EA9E3", "mtp", "serial", True, 4,
            "A paired assistant drafts from the target's activations and KV cache.",
        ),
        Method(
            "eagle3", "EAGLE-3", "#7E5FD0", "eagle3", "serial", True, 3,
            "A one-layer decoder drafts from three of the target's layers, fused.",
        ),
        Method(
            "dflash", "DFlash", "#108E76", "dflash", "block", True, 7,
            "A block of masked slots is filled in one pass.",
        ),
        Method(
            "dspark", "DSpark", "#F1609A", "dspark", "block", True, 7,
            "One pass as in DFlash, then a small serial head ties each slot to the one before.",
        ),
        Method(
            "draft_model", "Draft model", "#C2581B", "draft_model", "serial", True, 4,
            "A smaller model with the same vocabulary drafts token by token.",
        ),
        Method(
            "ngram", "N-gram", "#9B9A51", "ngram", "lookup", False, 4,
            "No model: drafts are copied from an earlier match in the text.",
        ),
    )
}  # fmt: skip

# The other methods of vLLM 0.24 to 0.36, and how each drafts. They are shown under vLLM's names.
OTHER_METHODS: dict[str, Drafting] = {
    "eagle": "serial",
    "mlp_speculator": "serial",
    "medusa": "block",
    "dfly": "block",
    "single_forward": "block",
    "double_forward": "block",
    "ngram_gpu": "lookup",
    "suffix": "lookup",
}
_OTHER_COLOUR = "#6B7A8F"
# Stands for the method of a launch that names only a drafter, until vLLM has detected it.
AUTO = "auto"
SCHEDULE_KEY = "num_speculative_tokens_per_batch_size"
# The least that vLLM gives --max-num-seqs on a GPU. A schedule's last N holds for larger batches.
USUAL_BATCH_LIMIT = 256
FIRST_WITH_SCHEDULES = (0, 24)


def describe(name: str | None) -> Method:
    """The table's entry, or a plain one for any other method that vLLM runs."""
    if name in METHODS:
        return METHODS[name]
    if not name or name == "unknown":
        return Method("unknown", "Unknown method", _OTHER_COLOUR, name, "unknown", False, 3, "")
    if name == AUTO:
        return Method(AUTO, "Method left to vLLM", _OTHER_COLOUR, None, "unknown", True, 3, "")
    drafting = OTHER_METHODS.get(name, "unknown")
    needs_draft = name in ("eagle", "mlp_speculator", "medusa")
    return Method(name, name, _OTHER_COLOUR, name, drafting, needs_draft, 3, "")


def why_no_schedule(
    method: str, release: tuple[int, ...], data_parallel_size: int, adaptive: bool
) -> str | None:
    """Return why vLLM would not change N with the batch size, or None if it would.

    `release` is vLLM's (major, minor), and empty where it is unknown.
    """
    if release and release < FIRST_WITH_SCHEDULES:
        return (
            "vLLM {}.{} is older than {}.{}, the first that is known to follow a schedule".format(
                *release[:2], *FIRST_WITH_SCHEDULES
            )
        )
    if data_parallel_size > 1:
        return "vLLM drops a schedule under data parallelism (in 0.36, for MoE models only)"
    if adaptive:
        return "adaptive verification already shortens drafts by itself"
    if method not in (*METHODS, "eagle", AUTO):
        # In vLLM 0.32, suffix, ngram_gpu and medusa assert that N never changes.
        return f"vLLM is not known to follow a schedule for {describe(method).label}"
    return None


def name_for(vllm_method: str, draft: str | None, *other_names: str | None) -> str:
    """Return specviz's name for one of vLLM's methods.

    vLLM says `mtp` for Gemma 4's assistant, and also for a model's own MTP head, whether that is
    in the target's checkpoint or saved apart. It is Gemma's when there is a separate drafter, and
    its name or one of `other_names` (the target's, an architecture) says Gemma.
    """
    if vllm_method.rpartition("_")[2] != "mtp":
        return vllm_method
    names = " ".join(filter(None, [vllm_method, draft, *other_names]))
    if draft and "gemma" in names.lower():
        return "gemma4_mtp"
    return "native_mtp"


def detected_from_name(draft: str) -> str | None:
    """Return the method that vLLM reads from a drafter's name or path, when it is given none."""
    for mark in ("eagle-", "eagle3", "dflash", "dspark"):
        if mark in draft.lower():
            return mark.rstrip("-")
    return None


@dataclass(frozen=True)
class Lossy:
    """A way of verifying drafts that keeps tokens which the target would not have written.

    `label` is short, and goes beside the method's name wherever a speed is shown. `caveat` is a
    full sentence. `sets_acceptance` means that acceptance was configured, not measured, so that
    the speed says nothing about the drafter either.
    """

    label: str
    caveat: str
    sets_acceptance: bool = False


_QUALITY = "so the output is not the target's. Check its quality before you serve it."
_LOSSY = {
    "fly": Lossy(
        "lossy FLy",
        f"FLy verification is lossy: it gains speed by keeping some rejected drafts, {_QUALITY}",
    ),
    "typical_acceptance_sampler": Lossy(
        "lossy typical acceptance",
        f"Typical acceptance is lossy: it gains speed by keeping any likely draft, {_QUALITY}",
    ),
    "synthetic": Lossy(
        "synthetic acceptance",
        "Acceptance was set by `synthetic` rejection sampling, not measured, and the output is "
        "not the target's.",
        sets_acceptance=True,
    ),
}
# `block` verifies a draft as a whole, and keeps the target's distribution exactly (Sun et al.,
# 2024). The last three are older vLLM's names for standard verification.
_LOSSLESS = ("standard", "block", "strict", "probabilistic", "rejection_sampler")
_IN_A_COMMAND = re.compile(r"rejection[_-]sample[_-]method\W{1,8}(\w{1,40})")


def lossy(settings: Mapping[str, object], command: str | None = None) -> Lossy | None:
    """Return how a run's output departs from the target's, or None when it does not.

    `settings` is a speculative config as it was asked for, or the set-up that vLLM resolved.
    `command` is read when they do not say: a results table holds only its `vllm serve` command.

    Only verification decides this. Every method, `dfly`, `suffix` and `ngram_gpu` among them,
    only proposes drafts, which the same rejection sampler then judges.
    """
    name = settings.get("rejection_sample_method") or settings.get("acceptance_method")
    if not name:
        found = _IN_A_COMMAND.search(command or "")
        name = found and found[1]
    if not isinstance(name, str) or name in _LOSSLESS:
        return None
    unknown = Lossy(
        "possibly lossy",
        "Drafts were verified in a way that specviz does not know, so the output may not be the "
        "target's. See rejection_sample_method in vLLM's manual.",
    )
    return _LOSSY.get(name, unknown)

"""What the probe counts of watched traffic. These counts hold no token and no text but labels."""

from __future__ import annotations

from itertools import pairwise

# `turns` counts each request's part in each step, drafted or not. The fields from `timed_steps` on
# are kept by batch size only, over steps that held no prefill.
FIELDS = (
    "requests", "turns", "rounds", "drafted", "accepted", "first_kept", "context_tokens",
    "timed_steps", "timed_turns", "timed_tokens", "timed_ms", "draft_ms", "verify_ms",
)  # fmt: skip
# Each range runs from its edge up to the next one.
BATCH_EDGES = (1, 2, 3, 5, 9, 17, 33, 65, 129, 257)
CONTEXT_EDGES = (0, 512, 2048, 8192, 32768, 131072)
NO_LABEL, OTHER_LABELS = "(none)", "(other)"
MOST_LABELS, LONGEST_LABEL = 32, 64


def range_names(edges: tuple[int, ...]) -> list[str]:
    """Return a name for each range, such as "3-4", "2" or "257+"."""
    names = []
    for first, after in pairwise(edges):
        names.append(str(first) if after == first + 1 else f"{first}-{after - 1}")
    return [*names, f"{edges[-1]}+"]


RANGES = {"batch": range_names(BATCH_EDGES), "context": range_names(CONTEXT_EDGES)}

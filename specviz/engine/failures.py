"""Why a recording's requests failed, with each cause named once."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from specviz.formatting import count_of

MOST_CAUSES = 8


def describe_causes(messages: Sequence[str]) -> str:
    """Messages that differ only in their numbers, such as a prompt's length, are one cause."""
    counts, examples = Counter[str](), dict[str, str]()
    for message in messages:
        cause = re.sub(r"\d+", "", message)
        counts[cause] += 1
        examples.setdefault(cause, message)
    if len(counts) == 1:
        return messages[0]
    lines = [
        f"\n  {count_of(count, 'request')}: {examples[cause]}"
        for cause, count in counts.most_common(MOST_CAUSES)
    ]
    if len(counts) > MOST_CAUSES:
        others = count_of(len(counts) - MOST_CAUSES, "other cause")
        lines.append(f"\n  The `error` column of the trace's requests has {others}.")
    return "The causes:" + "".join(lines)

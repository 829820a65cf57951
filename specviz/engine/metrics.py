"""vLLM's speculative-decoding counters, from the text of /metrics."""

from __future__ import annotations

from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from specviz.trace.header import Counters

_PREFIX = "vllm:spec_decode_num_"


def parse_counters(text: str) -> Counters | None:
    """Summed over engines; None when the server does not speculate."""
    totals: Counter[str] = Counter()
    by_position: Counter[int] = Counter()
    wanted = "".join(line + "\n" for line in text.splitlines() if line.startswith(_PREFIX))
    for family in text_string_to_metric_families(wanted):
        for sample in family.samples:
            name = sample.name.removeprefix(_PREFIX)
            if name == "accepted_tokens_per_pos_total":
                by_position[int(sample.labels["position"])] += int(sample.value)
            elif name.endswith("_total"):
                totals[name] += int(sample.value)
    if "drafts_total" not in totals:
        return None
    return Counters(
        rounds=totals["drafts_total"],
        drafted=totals["draft_tokens_total"],
        accepted=totals["accepted_tokens_total"],
        verified=totals.get("verified_tokens_total"),
        accepted_at=[by_position[position] for position in sorted(by_position)],
    )

"""What a figure must say about its run: on what it was measured, and what it cannot tell."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

from specviz import methods
from specviz.formatting import count_of, short_name
from specviz.metrics.draft_lengths import n_label, schedule_of
from specviz.trace.header import Header

if TYPE_CHECKING:
    from specviz.trace.model import Trace

DEMONSTRATION = "demonstrates the mechanism and does not rank the methods"
DISTRIBUTIONS = {
    "raw": "after any grammar mask, before temperature, top-p and penalties",
    "sampling": "after temperature",
}


def hardware(header: Header) -> str:
    device = header.resolved.get("device")
    if not device:
        return "unknown hardware"
    name = re.sub(r"\((?:R|TM)\)| Processor| CPU", "", str(device))
    if header.resolved.get("device_type") == "cpu":
        return f"CPU ({name})"
    sizes = [header.resolved.get(f"{k}_parallel_size") for k in ("tensor", "pipeline", "data")]
    count = math.prod(size for size in sizes if isinstance(size, int))
    return f"{count} × {name}" if count > 1 else name


def method_label(header: Header) -> str:
    n = header.num_speculative_tokens
    label = methods.describe(header.method).label
    if loss := methods.lossy(header.resolved):
        label += f" ({loss.label})"
    return f"{label}, {n_label(n, schedule_of(header.resolved))}" if n else label


def run_label(header: Header) -> str:
    return f"{short_name(header.model)} · {method_label(header)}"


def demonstration_note(header: Header) -> str | None:
    kinds = {"miniature": "a miniature checkpoint", "interpreted": "an interpreted runner"}
    used = [words for kind, words in kinds.items() if header.resolved.get(kind)]
    return f"This run uses {' and '.join(used)}: it {DEMONSTRATION}." if used else None


def estimate_label(header: Header) -> str | None:
    """Return the setting whose rounds were worked out from a text, or None for a real run."""
    label = header.resolved.get("estimate")
    return str(label) if label else None


def caption(header: Header) -> str:
    if setting := estimate_label(header):
        return f"{short_name(header.model)} · {setting} · estimated on recorded text, not measured"
    engine = [f"vLLM {header.resolved.get('vllm_version') or ''}".strip()]
    if runner := header.resolved.get("runner"):
        engine.append(f"{runner} runner")
    return f"{run_label(header)} · measured on {hardware(header)}, {', '.join(engine)}"


def warnings(header: Header) -> list[str]:
    """Why the trace is incomplete."""
    found = [] if header.finished else ["The run did not finish; its completed rounds are shown."]
    if header.dropped:
        found.append(f"The probe dropped {count_of(header.dropped, 'record')}.")
    return found + header.problems


def limits(trace: Trace) -> list[str]:
    """What this trace's source cannot know."""
    # Imported here, since `doctor` uses this module where there is no pyarrow.
    from specviz.metrics import client_times

    header, found = trace.header, client_times.notes(trace)
    if estimate_label(header):
        found.append(
            "These rounds are an estimate: no engine ran them. The text is as it was recorded, and "
            "the drafts are those that this method would have made of it."
        )
    if header.level == "off":
        found.append(
            "Recorded without the probe, so rejected drafts, probabilities and step times are "
            "unknown. Start the server with `specviz serve` to see them."
        )
        if not len(trace.tables["rounds"]) and header.server_counters:
            found.append(
                "Counts are differences of the server's /metrics, and include other clients' "
                "requests. From vLLM 0.32, `--per-request-spec-decode-metrics detailed` gives "
                "this run's own rounds."
            )
        elif not len(trace.tables["rounds"]):
            found.append("The server offered no counts, so acceptance is unknown.")
        elif trace.tables["rounds"]["position"].null_count:
            found.append(
                "vLLM lists only the rounds that had a draft, so some cannot be placed in the text."
            )
    if foreign := int(trace.column("requests", "foreign").sum()):
        found.append(
            f"{count_of(foreign, 'request')} came from other clients. Their finish reason and "
            "delivered length are unknown, so their last round may hold tokens that were cut."
        )
    if header.redacted:
        found.append("Text and token ids were redacted; counts and times are as recorded.")
    if header.excerpt:
        found.append("These are only some of the run's requests, and the throughput is theirs.")
    if header.level == "probs" and (why := header.resolved.get("why_no_probs")):
        found.append(f"There are no probabilities: {why}.")
    if loss := methods.lossy(header.resolved):
        found.append(loss.caveat)
    return found

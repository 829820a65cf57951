"""What the flame graph draws, as plain JSON."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from specviz.analysis.profile import flame, samples
from specviz.analysis.profile.samples import WHOLE, Cut
from specviz.figures import theme
from specviz.figures.profile.parts import PHASE_COLOURS
from specviz.figures.profile.profilers import sample_size
from specviz.metrics import provenance
from specviz.metrics.counts import shares_of
from specviz.trace.model import Trace

_MOST_NAMED = 2


def flame_data(
    trace: Trace, cut: Cut = WHOLE, all_frames: bool = False, diff: flame.Diff | None = None
) -> dict[str, Any] | None:
    """None when no sample falls in the cut. `diff` must be of the same cut."""
    root = diff.ours if diff else flame.tree(trace, cut, all_frames)
    if not root.total_ms:
        return None
    header = trace.header
    stepping = samples.runs_steps(trace, cut.thread or samples.threads_of(trace)[0])
    phase_ms = samples.phase_ms(trace, cut) if stepping else {}
    size = f"{provenance.run_label(header)}; {sample_size(trace, cut, root.total_ms)}"
    data = {
        "boxes": [_box(box, diff) for box in flame.boxes(root, diff.theirs if diff else None)],
        "finding": _finding(root),
        "phases": {
            phase: {"colour": PHASE_COLOURS[phase], "share": share}
            for phase, share in shares_of(phase_ms).items()
        },
        "unit": diff.unit if diff else None,
        "source": theme.source_line(
            "measured", provenance.hardware(header), size, header.demonstration
        ),
    }
    return data | {"key": hashlib.sha256(json.dumps(data).encode()).hexdigest()}


def _finding(root: flame.Node) -> str:
    busiest = [(name, ms) for (name, _), ms in flame.own_ms(root).items() if ms][:_MOST_NAMED]
    shares = ", then ".join(f"{name} ({root.share(ms):.0%})" for name, ms in busiest)
    return f"Most time is spent in {shares}." if busiest else ""


def _box(box: flame.FlameBox, diff: flame.Diff | None) -> dict[str, Any]:
    node = box.node
    facts = {
        "name": node.function,
        "file": node.file,
        "line": node.busiest_line,
        "phase": node.phase,
        "parent": box.parent,
        "depth": box.depth,
        "start_ms": round(box.start_ms, 3),
        "total_ms": round(node.total_ms, 3),
        "self_ms": round(node.self_ms, 3),
    }
    if diff is None:
        return facts
    theirs_ms = box.twin.total_ms if box.twin else 0
    return facts | {"ours": node.total_ms * diff.our_scale, "theirs": theirs_ms * diff.their_scale}

"""py-spy's samples in speedscope's format: a profile for each thread, in the order of time."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from specviz.analysis.profile import samples
from specviz.analysis.profile.stack_phases import frames_of
from specviz.errors import InputError
from specviz.metrics import provenance
from specviz.trace.model import Trace
from specviz.version import __version__

SCHEMA = "https://www.speedscope.app/file-format-schema.json"
DEEPEST = 1024


def speedscope_json(trace: Trace) -> Iterator[bytes]:
    """Raises at once, and not when the first bytes are read, for a run that has no samples."""
    if not samples.has_samples(trace):
        raise InputError(
            "This run has no stack samples. Record it with `specviz record --profile`."
        )
    return _pieces(trace)


def _pieces(trace: Trace) -> Iterator[bytes]:
    rows, numbers = frames_of(trace), dict[tuple[str, str], int]()
    frame_of = [numbers.setdefault((name, file), len(numbers)) for _, name, file, _ in rows]

    def stack(row: int | None) -> list[int]:
        frames: list[int] = []
        while row is not None and len(frames) < DEEPEST:
            frames.append(frame_of[row])
            row = rows[row][0]
        return frames[::-1]

    head = {
        "$schema": SCHEMA,
        "name": provenance.caption(trace.header),
        "exporter": f"specviz@{__version__}",
        "activeProfileIndex": 0,
        "shared": {"frames": [{"name": name, "file": file} for name, file in numbers]},
    }
    yield json.dumps(head).encode()[:-1] + b', "profiles": ['
    for place, thread in enumerate(samples.threads_of(trace)):
        own = samples.rows_of(trace, thread)
        weights = trace.column("samples", "duration_ms")[own].astype(float).round(3).tolist()
        profile: dict[str, Any] = {"type": "sampled", "name": thread.label, "unit": "milliseconds"}
        profile |= {"startValue": 0, "endValue": sum(weights), "weights": weights}
        profile["samples"] = list(map(stack, trace.column("samples", "stack")[own].tolist()))
        yield (b", " if place else b"") + json.dumps(profile).encode()
    yield b"]}\n"

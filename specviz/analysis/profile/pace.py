"""Whether a GPU waits for its host.

A phase on the device includes any wait for the host inside it. So a GPU that has too little to do
shows long phases all the same, and only the two lanes together tell it from a busy one. This
compares lengths, not moments, since the two clocks drift apart in a long run.
"""

from __future__ import annotations

from specviz import methods
from specviz.analysis.profile.phases import PHASES, Scope, budget, lanes_coincide
from specviz.trace.model import Trace

_AS_LONG = 0.9
# As a share of the step: less queued work than this cannot hide the host's time.
_SMALL_BACKLOG = 0.25


def _host_and_device_ms(trace: Trace, kind: str) -> dict[str, tuple[float, float]] | None:
    """Return each phase's mean time on both lanes, or None unless steps find the device idle.

    The device spends microseconds on inputs that were queued ahead. If it takes as long as the
    host does to prepare them, it had nothing else to do.
    """
    if lanes_coincide(trace):
        return None
    device, host = budget(trace, Scope(kind)), budget(trace, Scope(kind, "host"))
    if device is None or host is None:
        return None
    if not device.phase_ms["prepare"] >= _AS_LONG * host.phase_ms["prepare"] > 0:
        return None
    # The host's gap includes its remainder.
    on_device = device.phase_ms | {"remainder": 0.0}
    on_device["gap"] += device.phase_ms["remainder"]
    return {phase: (host.phase_ms[phase], on_device[phase]) for phase in PHASES}


def is_host_bound(trace: Trace, kind: str = "decode") -> bool:
    """Whether the device is idle as steps start, and the host never waits long for it.

    Without async scheduling the device is always idle then. But if it is the slower of the two,
    the host waits for it in some phase, which then takes far longer on the host's lane.
    """
    times = _host_and_device_ms(trace, kind)
    if times is None:
        return False
    step_ms = sum(host_ms for host_ms, _ in times.values())
    longest_wait_ms = max(host_ms - device_ms for host_ms, device_ms in times.values())
    return longest_wait_ms <= _SMALL_BACKLOG * step_ms


def host_paced(trace: Trace) -> list[str]:
    """List the model passes of a decode step that the device ends as soon as the host does."""
    times = _host_and_device_ms(trace, "decode")
    if times is None:
        return []
    lookup = methods.describe(trace.header.method).drafting == "lookup"
    passes = ("verify",) if lookup else ("verify", "draft")
    step_ms = sum(host_ms for host_ms, _ in times.values())
    paced, backlog_ms = [], 0.0
    for phase, (host_ms, device_ms) in times.items():
        backlog_ms += device_ms - host_ms
        as_long = host_ms >= _AS_LONG * device_ms > 0
        if phase in passes and as_long and backlog_ms <= _SMALL_BACKLOG * step_ms:
            paced.append(phase)
    return paced

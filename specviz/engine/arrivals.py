"""When each prompt of a paced run is due."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from specviz.errors import InputError
from specviz.prompts import Prompt, Traffic


def due_times(prompts: Sequence[Prompt], traffic: Traffic) -> list[float] | None:
    """Return each prompt's seconds from the start, or None if the run is not paced."""
    if traffic.logged_arrivals:
        return _logged(prompts, traffic.request_rate)
    if traffic.request_rate is not None:
        return poisson(len(prompts), traffic.request_rate)
    return None


def mean_rate(due_s: Sequence[float] | None) -> float | None:
    """Return the requests a second of logged arrivals, to three digits."""
    if not due_s or not max(due_s):
        return None
    return float(f"{(len(due_s) - 1) / max(due_s):.3g}")


def poisson(count: int, rate: float) -> list[float]:
    """Return the arrivals that `vllm bench serve` draws with its default seed.

    As there, the gaps are scaled so that the last request is due at exactly `count / rate`. Every
    run gets the same times, so that two set-ups meet the same bursts.
    """
    if not count:
        return []
    times = np.random.RandomState(0).gamma(1.0, 1 / rate, count).cumsum()
    return [float(time) for time in times * (count / rate / times[-1])]


def _logged(prompts: Sequence[Prompt], rate: float | None) -> list[float]:
    known = [prompt.arrival_s for prompt in prompts if prompt.arrival_s is not None]
    if not known or len(known) < len(prompts):
        raise InputError(
            f"{len(prompts) - len(known):,} of {len(prompts):,} prompts have no arrival time. "
            "Give each a `timestamp`, or send them at a --request-rate."
        )
    times = np.array(known) - min(known)
    if rate is not None and times.max() > 0:
        times *= (len(times) - 1) / rate / times.max()
    return [float(time) for time in times]

"""Finds where acceptance fell, and for how long.

Each window is held against all windows since the last change, alone and with those just before it.
No later window is needed, so the watcher's alarm and a later diagnosis are one test.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from specviz.analysis.watch.noise import Noise, Signal, length_varies, noise_of, signal_of

# A smaller change is no alarm, however certain. The mix of traffic moves acceptance that much.
LEAST_CHANGE = 0.12
LEAST_ROUNDS = 100
# The chance that is allowed for a false alarm, spread over all the windows of a series.
_FALSE_ALARM = 0.001
_SPANS = (1, 2, 3, 5, 8, 16, 32, 64, 128)
_STILL_FALLEN, _RECOVERED = 0.9, 0.93
_FIRST_CHUNK = 512


@dataclass(frozen=True)
class Fall:
    """It began at `at_s`, and was plain at `found_s`. `until_s` is None while it lasts.

    `before` holds the windows at the usual level, and `during` those at the lowest.
    """

    at_s: float
    until_s: float | None
    found_s: float
    before: pd.DataFrame
    during: pd.DataFrame
    slow: bool
    by_first_draft: bool


def falls_in(
    windows: pd.DataFrame, by_request: pd.DataFrame | None = None, seen: int = 0
) -> list[Fall]:
    """Return the falls in one engine's windows, or in those of several pooled.

    `by_request` shows the noise between requests directly. `seen` is how many windows these stand
    for, if some were merged.
    """
    windows = windows[windows["rounds"] > 0]
    if len(windows) < 3:
        return []
    varies = length_varies(windows)
    by_first = varies and bool(windows["first_kept"].notna().all())
    signal = signal_of(windows, by_first)
    noise = noise_of(signal)
    if by_request is not None:
        between = noise_of(signal_of(by_request[by_request["rounds"] > 0], by_first))
        noise = Noise(max(noise.variance, between.variance), min(noise.freedom, between.freedom))
    margin = noise.margin(_FALSE_ALARM / max(seen, len(windows)), signal.least_variance)
    changes = _changes(signal, margin, _worth_of_requests(windows))
    falls = _episodes(windows, signal, changes, noise)
    if varies and not by_first:
        # Shorter drafts raise the acceptance rate, where a fault lowers it.
        return [fall for fall in falls if _rate(fall.during) < _STILL_FALLEN * _rate(fall.before)]
    return falls


def _rate(windows: pd.DataFrame) -> float:
    return float(windows["accepted"].sum() / max(windows["drafted"].sum(), 1))


def _worth_of_requests(windows: pd.DataFrame) -> np.ndarray:
    """Return the requests that ended in each window, and those left in flight, as usual rounds.

    One very long answer says no more of the server than a usual one, so a stretch counts for no
    more rounds than this. Where requests are not counted, all rounds are taken at face value.
    """
    ended, running = windows["requests"].to_numpy(float), windows["running"].to_numpy(float)
    if not ended.sum() > 0:
        return np.array([windows["rounds"], np.zeros(len(windows))], float)
    usual = windows["rounds"].sum() / ended.sum()
    return np.array([usual * ended, usual * np.fmax(running, 1)])


def _changes(signal: Signal, margin: float, worth: np.ndarray) -> dict[int, int]:
    """Return the window at which each rise or fall begins, with the one at which it was found."""
    sums = np.zeros((4, len(signal.rounds) + 1))
    sums[:, 1:] = signal.rounds.cumsum(), signal.value.cumsum(), worth[0].cumsum(), worth[1]
    changes: dict[int, int] = {}
    start, scanned, chunk = 0, 0, _FIRST_CHUNK
    while scanned < len(signal.rounds):
        ends = np.arange(scanned + 1, min(scanned + chunk, len(signal.rounds)) + 1)
        # Two windows at least must have shown the level that is left.
        splits = np.maximum(ends - np.array(_SPANS)[:, None], start)
        size, certainty = _contrast(sums, start, splits, ends)
        alarmed = (size >= LEAST_CHANGE) & (certainty > margin) & (splits >= start + 2)
        if not alarmed.any():
            scanned, chunk = ends[-1], 2 * chunk
            continue
        end = int(ends[alarmed.any(axis=0).argmax()])
        splits = np.arange(start + 2, end)
        size, certainty = _contrast(sums, start, splits, np.full(len(splits), end))
        start = int(splits[np.where(size >= LEAST_CHANGE, certainty, 0).argmax()])
        changes[start], scanned, chunk = end - 1, end, _FIRST_CHUNK
    return changes


def _contrast(
    sums: np.ndarray, start: int, splits: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far the levels before and after each split differ: as a share of the higher, and
    times the root of the rounds."""
    rounds, value, ended, in_flight = sums
    earlier, later = rounds[splits] - rounds[start], rounds[ends] - rounds[splits]
    enough = np.minimum(earlier, later) >= LEAST_ROUNDS
    weights = (
        np.minimum(earlier, ended[splits] - ended[start] + in_flight[splits]),
        np.minimum(later, ended[ends] - ended[splits] + in_flight[ends]),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        old, new = (value[splits] - value[start]) / earlier, (value[ends] - value[splits]) / later
        gap = np.where(enough, np.abs(old - new), 0)
        certainty = np.nan_to_num(gap / np.sqrt(1 / weights[0] + 1 / weights[1]))
        return gap / np.fmax(np.fmax(old, new), 1e-9), certainty


def _episodes(
    windows: pd.DataFrame, signal: Signal, changes: dict[int, int], noise: Noise
) -> list[Fall]:
    """A fall lasts, through any further changes, until the level is back near the usual one."""
    falls: list[Fall] = []
    low: list[tuple[int, int]] = []
    usual = np.zeros(len(windows), bool)
    usual_rounds = usual_value = 0.0
    for start, end in pairwise([0, *changes, len(windows)]):
        limit = (_RECOVERED if low else _STILL_FALLEN) * usual_value
        if signal.level(start, end) * usual_rounds < limit:
            low.append((start, end))
            continue
        if low:
            falls.append(_fall(windows, signal, usual, low, changes, noise))
            low = []
        usual[start:end] = True
        usual_rounds += signal.rounds[start:end].sum()
        usual_value += signal.value[start:end].sum()
    if low:
        falls.append(_fall(windows, signal, usual, low, changes, noise))
    return falls


def _fall(
    windows: pd.DataFrame,
    signal: Signal,
    usual: np.ndarray,
    low: list[tuple[int, int]],
    changes: dict[int, int],
    noise: Noise,
) -> Fall:
    start, end = low[0][0], low[-1][1]
    lowest = min(low, key=lambda span: signal.level(*span))
    before = np.flatnonzero(usual[:start])
    usual_level = signal.value[before].sum() / signal.rounds[before].sum()
    drop = usual_level - signal.level(*lowest)
    # Enough windows on either side of a change for its step to stand out from the noise.
    wanted = 2 * noise.variance / (0.15 * drop) ** 2 / np.median(signal.rounds)
    width = int(np.clip(math.ceil(wanted), 1, 12))
    steps = (signal.level(max(0, at - width), at) - signal.level(at, at + width) for at, _ in low)
    slow, found = max(steps) < drop / 2, changes[start]
    if slow:
        # It began where the level last stood at that of the first usual windows.
        first_level = signal.level(before[0], before[0] + max(2, len(before) // 4))
        while start > 2 and signal.level(max(0, start - width), start) < 0.98 * first_level:
            start -= 1
        before = before[before < start] if before[0] < start else before
        lowest = (max(lowest[0], lowest[1] - max(width, (lowest[1] - lowest[0]) // 2)), lowest[1])
    at_s = windows["at_s"].to_numpy()
    return Fall(
        float(at_s[start]),
        float(at_s[end]) if end < len(at_s) else None,
        float(at_s[found]),
        windows.iloc[before],
        windows.iloc[slice(*lowest)],
        slow,
        signal.by_first_draft,
    )

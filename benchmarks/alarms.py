"""How soon a fall is found, and how often one is found in vain: `python -m benchmarks.alarms`.

The series are made of seeded requests, each with an acceptance of its own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.report import print_table
from specviz.analysis.watch.falls import falls_in
from specviz.series.model import WINDOW_COLUMNS

WINDOW_S, STEPS_A_WINDOW = 10, 400
DAY = 86_400 // WINDOW_S
# With this Beta distribution of the chance that a draft is kept, requests' accepted lengths at
# N=4 average 2.8, and have a standard deviation of a fifth of that.
_ALPHA, _BETA = 13.0, 5.5
_MEDIAN_ROUNDS, _ROUNDS_SIGMA = 110, 1.0


def simulate(
    seed: int, users: np.ndarray, scale: np.ndarray | float = 1.0, n: np.ndarray | int = 4
) -> pd.DataFrame:
    """Return a window for each entry of `users`, the requests in flight, at 25 ms a step.

    `scale` multiplies the accepted length. Answers have log-normal lengths, and so outlast windows.
    """
    random, count = np.random.default_rng(seed), len(users)
    scale, n = np.broadcast_to(scale, count), np.broadcast_to(n, count)
    totals = np.zeros((5, count))
    for user in range(int(users.max())):
        lengths = random.lognormal(np.log(_MEDIAN_ROUNDS), _ROUNDS_SIGMA, 3 * count + 50)
        ends = np.ceil(lengths).cumsum()
        edges = np.union1d(
            ends[ends < count * STEPS_A_WINDOW], np.arange(count + 1) * STEPS_A_WINDOW
        )
        window = (edges[:-1] // STEPS_A_WINDOW).astype(int)
        chance = random.beta(_ALPHA, _BETA, len(ends) + 1)[
            np.searchsorted(ends, edges[:-1], "right")
        ]
        chance = _scaled(chance, scale[window])
        rounds = (np.diff(edges) * (user < users[window])).astype(int)
        kept = [rounds]
        for position in range(int(n.max())):
            kept.append(random.binomial(kept[-1], chance) * (position < n[window]))
        ended = np.isin(edges[1:], ends) & (rounds > 0)
        for row, values in enumerate((rounds, rounds * n[window], sum(kept[1:]), kept[1], ended)):
            totals[row] += np.bincount(window, values, count)
    names = ("rounds", "drafted", "accepted", "first_kept", "requests")
    columns = dict(zip(names, totals, strict=True))
    columns |= {"output_tokens": totals[0] + totals[2], "running": users}
    windows = pd.DataFrame(columns).assign(at_s=np.arange(count) * float(WINDOW_S))
    return windows.assign(duration_s=WINDOW_S, engine="0").reindex(columns=WINDOW_COLUMNS)


def _scaled(chance: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the chance that gives `scale` times the accepted length at N=4."""
    grid = np.linspace(0, 1, 201)
    length = sum(grid**power for power in range(5))
    scaled: np.ndarray = np.interp(np.interp(chance, grid, length) * scale, length, grid)
    return scaled


def daily_users(days: int, most: int) -> np.ndarray:
    """Return a load that follows the sun, with one user or none for a quarter of each day."""
    wave = np.sin(np.arange(days * DAY) * 2 * np.pi / DAY)
    users: np.ndarray = np.clip(np.round(most * (wave + 0.7) / 1.7), 0, None)
    return np.where(users > 0, users, np.arange(len(users)) // 30 % 2).astype(int)


class Detection(NamedTuple):
    within_three: float
    at_all: float


def detection(users: int, trials: int, before: int = 90) -> Detection:
    """Return the share of falls by a fifth that are found, with only the windows up to then."""
    found = np.zeros(2)
    for seed in range(trials):
        scale = np.where(np.arange(before + 30) < before, 1, 0.8)
        windows = simulate(seed, np.full(len(scale), users), scale)
        for place, seen in enumerate((before + 3, len(scale))):
            falls = falls_in(windows[:seen], seen=7 * DAY)
            found[place] += any(fall.until_s is None for fall in falls)
    return Detection(*(found / trials))


def false_alarms(seed: int, most_users: int, days: int = 7, scheduled: bool = False) -> int:
    """Count the falls in healthy traffic whose mix moves acceptance by 4% through the day."""
    users = daily_users(days, most_users)
    mix = 1 + 0.04 * np.sin(np.arange(len(users)) * 2 * np.pi / DAY + 1)
    n = np.where(users > most_users / 2, 1, 4) if scheduled else 4
    return len(falls_in(simulate(seed, users, mix, n)))


def main() -> None:
    rows = []
    for users in (1, 4, 8, 16, 32):
        found = detection(users, 200)
        alarms = [
            sum(false_alarms(seed, users, scheduled=scheduled) for seed in range(8)) / 8
            for scheduled in (False, True)
        ]
        rows.append(
            [str(users), *(f"{share:.1%}" for share in found), *(f"{a:.2f}" for a in alarms)]
        )
    columns = ["Found within 3 windows", "Within 30", "False alarms a week", "With a schedule"]
    print_table(["Requests in flight", *columns], rows)


if __name__ == "__main__":
    main()

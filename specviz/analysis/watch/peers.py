"""Finds an engine that accepts less than the others that serve the same model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from specviz.analysis.watch.falls import LEAST_ROUNDS
from specviz.analysis.watch.noise import Noise, length_varies, noise_of, signal_of

LEAST_GAP = 0.15
_FALSE_ALARM = 1e-4
# An engine that gains less than this share of what its peers gain is dead, whatever the noise.
DEAD_SHARE = 0.15


class Outlier(NamedTuple):
    engine: str
    length: float
    peers_length: float
    peers: int
    rounds: int


def is_dead(length: float, usual_length: float) -> bool:
    return length - 1 < DEAD_SHARE * (usual_length - 1)


def outliers_among(
    engines: Mapping[str, pd.DataFrame], chance: float = _FALSE_ALARM
) -> list[Outlier] | None:
    """Return None if fewer than two engines have enough rounds to be compared."""
    active = {name: rows[rows["rounds"] > 0] for name, rows in engines.items()}
    active = {name: rows for name, rows in active.items() if rows["rounds"].sum() >= LEAST_ROUNDS}
    if len(active) < 2:
        return None
    counts = ["rounds", "drafted", "accepted", "first_kept"]
    totals = pd.DataFrame(
        [rows[counts].to_numpy().sum(axis=0) for rows in active.values()], columns=counts
    )
    varies = length_varies(totals)
    if varies and totals["first_kept"].isna().any():
        return None
    signals = [signal_of(rows, varies) for rows in active.values()]
    over_time, whole = noise_of(*signals), signal_of(totals, varies)
    levels, lengths = whole.value / whole.rounds, (1 + totals["accepted"] / whole.rounds).to_numpy()

    found = []
    for place, name in enumerate(active):
        others = np.arange(len(levels)) != place
        usual, usual_length = np.median(levels[others]), float(np.median(lengths[others]))
        if levels[place] > (1 - LEAST_GAP) * usual:
            continue
        # Engines that get different traffic differ by more than each varies over time.
        spread = np.median((levels[others] - usual) ** 2 * whole.rounds[others]) / 0.455
        noise = Noise(max(over_time.variance, spread), over_time.freedom + others.sum() - 1)
        error = math.sqrt(1 / whole.rounds[place] + 1 / whole.rounds[others].sum())
        dead = usual_length > 1.5 and is_dead(lengths[place], usual_length)
        if dead or usual - levels[place] > error * noise.margin(chance, whole.least_variance):
            rounds = int(whole.rounds[place])
            found.append(
                Outlier(name, float(lengths[place]), usual_length, int(others.sum()), rounds)
            )
    return found

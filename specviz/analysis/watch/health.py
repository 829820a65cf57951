"""Everything that is known to be wrong with a series, worked out once."""

from __future__ import annotations

from dataclasses import dataclass

from specviz.analysis.watch.falls import LEAST_ROUNDS
from specviz.analysis.watch.incidents import Incident, incidents_in
from specviz.analysis.watch.peers import Outlier, outliers_among
from specviz.formatting import count_of
from specviz.series.model import Series

# A watch's engines are held against one another over this long.
PEERS_S = 900
_FEWEST_WINDOWS = 4
# The watcher asks again with every window, so a false alarm must be far rarer.
_CHANCE_IN_A_WATCH = 1e-7


@dataclass(frozen=True)
class Health:
    """`outliers` is None where there are no two engines to compare."""

    incidents: list[Incident]
    outliers: list[Outlier] | None

    @property
    def ongoing(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.fall.until_s is None]


def health_of(series: Series, seen: int = 0) -> Health:
    """`seen` is how many windows a series stands for, if some were merged."""
    if "health" not in series.findings:
        series.findings["health"] = Health(incidents_in(series, seen), _outliers(series))
    found: Health = series.findings["health"]
    return found


def can_be_judged(series: Series) -> bool:
    """Whether it has the windows and the rounds in which a fall could show."""
    rounds = series.overall["rounds"]
    return bool((rounds > 0).sum() >= _FEWEST_WINDOWS and rounds.sum() >= 2 * LEAST_ROUNDS)


def _outliers(series: Series) -> list[Outlier] | None:
    if series.clock != "utc":
        return outliers_among(series.engines)
    since_s = series.span[1] - PEERS_S
    lately = {name: rows[rows["at_s"] >= since_s] for name, rows in series.engines.items()}
    return outliers_among(lately, _CHANCE_IN_A_WATCH)


def outlier_text(outlier: Outlier) -> str:
    others = "the other" if outlier.peers == 1 else f"the other {outlier.peers}"
    return (
        f"Engine {outlier.engine} is at an accepted length of {outlier.length:.2f}, over "
        f"{count_of(outlier.rounds, 'round')}, and {others} at {outlier.peers_length:.2f}."
    )

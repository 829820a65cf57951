"""The figures of the Acceptance page. A clickable point holds its `Place` as `customdata`."""

from specviz.figures.acceptance.losses import loss_bars
from specviz.figures.acceptance.positions import (
    method_by_position,
    n_by_position,
    prompt_by_position,
    workload_by_position,
)
from specviz.figures.acceptance.probabilities import calibration_plot, near_miss_plot, rank_bars
from specviz.figures.acceptance.rejections import pair_bars, request_bars
from specviz.figures.acceptance.slices import length_by, time_by

__all__ = [
    "calibration_plot",
    "length_by",
    "loss_bars",
    "method_by_position",
    "n_by_position",
    "near_miss_plot",
    "pair_bars",
    "prompt_by_position",
    "rank_bars",
    "request_bars",
    "time_by",
    "workload_by_position",
]

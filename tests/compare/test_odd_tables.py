"""Whatever a valid table leaves out, there is a verdict, and no number is invented."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from specviz.analysis.compare.comparison import comparison_of
from specviz.analysis.plan.serving import plans_for
from specviz.cli.compare_report import print_report
from specviz.export.comparison_json import comparison_json
from specviz.importers.results.table import results_frame
from tests.compare.test_figures import FIGURES


def maybe(*values):
    return st.sampled_from([None, *values])


ROWS = st.builds(
    lambda kind, more: {"target": "t", "method": kind[0], "num_speculative_tokens": kind[1]} | more,
    st.sampled_from([("baseline", 0), ("ngram", 2), ("ngram", 5), ("eagle3", 3), ("novel", 1)]),
    st.fixed_dictionaries(
        {
            "output_tok_s": maybe(0, 50, 100, 250),
            "speedup": maybe(None, 0.5, 1, 2),
            "mean_accepted_length": maybe(1, 1.8),
            "tokens_per_step": maybe(1, 1.4),
            "step_ms": maybe(0, 10),
            "concurrency": st.sampled_from([1, 1, 8, None]),
            "variant": maybe(None, "b"),
            "runner": maybe(None, "V2"),
            "kv_cache_tokens": maybe(0, 4096),
            "demonstration": maybe(False, False, True),
        }
    ),
)


@settings(max_examples=50)
@given(st.lists(ROWS, min_size=1, max_size=10))
def test_every_setting_has_a_verdict(rows):
    comparison = comparison_of([results_frame(rows)])
    print_report(comparison, plans_for(comparison))
    found = json.loads(json.dumps(comparison_json(comparison), allow_nan=False))
    assert len(found["verdicts"]) == len({row["concurrency"] for row in rows})
    assert all(run["speedup"] != 0 and run["output_tok_s"] != 0 for run in found["runs"])
    assert all(v["speedup"] > 1 for v in found["verdicts"] if v["outcome"] == "serve")


@settings(max_examples=6)
@given(st.lists(ROWS, min_size=3, max_size=10))
def test_every_figure_draws_or_says_why_not(rows):
    comparison = comparison_of([results_frame(rows)])
    for draw in FIGURES:
        figure = draw(comparison, comparison.settings[0])
        assert figure.data or figure.layout.meta["missing"]

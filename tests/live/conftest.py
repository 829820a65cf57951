import re

import pytest

# Cases on engines that CI starts, which cost another engine or a minute each.
LEFT_TO_THE_MATRIX = re.compile(
    r"break_a_grammar.*(tools|_mtp|dspark|eagle3)|killed_recorder_on_another_interpreter"
    r"|(a_step_late|judge_a_near_tie|overruns_an_end_of_text).*\[(native|gemma4)_mtp"
    r"|same_without_the_probe|stock_server_gives_the_same_counts"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if LEFT_TO_THE_MATRIX.search(item.name):
            item.add_marker(pytest.mark.matrix)

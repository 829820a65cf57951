import re

from streamlit.testing.v1 import AppTest

from specviz.analysis.diagnosis.rules import all_rules
from specviz.ui import diagnosis
from tests.diagnose.kit import counted, recorded


def drawn(name, source):
    def page(name, source):
        from specviz.ui import diagnosis

        getattr(diagnosis, name)(source)

    app = AppTest.from_function(page, args=(name, source), default_timeout=60).run()
    assert not app.exception
    return app


def html_of(app):
    return "".join(element.proto.body for element in app.get("html"))


def test_the_badge_tells_a_fault_a_pass_and_too_little_apart():
    for name, label in (
        ("untrained", "1 error"),
        ("looping", "1 warning"),
        ("untrained-briefly", "Too little data"),
    ):
        assert drawn("badge", recorded(name)).get("popover")[0].proto.popover.label.endswith(label)
    healthy = drawn("badge", counted(1000, 800, 600))
    assert healthy.get("popover")[0].proto.popover.label.endswith("No fault found")


def test_a_trace_is_diagnosed_once_for_each_set_that_it_is_in():
    healthy = recorded("healthy")
    assert diagnosis.diagnosis_of(healthy) is diagnosis.diagnosis_of([healthy])
    assert "falls with temperature" in html_of(drawn("show_findings", [healthy, recorded("hot")]))


def test_what_a_file_says_stays_text():
    html = html_of(drawn("show_findings", [[counted(500, 1, 0, name="<img src=x>.log")]]))
    assert "&lt;img src=x&gt;.log" in html
    assert "<img" not in html
    assert "not checked, for lack of data" in html


def test_the_counts_of_rules_add_up_to_all_of_them():
    html = html_of(drawn("show_findings", [[counted(500, 1, 0)]]))
    counts = re.findall(r'"sv-coverage"><summary>(\d+) ', html)
    assert sum(map(int, counts)) == len(all_rules())

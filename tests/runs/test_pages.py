"""A library entry keeps its key and its name, and a run that is gone is missed aloud."""

import pytest

from specviz.errors import InputError
from specviz.library import imports, labels, trash
from tests.imports.made import snapshot
from tests.runs.pages import last_table, opened, said, upload
from tests.runs.test_loading import BASE, FAST, SLOW


def test_pastes_keep_their_numbers_and_compare_uses_their_new_names():
    keys = [upload(text, "Pasted text") for text in (BASE, FAST, SLOW)]
    assert [imports.names()[key] for key in keys] == [
        "Pasted text",
        "Pasted text (2)",
        "Pasted text (3)",
    ]
    labels.rename(keys[1], "with/without AITER")
    assert imports.names()[keys[2]] == "Pasted text (3)"
    shown = last_table(opened("compare", data="picked", item=keys, tab="Numbers"))
    assert {row["Run"]: row["Speedup"] for row in shown[1:]} == {
        "Unknown method (with/without AITER), N=2": "2.00×",
        "Unknown method (Pasted text (3)), N=2": "0.60×",
    }


def test_naming_a_method_keeps_the_link_and_a_deleted_run_is_missed():
    keys = [upload(BASE, "base"), upload(FAST, "fast")]
    app = opened("compare", data="picked", item=keys)
    app.selectbox(key=f"{keys[1]}/0/method").select("dflash")
    [button for button in app.button if button.label == "Apply"][-1].click().run()
    assert "Serve DFlash, N=2" in said(opened("compare", data="picked", item=keys))
    trash.delete(keys[1], "fast")
    assert "no longer in the library" in said(opened("compare", data="picked", item=keys))


def test_snapshots_in_two_files_are_subtracted_on_every_page():
    keys = [
        upload(snapshot(8000, [4000, 2000]), "after"),
        upload(snapshot(6000, [4000, 2000]), "before"),
    ]
    app = opened("traces", data=keys[0], **{"with": keys[1]})
    assert [metric.value for metric in app.metric][:3] == ["1.00", "0%", "2,000"]
    assert "No fault found" not in said(app)
    charts = opened("acceptance", data="picked", item=keys).get("plotly_chart")
    assert "2,000" in charts[0].proto.spec


def test_restoring_what_was_added_again_keeps_the_new_name_and_the_old_notes():
    key = upload(FAST, "Größe 结果 (v2).txt")
    assert imports.names() == {key: "Größe 结果 (v2).txt"}
    labels.annotate(key, "kept")
    ticket = trash.delete(key, "first")
    labels.rename(upload(FAST, "Größe 结果 (v2).txt"), "second")
    trash.restore(ticket)
    assert (labels.read(key).name, labels.read(key).notes) == ("second", "kept")


def test_a_restore_that_must_fail_names_the_run_and_no_file():
    key = upload(FAST, "bench")
    ticket = trash.delete(key, "Monday's run")
    imports.path_of(key).write_text("something else")
    with pytest.raises(InputError, match="“Monday's run” cannot be restored") as raised:
        trash.restore(ticket)
    assert key[6:18] not in str(raised.value)

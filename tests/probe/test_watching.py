"""What the probe counts and labels for a watcher, and what it lets leave the worker."""

import asyncio
from types import SimpleNamespace

import pytest

from specviz import wire
from specviz.probe.counting import Tallies
from specviz.probe.labelling import Labeller, mark_watched
from specviz.wire import sharing, tallies


def arguments_after(folder, headers, given=None):
    async def add_request(request_id, prompt, params):
        return params.extra_args

    labeller, client = Labeller(folder), SimpleNamespace(add_request=add_request)
    labeller.install(client)
    labeller.enter({"headers": list(headers.items())})
    return asyncio.run(client.add_request("cmpl-1", None, SimpleNamespace(extra_args=given)))


def test_a_request_is_labelled_only_while_someone_watches(tmp_path, monkeypatch):
    monkeypatch.setenv(wire.LABEL_VARIABLE, "X-Route")
    headers = {b"x-route": b"chat\x1b" + b"x" * 500, b"x-request-id": b"mine"}
    assert arguments_after(tmp_path, headers) is None
    mark_watched(tmp_path)
    assert arguments_after(tmp_path, headers) == {wire.LABEL_ARGUMENT: "chat" + "x" * 60}
    monkeypatch.setenv(wire.SHARE_VARIABLE, "1")
    assert arguments_after(tmp_path, headers)[wire.CLIENT_ID_ARGUMENT] == "mine"


def test_a_client_cannot_label_itself_through_its_arguments(tmp_path):
    mark_watched(tmp_path)
    given = {wire.LABEL_ARGUMENT: "forged", "own": 1}
    assert arguments_after(tmp_path, {}, given) == {wire.LABEL_ARGUMENT: tallies.NO_LABEL, "own": 1}


def test_labels_are_bounded():
    counting = Tallies()
    names = {counting.bounded(f"tenant {number}") for number in range(1000)}
    assert len(names) == tallies.MOST_LABELS + 1
    assert tallies.OTHER_LABELS in names


@pytest.mark.parametrize("name", ["Authorization", "X-Api-Key", "Cookie", "not a header"])
def test_a_header_that_may_hold_a_secret_is_no_label(name):
    with pytest.raises(ValueError, match="header"):
        sharing.label_header({wire.LABEL_VARIABLE: name})


def test_a_sample_shares_nothing_unless_the_owner_shares():
    assert sharing.shared_part({wire.SAMPLE_VARIABLE: "0.5"}) == 0
    assert sharing.shared_part({wire.SHARE_VARIABLE: "1", wire.SAMPLE_VARIABLE: ".05"}) == 0.05
    with pytest.raises(ValueError, match="at most 1"):
        sharing.shared_part({wire.SHARE_VARIABLE: "1", wire.SAMPLE_VARIABLE: "5"})

"""Which set of runs a page shows. The choice lives in the address as keys, never as paths."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from specviz import paths
from specviz.engine.sweep import folder as sweeps
from specviz.errors import InputError, SpecvizError
from specviz.formatting import count_of
from specviz.library import cache, saved_runs
from specviz.published import TABLE as PUBLISHED_TABLE
from specviz.runs.inputs import Input, files_in, traces_in
from specviz.runs.run_set import RunSet
from specviz.trace.model import Trace
from specviz.ui import address, shell, text
from specviz.ui.sources import runs, uploads
from specviz.ui.sources.import_labels import label_form

PUBLISHED = "published"
_OPENED, _EXAMPLES, _PICKED = "opened", "examples", "picked"
_CHOSEN, _ITEMS, _FOLLOWED = "chosen_source", "chosen_items", "followed_run"
_TARGET, _REFUSED = "noted_target", "refused_files"
_MOST_NOTES = 12


@dataclass(frozen=True)
class Selection:
    """What the Data picker holds.

    `key` is its place in the address, `sweep` the folder whose progress is shown, and `files`
    those of its inputs that a sweep may have written.
    """

    key: str
    runs: RunSet
    sweep: Path | None
    files: tuple[Path, ...]

    @property
    def chosen(self) -> Trace | None:
        """The run that was chosen on another page, if it is among these."""
        key = runs.chosen_key()
        return next((run.trace for run in self.runs if key in run.inputs), None)

    def key_of(self, trace: Trace) -> str:
        return self.runs.by_trace[trace].inputs[0]


@dataclass(frozen=True)
class _Offer:
    label: str
    inputs: Callable[[], Iterable[Input]]
    sweep: Path | None = None
    files: Callable[[], Iterable[Path]] = tuple


def _remember(key: str, items: Sequence[str] = ()) -> None:
    st.session_state[_CHOSEN], st.session_state[_ITEMS] = key, list(items)
    address.edit(data=key, item=items)


def choose(key: str, items: Sequence[str] = ()) -> None:
    """The next `settle` publishes it: an address written just before a rerun can be lost."""
    address.clear(keeping=(*address.PLACE, "tab"))
    _remember(key, items)
    address.note_choice()


def choose_sweep(folder: Path) -> None:
    choose(f"sweep/{folder.name}")


def top_row() -> DeltaGenerator:
    return st.container(horizontal=True, vertical_alignment="bottom")


def pick_source(row: DeltaGenerator, published: bool = False) -> Selection:
    """Draws the picker in `row`. With `published`, a new user gets the published table."""
    offers = _offers(published)
    asked, linked = address.get("data"), st.query_params.get("run")
    if linked and not asked and linked != runs.chosen_key():
        runs.adopt(linked)
    run = runs.chosen_key()
    if asked in offers:
        _remember(asked, address.get_all("item"))
    elif run and (linked or run != st.session_state.get(_FOLLOWED)):
        _follow(run, offers)
    if (wanted := st.session_state.get(_CHOSEN)) in offers:
        _remember(wanted, st.session_state[_ITEMS])
    else:
        wanted = next(iter(offers))
        address.edit(data=wanted, item=None)
    st.session_state["source_box"] = wanted
    with row:
        st.selectbox(
            "Data", list(offers), format_func=lambda key: offers[key].label, key="source_box",
            on_change=lambda: choose(st.session_state["source_box"]),
        )  # fmt: skip
        _open_button()
    if asked is not None and asked not in offers:
        text.notice("The data that this address names is not on this machine.", "warning")
    for refusal in st.session_state.pop(_REFUSED, ()):
        text.notice(f"Not opened: {refusal}", "error")
    loaded = cache.run_set(*offers[wanted].inputs())
    for note in loaded.notes[:_MOST_NOTES]:
        text.fine(note)
    if unshown := loaded.notes[_MOST_NOTES:]:
        text.fine(f"specviz compare gives {count_of(len(unshown), 'more note')}.")
    return Selection(wanted, loaded, offers[wanted].sweep, tuple(offers[wanted].files()))


def note_target(source: Selection, target: str, prompts: str | None) -> None:
    """Remember what a page shows of this data, so that the next page opens on the same."""
    noted = source.key, target, prompts
    if st.session_state.get(_TARGET, noted) != noted:
        address.forget_elsewhere(("target", "dataset", "prompts", "setup"))
    st.session_state[_TARGET] = noted


def noted_target(source: Selection) -> tuple[str | None, str | None]:
    key, target, prompts = st.session_state.get(_TARGET, (None, None, None))
    return (target, prompts) if key == source.key else (None, None)


def _follow(run: str, offers: dict[str, _Offer]) -> None:
    """Turns to the data that holds a run which was chosen on another page."""
    items = st.session_state[_ITEMS] if st.session_state.get(_CHOSEN) == _PICKED else []
    kind = run.partition("/")[0]
    home = {"example": _EXAMPLES, "sweep": run.rpartition("/")[0]}.get(kind, kind)
    if run not in items and home in offers:
        _remember(home)
    elif run not in items and run in runs.choices():
        _remember(_PICKED, [*items, run])


def settle(shown: Sequence[str]) -> None:
    """Writes the address. If the user has just turned to other runs, the first is now chosen."""
    if address.take_choice() and shown and runs.chosen_key() not in shown:
        runs.adopt(shown[0])
    st.session_state[_FOLLOWED] = runs.chosen_key()
    address.keep()


def _offers(published: bool) -> dict[str, _Offer]:
    offers = {}
    if opened := paths.opened_files():
        sweep = next((path for path in opened if (path / sweeps.STATE).exists()), None)
        files = partial(files_in, opened)
        offers[_OPENED] = _Offer("Files on the command line", _opened_inputs, sweep, files)
    for folder in [] if shell.viewer_only() else sweeps.list_sweeps():
        cells, files = partial(sweep_inputs, folder), partial(traces_in, folder)
        offers[f"sweep/{folder.name}"] = _Offer(f"Sweep: {folder.name}", cells, folder, files)
    shipped = {PUBLISHED: _Offer("Published: 436 runs on MI300X and MI355X", _published_inputs)}
    if traces_in(paths.examples_dir()):
        shipped[_EXAMPLES] = _Offer("The bundled examples", _example_inputs)
    offers |= shipped if published else dict(reversed(shipped.items()))
    tables = _table_labels()
    for key, label in tables.items():
        offers[key] = _Offer(label, partial(_import_inputs, key))
    picked = _Offer(
        "Runs and tables that I choose…", partial(_picked_inputs, tables), files=_picked_files
    )
    return offers | {_PICKED: picked}


def _file_inputs(files: dict[str, Path]) -> Iterator[Input]:
    """`files` are by key. One that is damaged is named, and does not hide the rest."""
    names = Counter(path.name for path in files.values())
    for key, path in files.items():
        try:
            yield Input(key, path.name if names[path.name] == 1 else str(path), cache.content(path))
        except (InputError, OSError) as error:
            text.notice(f"Left out: {error}", "warning")


def _opened_inputs() -> Iterator[Input]:
    given = enumerate(paths.opened_files(), 1)
    keys = {path: f"{_OPENED}/{number}" for number, path in given}
    files = files_in(paths.opened_files())
    return _file_inputs({keys.get(path) or saved_runs.sweep_key(path): path for path in files})


def sweep_inputs(folder: Path) -> Iterator[Input]:
    return _file_inputs({saved_runs.sweep_key(path): path for path in traces_in(folder)})


def _published_inputs() -> Iterator[Input]:
    return _file_inputs({PUBLISHED: PUBLISHED_TABLE})


def _example_inputs() -> Iterator[Input]:
    listed = saved_runs.list_runs(with_saved=False)
    return _file_inputs({run.key: run.path for run in listed if run.kind == "example"})


def _import_inputs(key: str) -> list[Input]:
    """Also draws the form in which the user says what the file does not."""
    given = uploads.load_import(key)
    label_form(given)
    return [given]


def _table_labels() -> dict[str, str]:
    """Tables of one name are told apart by the start of their digests."""
    names = uploads.import_names()
    uses = Counter(names.values())
    return {
        key: f"Table: {name}" + (f" ({key[6:10]})" if uses[name] > 1 else "")
        for key, name in names.items()
    }


def _picked_inputs(tables: dict[str, str]) -> list[Input]:
    choices = runs.choices()
    labels = {key: choice.label for key, choice in choices.items()} | tables
    asked = list(dict.fromkeys(st.session_state.get(_ITEMS, ())))
    items = st.session_state["items_box"] = [key for key in asked if key in labels]
    st.multiselect(
        "Runs and tables", list(labels), format_func=labels.__getitem__, key="items_box",
        placeholder="Choose a baseline and the runs to hold against it",
        on_change=lambda: choose(_PICKED, st.session_state["items_box"]),
    )  # fmt: skip
    say_missing(len(asked) - len(items))
    inputs = []
    for key in items:
        with text.showing_errors():
            if key in tables:
                inputs += _import_inputs(key)
            else:
                inputs.append(Input(key, labels[key], choices[key].load()))
    return inputs


def _picked_files() -> list[Path]:
    items = st.session_state.get(_ITEMS, ())
    return [choice.path for key, choice in runs.choices().items() if key in items and choice.path]


def say_missing(count: int) -> None:
    """A run that is gone would otherwise change the answer in silence."""
    if count:
        verb = "is" if count == 1 else "are"
        text.notice(
            f"{count_of(count, 'run')} that this address names {verb} no longer in the library, "
            "and left out here. Look under Recently deleted on the Traces page.",
            "warning",
        )


def _open_button() -> None:
    opened = st.session_state.setdefault("sources_opened", 0)
    with st.popover("Open", icon=":material/folder_open:", key=f"open_source/{opened}"):
        files = st.file_uploader(
            "Traces, results tables, benchmark output or server logs",
            accept_multiple_files=True,
            key=f"upload_source/{opened}",
        )
        if not files:
            return
        keys, refusals = [], []
        for file in files:
            try:
                keys.append(uploads.keep(file.getvalue(), file.name))
            except (SpecvizError, OSError) as error:
                refusals.append(str(error))
        if not keys:
            text.notice("\n".join(refusals), "error")
            return
        picking = st.session_state.get(_CHOSEN) == _PICKED
        if len(keys) == 1 and keys[0].startswith("table/") and not picking:
            choose(keys[0])
        else:
            choose(_PICKED, [*(st.session_state[_ITEMS] if picking else ()), *keys])
        st.session_state[_REFUSED] = refusals
        st.session_state["sources_opened"] += 1
        st.rerun()

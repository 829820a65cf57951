"""Choosing what to serve: a method, a target, a drafter, and the command that they make."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from specviz import paths
from specviz.engine import environment
from specviz.engine.installation import Installation
from specviz.engine.presets import miniatures, presets
from specviz.engine.spec import EngineSpec, make_spec, parse_command
from specviz.errors import InputError, SpecvizError
from specviz.figures.compare.race import MOST_LANES
from specviz.formatting import short_name
from specviz.glossary import GLOSSARY
from specviz.methods import METHODS, describe
from specviz.miniatures import FIVE, target_of
from specviz.ui import text


def model_label(name: str) -> str:
    return f"{short_name(name)} (folder)" if Path(name).is_absolute() else short_name(name)


def model_box(label: str, known: list[str], key: str) -> str | None:
    return st.selectbox(
        label,
        list(dict.fromkeys(known)),
        format_func=model_label,
        accept_new_options=True,
        placeholder="Type a hub name or a folder",
        help="Choose one, or type any hub name or folder.",
        key=key,
        persist_state="session",
    )


def _chosen(offered: list[EngineSpec]) -> Callable[[], EngineSpec]:
    names = list(METHODS)
    method = st.selectbox(
        "Method",
        names,
        index=names.index(offered[0].method),
        format_func=lambda name: METHODS[name].label,
        key="method",
        persist_state="session",
    )
    text.fine(METHODS[method].description)
    fitting = [spec for spec in offered if spec.method == method]
    if not fitting:
        text.notice("`make lab` builds a miniature of this method that runs here.")
    model = model_box("Target", [spec.model for spec in fitting], f"target/{method}")
    preset = next((spec for spec in fitting if spec.model == model), None)
    fields: dict[str, Any] = preset.model_dump() if preset else {"model": model, "method": method}
    if METHODS[method].needs_draft:
        known = [preset.draft] if preset and preset.draft else []
        fields["draft"] = model_box("Drafter", known, f"draft/{method}/{model}")
    if method != "baseline":
        fields["n"] = st.number_input(
            "Draft tokens a round (N)", 1, 64, fields.get("n") or METHODS[method].default_n,
            help=GLOSSARY["n"], key=f"n/{method}/{model}", persist_state="session",
        )  # fmt: skip

    def build() -> EngineSpec:
        if not model:
            raise SpecvizError("Choose a target, or type its hub name or folder.")
        return make_spec(**fields)

    return build


def engine_form(installation: Installation, running: EngineSpec | None) -> Callable[[], EngineSpec]:
    """Draw the form, and return a function that builds its spec. A new tab starts from `running`.

    The spec is built later so that a mistake is reported on launch, not while typing.
    """
    start = st.session_state.setdefault("engine/start", running)
    own = [start] if start and start.method in METHODS else []
    build = _chosen([*own, *presets(installation)])
    try:
        command = environment.for_machine(build(), installation).command()
    except SpecvizError:
        return build
    with st.expander("Launch command"), st.container(key="command"):
        edited = st.text_area(
            "Edit it freely. specviz adds the probe, and a port.", command, height=260,
            key=f"command/{command}", persist_state="session",
        )  # fmt: skip
        st.toggle("Check the checkpoints first", True, key="preflight", persist_state="session")
    return lambda: parse_command(edited)


def several_form(installation: Installation) -> Callable[[], list[EngineSpec]]:
    """Draw a target and its methods, and return a function that gives a spec for each."""
    by_target: dict[str, dict[str, EngineSpec]] = defaultdict(dict)
    for spec in presets(installation):
        by_target[target_of(spec.model)].setdefault(spec.method, spec)
    targets = sorted(by_target, key=lambda name: -len(by_target[name]))
    target = st.selectbox(
        "Target", targets, format_func=model_label, key="several/target", persist_state="session"
    )
    offered = by_target[target]
    usual = [name for name in FIVE if name in offered] or list(offered)
    chosen = st.multiselect(
        "Methods", list(offered), usual, lambda name: describe(name).label,
        max_selections=MOST_LANES, key=f"several/{target}", persist_state="session",
    )  # fmt: skip
    text.fine("A prompt stops any engine, and starts one for each method in turn.")
    if installation.on_cpu and not miniatures(paths.lab_dir()):
        text.notice("`make lab` builds miniatures of all five methods that run here.")

    def build() -> list[EngineSpec]:
        if len(chosen) < 2:
            raise InputError("Choose two or more methods to set side by side.")
        return [offered[name] for name in chosen]

    return build

"""The form that starts a sweep."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from specviz import paths
from specviz.engine import installation, presets
from specviz.engine.installation import Installation
from specviz.engine.spec import EngineSpec
from specviz.engine.sweep import creation, detached, grid
from specviz.engine.sweep import folder as folders
from specviz.engine.sweep.axes import overridden, parse_axes
from specviz.engine.sweep.plan import entry_of, make_plan, parse_numbers
from specviz.errors import InputError
from specviz.glossary import GLOSSARY
from specviz.importers.prompts.sets import BUILTIN, PromptSet, parse_prompt_set, read_prompt_set
from specviz.methods import METHODS
from specviz.ui import shell, text
from specviz.ui.compare.plan import LIMITS_HELP, PRICE_HELP
from specviz.ui.engine_form import model_box, model_label

MINIATURES = "The five miniatures"
_USERS, _POISSON, _LOGGED = "A number of users", "A request rate", "Arrival times as logged"
_LIST_HELP = "A list or a range, such as 1, 3, 5 or 1-7."

Fields = dict[str, Any]


def _kept(key: str) -> dict[str, Any]:
    return {"key": f"sweep/{key}", "persist_state": "session"}


def _numbers(label: str, default: list[int], key: str, hint: str) -> Callable[[], list[int]]:
    given = st.text_input(
        label, ", ".join(map(str, default)), help=f"{hint} {_LIST_HELP}", **_kept(key)
    )

    def read() -> list[int]:
        try:
            return parse_numbers(given)
        except ValueError as error:
            raise InputError(f"{label} {error}.") from None

    return read


def _entry(model: str, method: str, offered: list[EngineSpec], lab: bool) -> Callable[[], Fields]:
    label, key = METHODS[method].label, f"{model}/{method}"
    preset = next((spec for spec in offered if spec.method == method), None)
    # A method that the catalogue lacks still gets the target's flags, and so its baseline.
    fallback = offered[0].baseline() if offered else EngineSpec.model_construct(model=model)
    spec = preset or fallback.model_copy(update={"method": method})
    fields = entry_of(spec).model_dump()
    if METHODS[method].needs_draft and not lab:
        known = [spec.draft] if spec.draft else []
        fields["draft"] = model_box(f"Drafter for {label}", known, f"sweep/draft/{key}")
    ns = _numbers(f"N for {label}", grid.known_ns(spec), f"n/{key}", GLOSSARY["n"])

    def read() -> Fields:
        return fields | {"n": ns()}

    return read


def _methods(found: Installation) -> tuple[str | None, list[Callable[[], Fields]]]:
    lab = presets.miniatures(paths.lab_dir())
    catalogued = [spec for spec in presets.presets(found) if spec not in lab]
    targets = [spec.model for spec in catalogued] + ([MINIATURES] if lab else [])
    model = model_box("Target", targets, "sweep/target")
    if not model:
        return None, []
    is_lab = model == MINIATURES
    offered = lab if is_lab else [spec for spec in catalogued if spec.model == model]
    usual = [spec.method for spec in offered if spec.method != "baseline"] or ["ngram"]
    chosen = st.multiselect(
        "Methods", usual if is_lab else [name for name in METHODS if name != "baseline"], usual,
        format_func=lambda name: METHODS[name].label, placeholder="Choose methods",
        help="A baseline with the same flags is always measured too.", **_kept(f"methods/{model}"),
    )  # fmt: skip
    return model, [_entry(model, method, offered, is_lab) for method in chosen]


@st.cache_resource(max_entries=8, show_spinner=False)
def _uploaded(file_id: str, name: str, _read: Callable[[], bytes]) -> PromptSet:
    return parse_prompt_set(_read(), name)


def _prompt_sets() -> Callable[[], list[PromptSet]]:
    builtin = st.checkbox("Built-in prompts", True, **_kept("builtin"))
    files = st.file_uploader(
        "Your own prompt files", accept_multiple_files=True, key="sweep/files",
        help="A prompt file, a log of requests or a trace. Each file is one prompt set.",
    )  # fmt: skip

    def read() -> list[PromptSet]:
        sets = [read_prompt_set(BUILTIN)] if builtin else []
        sets += [_uploaded(file.file_id, file.name, file.getvalue) for file in files]
        if not sets:
            raise InputError("There are no prompts. Tick the built-in ones, or add a file.")
        return sets

    return read


def _load(on_cpu: bool) -> Fields:
    """A CPU's defaults are small enough for a first sweep to end in minutes."""
    left, right = st.columns(2)
    limit = left.number_input(
        "Prompts a set", 1, None, 8 if on_cpu else None, placeholder="auto",
        help="Evenly spaced through each file. Left empty: enough for the concurrency.",
        **_kept("limit"),
    )  # fmt: skip
    repeats = right.number_input("Repeats", 1, 100, 2 if on_cpu else 3, **_kept("repeats"))
    left, right = st.columns(2)
    sampling = {
        "max_tokens": left.number_input(
            "Max tokens", 1, 131_072, 32 if on_cpu else 256, **_kept("max_tokens")
        ),
        "temperature": right.number_input("Temperature", 0.0, 2.0, 0.0, 0.1, **_kept("heat")),
    }
    own = st.toggle(
        "Logged requests keep their sampling", True, **_kept("own"),
        help="Otherwise the two settings above replace those of a log or a trace.",
    )  # fmt: skip
    advised = st.toggle(
        "Skip the N that cannot win", **_kept("advised"),
        help="Measures the smallest and largest N, then only those that the advisor asks for.",
    )  # fmt: skip
    fields = {"limit": limit, "repeats": repeats, "sampling": sampling, "advised": advised}
    return fields | {"overrides": [] if own else list(sampling)}


def _arrivals(on_cpu: bool) -> Callable[[], Fields]:
    """Draw the choice of how requests come, and the values that it takes."""
    kind = st.selectbox("Load", [_USERS, _POISSON, _LOGGED], **_kept("arrivals"))
    if kind == _USERS:
        usual = [1, 4] if on_cpu else [1, 8, 32]
        users = _numbers("Concurrency", usual, "concurrency", "Requests at once.")
        return lambda: {"concurrency": users()}
    rates = st.text_input(
        "Requests a second", "" if kind == _LOGGED else "0.5, 1" if on_cpu else "2, 8, 20",
        placeholder="As logged", help="A list, such as 0.5, 2, 8.", **_kept(f"rates/{kind}"),
    )  # fmt: skip

    def read() -> Fields:
        if kind == _POISSON and not rates.strip():
            raise InputError("Requests a second needs a number, such as 2.")
        return {"request_rate": rates, "logged_arrivals": kind == _LOGGED}

    return read


def _goals() -> Fields:
    with st.expander("Limits and price"):
        limits = st.text_input(
            "Limits for this sweep", placeholder="p99_tpot_ms=40", help=LIMITS_HELP, **_kept("slo")
        )
        price = st.text_input(
            "GPU-hour price", placeholder="2.50", help=PRICE_HELP, **_kept("price")
        )
    return {"slo": [limits], "gpu_hour_price": price.strip() or None}


def _extras() -> tuple[Fields, str, bool]:
    with st.expander("Flags and more axes"):
        fields: Fields = {
            "flags": st.text_area(
                "vLLM flags", height=68, placeholder="--max-model-len 4096", **_kept("flags")
            ),
            "env": st.text_area(
                "Environment variables", height=68, placeholder="VLLM_ROCM_USE_AITER=1",
                **_kept("env"),
            ),
        }  # fmt: skip
        axes = st.text_area(
            "Settings to vary", height=68, placeholder="dtype=bfloat16,float16", **_kept("vary"),
            help="One a line: a vLLM flag, `speculative.KEY` or a `VARIABLE`, then its values.",
        )  # fmt: skip
        fields["context_length"] = st.text_input(
            "Context lengths", placeholder="1k, 8k", **_kept("context"),
            help="Pads every prompt to each of these lengths, in tokens.",
        )  # fmt: skip
        fields["separate_starts"] = st.toggle(
            "Start an engine for each N", **_kept("separate"),
            help="Slower. Otherwise one engine serves every N, and the winner is then confirmed.",
        )  # fmt: skip
        name = st.text_input("Sweep name", placeholder="The target's", **_kept("name"))
        check = st.toggle("Check the checkpoints first", True, **_kept("check"))
    return fields | {"name": name.strip() or None}, axes, check


def _proposer(found: Installation) -> tuple[Callable[[], creation.Proposal], bool]:
    model, entries = _methods(found)
    arrivals, prompt_sets, load = _arrivals(found.on_cpu), _prompt_sets(), _load(found.on_cpu)
    goals = _goals()
    extras, axes, check = _extras()

    def propose() -> creation.Proposal:
        if not model or not entries:
            raise InputError("Choose a target and at least one method.")
        sets = prompt_sets()
        plan = make_plan(
            load | extras | goals | arrivals()
            | {"methods": [entry() for entry in entries]}
            | {"prompts": [each.name for each in sets], "vary": parse_axes(axes.splitlines())}
        )  # fmt: skip
        plan.name = plan.name or model_label(model)
        for entry in plan.methods:
            # What was typed wins over the catalogue's.
            entry.flags, entry.env = overridden(entry.flags, plan.flags), entry.env | plan.env
        plan.flags = []
        return creation.propose(plan, sets, found)

    return propose, check


def _start(proposal: creation.Proposal, found: Installation, check: bool) -> Path:
    with st.spinner("Checking and starting"):
        if check:
            creation.check(proposal.sweep, found)
        shell.workbench().stop()
        folder = creation.new_folder(proposal.sweep)
        creation.create(proposal, folder)
        detached.start(folder)
    return folder


def sweep_form() -> Path | None:
    """The new sweep's folder, in the run in which one was started."""
    if shell.viewer_only():
        return None
    with text.showing_errors():
        if (found := installation.find()) is None:
            text.notice(installation.advice())
            return None
        propose, check = _proposer(found)
        proposal = None
        with text.showing_errors():
            proposal = propose()
        busy = folders.any_running()
        _summary(proposal, busy)
        blocked = busy or proposal is None
        clicked = st.button("Start sweep", type="primary", width="stretch", disabled=blocked)
        if clicked and proposal is not None and not busy:
            return _start(proposal, found, check)
    return None


def _summary(proposal: creation.Proposal | None, busy: bool) -> None:
    if busy:
        text.fine("A sweep is running, and a second would spoil its timings.")
    elif proposal is not None:
        warnings = proposal.sweep.warnings.copy()
        if shell.workbench().engine is not None:
            warnings.append("Starting stops Explore's engine, since it would spoil the timings.")
        if warnings:
            text.notice("\n".join(warnings), "warning")
        text.fine(f"{creation.size_of(proposal.sweep)}. It goes on if you close this tab.")

"""Flags that several commands share, and what is built from them."""

from __future__ import annotations

import argparse
import contextlib
import math
import shlex
import signal
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from specviz import catalogue, methods
from specviz.cli.output import warn
from specviz.engine import installation, preflight, presets, server_facts
from specviz.engine.endpoint import Endpoint, attach
from specviz.engine.launch import LaunchedEngine
from specviz.engine.spec import EngineSpec
from specviz.errors import EngineError, InputError, describe_invalid
from specviz.prompts import Sampling, Traffic


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number of 1 or more, not {text!r}")
    return int(text)


def above_zero(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"needs a number above 0, such as 2.5, not {text!r}")


def add_engine_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("engine (vLLM's own flags go after --)")
    group.add_argument("--model", help="a hub name or a folder")
    group.add_argument("--method", help=f"{', '.join(methods.METHODS)}, or another of vLLM's")
    group.add_argument("--draft", help="the drafter's hub name or folder")
    group.add_argument("-n", type=positive, help="draft tokens a round")
    group.add_argument("--url", help="use this running server; its key goes in SPECVIZ_API_KEY")
    group.add_argument("--skip-checks", action="store_true", help="launch despite failed checks")
    group.add_argument("--log", type=Path, metavar="FILE", help="keep vLLM's log in this file")
    parser.set_defaults(vllm_flags=[])


def add_sampling_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "sampling (a flag also replaces a logged request's own value)"
    )
    group.add_argument("--max-tokens", type=positive, metavar="T", help="default: 256")
    group.add_argument("--temperature", type=float, metavar="T", help="default: 0")
    group.add_argument("--top-p", type=float, metavar="P", help="default: the server's")
    group.add_argument("--top-k", type=positive, metavar="K", help="default: the server's")
    group.add_argument("--seed", type=int, help="for sampling that repeats")
    group.add_argument("--stop", action="append", metavar="TEXT", help="a stop string; repeatable")
    group.add_argument(
        "--ignore-eos", action="store_true", default=None, help="always write --max-tokens"
    )
    group.add_argument("--system", metavar="TEXT", help="a system prompt")
    group.add_argument(
        "--thinking", action=argparse.BooleanOptionalAction, help="default: the chat template's"
    )
    group.add_argument("--raw", action="store_true", default=None, help="use no chat template")


def given_sampling(options: argparse.Namespace) -> dict[str, Any]:
    names = Sampling.model_fields.keys() - {"n"}
    return {k: v for k, v in vars(options).items() if k in names and v is not None}


def traffic_from(options: argparse.Namespace) -> Traffic:
    try:
        return Traffic(
            request_rate=options.request_rate,
            logged_arrivals=options.logged_arrivals,
            context_tokens=options.context_length,
        )
    except ValidationError as error:
        raise InputError(f"The load is not valid: {describe_invalid(error)}.") from None


def spec_from(options: argparse.Namespace) -> EngineSpec:
    if not options.model:
        raise InputError("Name a model with --model, or a running server with --url.")
    if options.method is not None:
        options.method = method_named(options.method)
    return presets.with_known_drafter(
        model=options.model,
        method=options.method,
        draft=options.draft,
        n=options.n,
        flags=options.vllm_flags,
    )


def method_named(name: str) -> str:
    """Return specviz's name for a typed method, and refuse what looks like a typing mistake.

    Any other name goes to vLLM, which may have it from a plugin or a later release.
    """
    name = name.lower().replace("-", "_").replace("eagle_3", "eagle3")
    if name in (*methods.METHODS, *methods.OTHER_METHODS):
        return name
    name = methods.name_for(name, None)
    near = get_close_matches(name, methods.METHODS, n=1, cutoff=0.75)
    if near and near[0] != name:
        raise InputError(f"Unknown method {name!r}. Did you mean {near[0]}?")
    return name


def offer_catalogue_flags(model: str | None) -> None:
    """Print the catalogue's flags for this model, since a large one may not fit without them."""
    for target in (target for target in catalogue.targets() if target.name == model):
        known = target.settings("baseline", vendor=installation.gpu_vendor() or "amd")
        variables = [f"{name}={value}" for name, value in known["env"].items()]
        if known["flags"]:
            warn(
                f"Note: No vLLM flags were given. The catalogue's for {model} are:\n"
                f"  -- {shlex.join(known['flags'])}"
                + (f"\n  with {' '.join(variables)} in the environment" if variables else "")
            )


@contextlib.contextmanager
def engine_from(
    options: argparse.Namespace, spec: EngineSpec | None, tell: Callable[[str], None]
) -> Iterator[tuple[Endpoint, EngineSpec | None]]:
    """The server at --url, or else `spec`, launched for the length of the block."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if spec is None:
        if options.vllm_flags:
            raise InputError("vLLM flags cannot change a running server. Drop them, or --url.")
        yield attach(options.url), None
        return
    found = installation.require()
    if not spec.flags:
        offer_catalogue_flags(spec.model)
    if not options.skip_checks:
        for finding in preflight.require(spec, found):
            if finding.severity == "warning":
                warn(f"Warning: {finding.message} {finding.fix}")
    with LaunchedEngine(spec, found, options.log) as engine:
        endpoint = engine.wait(lambda progress: tell(progress.text))
        # With no --method, whatever vLLM serves is recorded, under the name that its worker gives.
        if options.method == "baseline":
            spec.confirm(server_facts.describe_now(endpoint).header_fields.get("method"))
        try:
            yield endpoint, engine.spec
        except EngineError as error:
            raise engine.explained(error) from None
    for warning in engine.warnings:
        warn(f"Warning: {warning}")

"""Checks that take a second, before a launch that would take minutes to fail."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from specviz import catalogue, methods
from specviz.catalogue import ONLY_V2_SINCE, RUNNER_VARIABLE
from specviz.engine import preflight_rules as rules
from specviz.engine.checkpoint import Checkpoint, NoSuchFileError, UnavailableError, UnreadableError
from specviz.engine.installation import Installation
from specviz.engine.model_config import ModelConfig
from specviz.engine.preflight_rules import Finding, Model
from specviz.engine.spec import EngineSpec
from specviz.errors import InputError
from specviz.redaction import scrub

__all__ = ["Finding", "check", "require"]

_SEVERITIES = ("error", "warning", "info")
_CHANGE_THE_CONFIG = ("--hf-overrides", "--hf-config-path", "--config-format", "--config")
_LEFT_TO_VLLM = "Nothing, unless the launch fails: vLLM reads the checkpoint for itself."
_LAST_KNOWN_V2_WITHOUT_NGRAM = (0, 24)
# Methods, ways of verifying and config keys. Each has the last release that is known to lack it,
# or the first that is known to have dropped it.
_ADDED_AFTER = {
    "subfolder": (0, 32), "fly": (0, 32), "dfly": (0, 32),
    "single_forward": (0, 35), "double_forward": (0, 35),
}  # fmt: skip
_DROPPED_BY = dict.fromkeys(
    ("medusa", "mlp_speculator", "custom_class", "use_heterogeneous_vocab"), (0, 35)
)


def check(spec: EngineSpec, installation: Installation | None = None) -> list[Finding]:
    """Return every finding, errors first. With no installation, no vLLM release is assumed."""
    env = os.environ | spec.env
    if token := spec.flag("--hf-token"):
        env["HF_TOKEN"] = token
    release = installation.release if installation else ()
    found = [
        *_version(spec, installation),
        *_unknown_to_this_release(spec, installation),
        *_runner(spec, installation, env),
        *(_softened(finding, spec) for finding in _checkpoints(spec, release, env)),
    ]
    secrets = [env.get("HF_TOKEN")]
    found = [
        replace(f, message=scrub(f.message, secrets), fix=scrub(f.fix, secrets)) for f in found
    ]
    return sorted(found, key=lambda finding: _SEVERITIES.index(finding.severity))


def require(spec: EngineSpec, installation: Installation | None = None) -> list[Finding]:
    """Raise InputError naming every error; otherwise return the warnings and notes."""
    found = check(spec, installation)
    if errors := [f"- {f.message} {f.fix}" for f in found if f.severity == "error"]:
        raise InputError("\n".join(["vLLM would not serve these settings correctly:", *errors]))
    return found


def _version(spec: EngineSpec, installation: Installation | None) -> Iterator[Finding]:
    oldest = catalogue.oldest_vllm(spec.method)
    if installation is None or len(installation.release) < 2 or installation.release >= oldest:
        return
    wanted = ".".join(map(str, oldest))
    yield Finding(
        "version",
        _error_unless_nightly(installation),
        f"{methods.describe(spec.method).label} needs vLLM {wanted} or a nightly build that has "
        f"it, and this is {installation.version}.",
        f"Use vLLM {wanted} or later, or another method.",
    )


def _unknown_to_this_release(
    spec: EngineSpec, installation: Installation | None
) -> Iterator[Finding]:
    if installation is None or len(installation.release) < 2:
        return
    verification = str(spec.speculative.get("rejection_sample_method"))
    for name in (spec.method, verification, *spec.speculative):
        if name in _ADDED_AFTER and installation.release <= _ADDED_AFTER[name]:
            fix = "Use a later vLLM, or do without it."
        elif name in _DROPPED_BY and installation.release >= _DROPPED_BY[name]:
            fix = "Use vLLM 0.32, or do without it."
        else:
            continue
        message = f"The speculative config uses `{name}`, which vLLM {installation.version} lacks."
        yield Finding("version", _error_unless_nightly(installation), message, fix)


def _error_unless_nightly(installation: Installation) -> rules.Severity:
    # A nightly is numbered after an older tag: 0.23.1rc1.dev1120 already has DSpark.
    return "warning" if "dev" in installation.version else "error"


def _runner(
    spec: EngineSpec, installation: Installation | None, env: Mapping[str, str]
) -> Iterator[Finding]:
    chosen, unset = env.get(RUNNER_VARIABLE), f"Unset {RUNNER_VARIABLE}."
    release = installation.release if installation else ()
    setting, label = f"{RUNNER_VARIABLE}={chosen}", methods.describe(spec.method).label
    if release >= ONLY_V2_SINCE and chosen not in (None, "1"):
        yield Finding("runner", "error", f"This vLLM has only V2 and refuses {setting}.", unset)
    elif spec.expected_method == "dspark" and chosen == "0":
        message = f"DSpark needs the V2 model runner, and {setting} selects V1."
        yield Finding("runner", "error", message, unset)
    elif spec.expected_method == "dspark" and installation and installation.on_cpu:
        yield Finding(
            "runner",
            "info",
            "DSpark needs the V2 model runner, which a CPU runs through Triton's interpreter.",
            "Read the tokens from this run, and take timings on a GPU.",
        )
    elif (
        installation
        and chosen == "1"
        and spec.method in ("ngram", "draft_model")
        and (0, 0) <= release <= _LAST_KNOWN_V2_WITHOUT_NGRAM
    ):
        message = f"{setting} selects V2, which in vLLM {installation.version} has no {label}."
        yield Finding("runner", _error_unless_nightly(installation), message, unset)


def _softened(finding: Finding, spec: EngineSpec) -> Finding:
    """An error becomes a warning when a flag changes what vLLM reads."""
    flags = [word.partition("=")[0].partition(".")[0].replace("_", "-") for word in spec.flags]
    changed = any(flag in _CHANGE_THE_CONFIG for flag in flags)
    on_weights = finding.check in ("mtp_weights", "vocabulary_map")
    unloaded = on_weights and spec.flag("--load-format") == "dummy"
    if finding.severity == "error" and finding.check != "model" and (changed or unloaded):
        return replace(finding, severity="warning")
    return finding


def _checkpoints(
    spec: EngineSpec, release: tuple[int, ...], env: Mapping[str, str]
) -> list[Finding]:
    found: list[Finding] = []
    served = Checkpoint(spec.model, spec.flag("--revision") or None, env)
    target = _open(served, found)
    if target and target.config.is_speculators:
        return [rules.speculators_as_target(spec, target)]
    if target:
        found += rules.tensor_parallel(target, spec.flag("--tensor-parallel-size"))

    needs_draft, drafter = methods.describe(spec.method).needs_draft, None
    if spec.draft and (needs_draft or spec.method == "native_mtp"):
        revision = spec.speculative.get("revision")
        drafter = _open(Checkpoint(spec.draft, str(revision) if revision else None, env), found)
    elif needs_draft or spec.speculative.get("subfolder"):
        drafter = _drafter_in_target(spec, served, target, release, found)
    elif target and spec.method == "native_mtp":
        found += _needing_weights("mtp_weights", target, rules.mtp_weights(target))
    if drafter:
        found += _drafter(spec, target, drafter, release)
    return found


def _drafter_in_target(
    spec: EngineSpec,
    served: Checkpoint,
    target: Model | None,
    release: tuple[int, ...],
    found: list[Finding],
) -> Model | None:
    """Look for a drafter where vLLM does when none is named. Adds a finding if there is none."""
    subfolder = spec.speculative.get("subfolder")
    if not subfolder and spec.method == "dspark":
        # MiniMax-M3 ships DSpark in a subfolder; for any other target vLLM reads the target.
        if target is None or target.config.holds_dspark:
            return None
        if not target.config.model_type.startswith("minimax_m3"):
            found.append(rules.no_drafter(spec, certain=target.config.is_plain))
            return None
    if not subfolder and (not release or release > _ADDED_AFTER["subfolder"]):
        # With no `subfolder`, vLLM tries the one that is named after the method.
        subfolder = methods.describe(spec.method).vllm_method
    # A target that cannot be read may be a speculators checkpoint, unless vLLM cannot read it too.
    certain = target is not None or served.offline
    if subfolder:
        inside = replace(served, subfolder=str(subfolder))
        try:
            return Model(inside, ModelConfig(inside.config()))
        except (UnreadableError, UnavailableError) as error:
            certain = isinstance(error, NoSuchFileError) or served.offline
    found.append(rules.no_drafter(spec, certain))
    return None


def _open(checkpoint: Checkpoint, found: list[Finding]) -> Model | None:
    try:
        return Model(checkpoint, ModelConfig(checkpoint.config()))
    except UnavailableError as error:
        found.append(Finding("model", "error", str(error), error.fix))
    except UnreadableError as error:
        message = f"Not checked: {checkpoint.name}, because {error}."
        found.append(Finding("model", "info", message, _LEFT_TO_VLLM))
    return None


def _drafter(
    spec: EngineSpec, target: Model | None, drafter: Model, release: tuple[int, ...]
) -> Iterator[Finding]:
    if spec.method == methods.AUTO:
        detected = rules.detected_method(drafter, release)
        if detected is None:
            return
        spec = spec.model_copy(update={"method": detected, "n": spec.num_speculative_tokens})
    found = list(rules.architecture(spec, drafter, release))
    yield from found
    if any(finding.severity != "info" for finding in found):
        # The sizes below mean other things under another method.
        return
    ranks = spec.speculative.get("draft_tensor_parallel_size")
    yield from rules.tensor_parallel(drafter, ranks or spec.flag("--tensor-parallel-size"))
    yield from rules.block_size(spec, drafter)
    if target:
        yield from rules.hidden_size(spec, target, drafter)
        yield from rules.vocabulary(spec, target, drafter)
        yield from rules.tapped_layers(spec, target, drafter)
        yield from rules.length(spec, target, drafter, release)
        mapping = rules.vocabulary_map(spec, target, drafter)
        yield from _needing_weights("vocabulary_map", drafter, mapping)


def _needing_weights(name: str, model: Model, findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except UnavailableError as error:
        # The config came from the cache, and vLLM may find all that it needs there too.
        yield Finding("model", "warning", str(error), error.fix)
    except UnreadableError as error:
        message = f"Not checked: the weights of {model.name}, because {error}."
        yield Finding(name, "info", message, _LEFT_TO_VLLM)

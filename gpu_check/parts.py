"""The parts of the check. Each starts its own servers, and adds sections to the report."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpu_check import agreement, cost, truth
from gpu_check.report import Report, Section, Table
from gpu_check.servers import DEFAULTS, GPU_VARIANTS, Launcher, Variant, with_defaults
from specviz import catalogue, methods
from specviz.engine import checks, doctor, overhead
from specviz.engine.checks import Check, Workload
from specviz.engine.endpoint import Endpoint
from specviz.engine.overhead import Arm
from specviz.engine.spec import EngineSpec
from specviz.formatting import count_of
from specviz.metrics.latency import client_limit
from specviz.metrics.provenance import warnings
from specviz.prompts import Prompt, Sampling
from specviz.wire import LEVELS

METHODS = ("native_mtp", "gemma4_mtp", "eagle3", "dflash", "dspark")
TITLES = {
    **{method: methods.describe(method).label for method in METHODS},
    "adaptive": "DSpark with adaptive verification",
    "cost": "Cost, and agreement with vllm bench serve",
}
NO_PROBE = "no probe"
# A real model is served twice on the same GPUs, with the probe and without.
TWO_SERVERS = {"--gpu-memory-utilization": "0.42"}


@dataclass(frozen=True)
class Size:
    """How much the `cost` part measures. Every number of users gets `seconds` and `runs`."""

    users: Sequence[int]
    max_tokens: int
    turns: int
    seconds: float
    runs: int


GPU_SIZE = Size(users=(1, 16, 64), max_tokens=128, turns=6, seconds=45, runs=3)
CPU_SIZE = Size(users=(1, 2), max_tokens=8, turns=2, seconds=0, runs=1)


@dataclass
class Parts:
    """`model` is the user's own pair for the `cost` part; without it, a miniature is measured."""

    report: Report
    launcher: Launcher
    size: Size
    model: EngineSpec | None
    tell: Callable[[str], None]
    _passed_with: dict[str, Variant] = field(default_factory=dict)

    @property
    def _on_cpu(self) -> bool:
        return self.launcher.installation.on_cpu

    def run(self, part: str) -> None:
        if part == "cost":
            self._cost(self.report.add(TITLES[part]))
        else:
            self._method(part)

    def _why_not(self, method: str, adaptive: bool) -> str | None:
        installation, oldest = self.launcher.installation, catalogue.oldest_vllm(method)
        if installation.release < oldest:
            return f"It needs vLLM {oldest[0]}.{oldest[1]} or later."
        if adaptive and self._on_cpu:
            return "vLLM allows it only under graphs, which a CPU does not capture."
        return None

    def _method(self, part: str) -> None:
        """Check one miniature. Where it fails, try simpler settings, to show what is to blame."""
        adaptive = part == "adaptive"
        method = "dspark" if adaptive else part
        reason = self._why_not(method, adaptive)
        if reason:
            self.report.add(TITLES[part]).checks.append(Check("Every check", "not run", reason))
            return
        for variant in (DEFAULTS,) if self._on_cpu else GPU_VARIANTS:
            section = self.report.add(f"{TITLES[part]}, with {variant.label}")
            self.tell(section.title)
            with section.attempt("vLLM runs"):
                spec = self.launcher.miniature(method, variant)
                if self._check_miniature(section, spec, adaptive):
                    self._passed_with[part] = variant
                    return

    def _check_miniature(self, section: Section, spec: EngineSpec, adaptive: bool) -> bool:
        """Return whether the recording was true."""
        launcher = self.launcher
        speculative = dict(spec.speculative)
        if adaptive:
            speculative["enable_adaptive_verification"] = True
        changes = {"env": spec.env | truth.SYNC_CHECK, "speculative": speculative}
        with launcher.serving(spec.model_copy(update=changes), section) as engine:
            prompts = truth.lab_prompts(launcher.lab)
            rows = truth.record_passes(engine.endpoint, prompts, self._on_cpu, launcher.most_users)
        truth.add_truth_checks(section, rows, launcher.lab)
        is_true = not section.failed
        section.checks += truth.feature_checks(rows)
        section.checks.append(checks.kernel_check(rows))
        # The file, since the engine keeps only its last lines in memory.
        assert engine.log_path is not None
        log = engine.log_path.read_text(errors="replace")
        section.checks.append(truth.sync_check(log, self._on_cpu, launcher.installation.release))
        if adaptive:
            section.checks.append(truth.trimming_check(rows))
        return is_true

    def _cost(self, section: Section) -> None:
        self.tell(section.title)
        with section.attempt("vLLM runs"), contextlib.ExitStack() as servers:
            spec, prompts, lab = self._measured()
            endpoint = servers.enter_context(self.launcher.serving(spec, section)).endpoint
            rows = truth.record_passes(endpoint, prompts, self._on_cpu, self.launcher.most_users)
            truth.add_truth_checks(section, rows, lab)
            section.checks += [*truth.feature_checks(rows), checks.kernel_check(rows)]

            # The first arm is the one that the others are held to.
            arms: dict[str, Arm] = {}
            with section.attempt("vLLM runs without the probe"):
                plain = servers.enter_context(self.launcher.serving(spec, section, probe=False))
                arms[NO_PROBE] = Arm(plain.endpoint, "off")
            for level in LEVELS:
                arms[level] = Arm(endpoint, level)
            self._throughput(section, arms, prompts)
            self._agreement(section, endpoint, prompts)
        with section.attempt("The hooks of `tokens` are timed"):
            section.checks.append(cost.tokens_time_check(self._on_cpu))

    def _measured(self) -> tuple[EngineSpec, list[Prompt], Path | None]:
        """Return the server to measure, its prompts, and the lab if it is a miniature."""
        if self.model is not None:
            shared = {} if self._on_cpu else TWO_SERVERS
            return with_defaults(self.model, shared), doctor.PROMPTS, None
        spec = self.launcher.miniature("eagle3", self._passed_with.get("eagle3", DEFAULTS))
        return spec, truth.lab_prompts(self.launcher.lab), self.launcher.lab

    def _throughput(self, section: Section, arms: dict[str, Arm], prompts: list[Prompt]) -> None:
        size, reference = self.size, next(iter(arms))
        sampling = Sampling(max_tokens=size.max_tokens, ignore_eos=True)
        caption = f"Each level against `{reference}`, with {size.max_tokens} tokens a request."
        table = Table(caption, ("Users", "Level", *cost.COLUMNS), [])
        section.tables.append(table)
        for users in size.users:
            name = f"Nothing is lost at {count_of(users, 'user')}"
            with section.attempt(name):
                workload = Workload(truth.repeated(prompts, users), sampling, users)
                turns = overhead.take_turns(arms, workload, size.turns, size.seconds, self.tell)
                problems = [text for rows in turns.values() for text in warnings(rows.header)]
                rounds = sum(len(turns[level].rounds) for level in LEVELS[1:])
                detail = " ".join(problems) or f"{rounds:,} rounds"
                section.checks.append(Check.of(name, not problems, detail))
                for arm, rows in turns.items():
                    table.rows.append([str(users), arm, *cost.cost_cells(rows, turns[reference])])
                limits = [client_limit(rows.header) for rows in turns.values()]
                if any(limits):
                    where = f"The client kept up at {count_of(users, 'user')}"
                    section.checks.append(Check(where, "undecided", next(filter(None, limits))))
                if users == 1:
                    section.checks.append(cost.probs_time_check(turns["probs"], self._on_cpu))
                    section.checks.append(
                        doctor.unchanged_output_check(arms["off"].endpoint, turns)
                    )

    def _agreement(self, section: Section, endpoint: Endpoint, prompts: list[Prompt]) -> None:
        size, installation = self.size, self.launcher.installation
        # Raw, since in chat bench serve also times the opening chunk, which holds no token.
        sampling = Sampling(max_tokens=size.max_tokens, ignore_eos=True, raw=True)
        caption = (
            f"specviz at `tokens` and vllm bench serve, means of {count_of(size.runs, 'run')}."
        )
        table = Table(caption, ("Users", *agreement.COLUMNS), [])
        section.tables.append(table)
        for users in size.users:
            name = f"Figures agree with vllm bench serve at {count_of(users, 'user')}"
            with section.attempt(name):
                requests = users if self._on_cpu else max(16, 4 * users)
                workload = Workload(truth.repeated(prompts, requests), sampling, users)
                figures = agreement.compare_clients(
                    endpoint, workload, installation, size.runs, self.tell
                )
                section.checks.append(agreement.agreement_check(name, figures))
                table.rows.extend([str(users), *figure.cells] for figure in figures)

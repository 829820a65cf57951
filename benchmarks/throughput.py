"""What recording costs a real engine in throughput: `python -m benchmarks.throughput`.

The arms answer the same prompt in many short, mirrored turns, and each turn is held to the same
turn at `off`. The interval narrows with the number of turns, so name only the arms that you need.
The first turn names the tokens, so the figures are those of a recording that has run for a while.
"""

from __future__ import annotations

import argparse
import contextlib

from benchmarks.report import exit_with, judged, print_table
from gpu_check import cost, truth
from specviz.analysis.intervals import paired_ratio
from specviz.cli.options import add_engine_flags, positive, spec_from
from specviz.cli.progress import status_line
from specviz.engine import doctor, installation, overhead
from specviz.engine.checks import Workload
from specviz.engine.endpoint import Endpoint, attach
from specviz.engine.launch import LaunchedEngine
from specviz.engine.overhead import Arm
from specviz.prompts import Sampling
from specviz.trace.builder import Rows
from specviz.wire import Level

# Arms on the probed server. `control` is `off` again, and shows what no difference looks like.
LEVELS: dict[str, Level] = {"off": "off", "tokens": "tokens", "probs": "probs", "control": "off"}
# Arms that are servers of their own, with no probe and these flags.
UNPROBED = {"no-probe": (), "detailed": ("--per-request-spec-decode-metrics", "detailed")}
TARGETS = {"tokens": 0.99, "probs": 0.95}


def _untrimmed(rows: Rows, off: Rows) -> cost.Ratio:
    """The ratio of total times, in which a rare long stall counts in full."""
    ours = [turn.duration_s or 0 for turn in overhead.latency_by_turn(rows)]
    theirs = [turn.duration_s or 0 for turn in overhead.latency_by_turn(off)]
    ratio = sum(theirs) / sum(ours)
    return cost.Ratio(ratio, paired_ratio(ratio, theirs, ours))


def _verdict(ratio: cost.Ratio, target: float | None) -> str:
    if target is None:
        return ""
    verdict = f"{target}: {judged(ratio.estimate >= target)}"
    if ratio.interval is None or ratio.interval[0] < target < ratio.interval[1]:
        return f"{verdict}, but inside the interval"
    return verdict


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_engine_flags(parser)
    arms = [*LEVELS, *UNPROBED][1:]
    parser.add_argument("--arms", nargs="+", choices=arms, default=["tokens"], help="beside off")
    for name, default in {"seconds": 270, "turns": 6, "users": 1, "max-tokens": 32}.items():
        parser.add_argument(
            f"--{name}", type=positive, default=default, help="default: %(default)s"
        )
    parser.add_argument("vllm_flags", nargs="*", metavar="-- FLAGS", help="for vLLM")
    options = parser.parse_args()
    if options.url and UNPROBED.keys() & set(options.arms):
        parser.error(f"{' and '.join(UNPROBED)} start servers of their own. Drop --url.")
    return options


def main() -> int:
    options = _options()
    sampling = Sampling(max_tokens=options.max_tokens, ignore_eos=True)
    workload = Workload(truth.repeated(doctor.PROMPTS, options.users), sampling, options.users)
    with contextlib.ExitStack() as servers, status_line() as tell:

        def start(probe: bool, *flags: str) -> Endpoint:
            spec = spec_from(options)
            spec = spec.model_copy(update={"flags": (*spec.flags, *flags)})
            engine = LaunchedEngine(spec, installation.require(), options.log, probe)
            return servers.enter_context(engine).wait(lambda progress: tell(progress.text))

        probed = attach(options.url) if options.url else start(True)
        arms = {}
        for name in dict.fromkeys(["off", *options.arms]):
            if name in UNPROBED:
                arms[name] = Arm(start(False, *UNPROBED[name]), "off")
            else:
                arms[name] = Arm(probed, LEVELS[name])
        turns = overhead.take_turns(arms, workload, options.turns, options.seconds, tell)
    off, table = turns.pop("off"), []
    for name, rows in turns.items():
        ratio = cost.trimmed_ratio(overhead.throughput_ratios(rows, off))
        cells = [*cost.cost_cells(rows, off), *_untrimmed(rows, off).cells]
        table.append([name, *cells, _verdict(ratio, TARGETS.get(name))])
    print_table(["Over `off`", *cost.COLUMNS, "Untrimmed", "Its interval", "Target"], table)
    return 0


if __name__ == "__main__":
    exit_with(main)

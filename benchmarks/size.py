"""Bytes a round on disk, at `tokens` and N=4: `python -m benchmarks.size [FILE...]`.

Repeated traces would compress too well, so with no file it records the built-in prompts. The model
drafts for itself and samples, which gives varied text and a real mix of kept and lost drafts.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.large import at_tokens_level
from benchmarks.report import judged, print_table
from specviz.engine import installation
from specviz.engine.launch import LaunchedEngine
from specviz.engine.recording import Recording
from specviz.engine.spec import make_spec
from specviz.export.excerpt import excerpt
from specviz.formatting import number
from specviz.importers.prompts.sets import read_prompt_set
from specviz.metrics.summary import counts_of
from specviz.prompts import Sampling
from specviz.trace.file import read_trace, to_bytes, write_trace
from specviz.trace.model import Trace

TARGET_BYTES = 32
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLING = Sampling(max_tokens=256, temperature=0.6, ignore_eos=True, seed=0)
# Concurrency, and how many prompts.
LOADS = ((1, 4), (16, 16))


def record() -> Iterator[Trace]:
    flags = ("--dtype", "float32", "--max-model-len", "1024", "--enforce-eager")
    spec = make_spec(model=MODEL, method="draft_model", draft=MODEL, n=4, flags=flags)
    prompts = [prompt for prompt in read_prompt_set("builtin").prompts if len(prompt.turns) == 1]
    with LaunchedEngine(spec, installation.require()) as engine:
        for concurrency, count in LOADS:
            recording = Recording(engine.wait(), header={"asked": {"concurrency": concurrency}})
            spread = prompts[:: len(prompts) // count][:count]
            recording.send(spread, SAMPLING, "tokens", concurrency)
            yield Trace.from_rows(recording.rows())


def measure(trace: Trace) -> list[str]:
    """A file's growth from half of its requests to all of them leaves out its fixed costs."""
    whole = at_tokens_level(trace)
    half = excerpt(whole, list(range(len(whole.tables["requests"]) // 2)))
    rounds, size = len(whole.tables["rounds"]), len(to_bytes(whole))
    each = (size - len(to_bytes(half))) / (rounds - len(half.tables["rounds"]))
    counts = counts_of(whole)
    facts = [str(trace.header.asked.get("concurrency")), f"{rounds:,}"]
    facts.append(number(counts.mean_accepted_length if counts else None))
    return [*facts, f"{size / rounds:.0f}", f"{each:.1f}", judged(each <= TARGET_BYTES)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the recordings there")
    options = parser.parse_args()
    traces = list(map(read_trace, options.files) if options.files else record())
    for order, trace in enumerate(traces, 1) if options.keep else ():
        write_trace(trace, options.keep / f"size-{order}.specviz")
    columns = ["Concurrency", "Rounds", "Mean accepted length", "The file, a round"]
    print_table([*columns, "Each further round", f"At most {TARGET_BYTES}"], map(measure, traces))


if __name__ == "__main__":
    main()

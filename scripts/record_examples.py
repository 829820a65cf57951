"""`make examples`: records every file in traces/ from real vLLM. Name some to remake only those."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from specviz import paths
from specviz.cli.progress import status_line
from specviz.engine import environment, installation, presets
from specviz.engine.launch import LaunchedEngine
from specviz.engine.recording import Recording
from specviz.engine.saving import SavedRecording
from specviz.engine.spec import EngineSpec, make_spec
from specviz.importers.prompts.sets import read_prompt_set
from specviz.prompts import Prompt, Sampling
from specviz.wire import Level

PROMPTS = Path("lab/example_prompts.jsonl")
# One example samples, so that the Acceptance page has the drafter's own probabilities to show.
SAMPLED, SAMPLED_DRAFTS = "eagle3-sampled", {"draft_sample_method": "probabilistic"}
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MEDIUM = "HuggingFaceTB/SmolLM2-360M-Instruct"
WITH_OPERATORS = "profiled-draft_model"


def with_small_drafter(model: str) -> EngineSpec:
    offered = (s for s in presets.presets(installation.require()) if s.model == model)
    fallback = presets.with_known_drafter(model=model, method="draft_model")
    return next((spec for spec in offered if spec.method == "draft_model"), fallback)


def profiled_examples() -> dict[str, EngineSpec]:
    pair = with_small_drafter(MEDIUM)
    return {
        WITH_OPERATORS: environment.with_kernel_profiler(pair),
        "profiled-baseline": pair.baseline(),
    }


def examples() -> dict[str, EngineSpec]:
    # Relative, so that no trace holds a path of the machine that recorded it.
    lab = Path(os.path.relpath(paths.lab_dir()))
    five = {spec.method: spec for spec in presets.miniatures(lab)}
    if not five:
        raise SystemExit("The miniatures are not built. Run `make lab` first.")
    pair = with_small_drafter(LARGE)
    return {
        "1.7b-draft_model": pair,
        "1.7b-baseline": pair.baseline(),
        **five,
        SAMPLED: make_spec(**five["eagle3"].model_dump() | {"speculative": SAMPLED_DRAFTS}),
        "baseline": five["eagle3"].baseline(),
        "native_mtp-baseline": five["native_mtp"].baseline(),
        "gemma4-baseline": five["gemma4_mtp"].baseline(),
    }


def record(name: str, spec: EngineSpec) -> None:
    hot, profiled = name == SAMPLED, name.startswith("profiled-")
    sampling = Sampling(max_tokens=16 if profiled else 64, temperature=0.7 if hot else 0, seed=0)
    prompts = read_prompt_set(PROMPTS).prompts
    if profiled:
        # One short answer in each category keeps the samples few.
        prompts = list({prompt.category: prompt for prompt in reversed(prompts)}.values())[::-1]
    level: Level = "tokens" if profiled else "probs"
    title = "temperature 0.7" if hot else "profiled" if profiled else None
    prompt_set = "examples at temperature 0.7" if hot else "short examples" if profiled else None
    with LaunchedEngine(spec, installation.require()) as engine:
        with status_line() as tell:
            endpoint = engine.wait(lambda progress: tell(progress.text))
        warm_up = sampling.model_copy(update={"max_tokens": 8})
        Recording(endpoint).send([Prompt(turns=("Hello!",))], warm_up, level)
        asked = {
            "command": engine.spec.command(),
            "sampling": sampling.model_dump(),
            "concurrency": 1,
            "prompt_set": prompt_set or "examples",
        }
        path, header = paths.examples_dir() / f"{name}.specviz", {"asked": asked, "name": title}
        recording = SavedRecording(endpoint, path, header=header, profile=profiled)
        try:
            recording.send(prompts, sampling, level)
            if name == WITH_OPERATORS:
                recording.capture_kernels(prompts[:1], sampling)
        finally:
            print(name, recording.close() and recording.trace(), flush=True)


def main(names: list[str]) -> None:
    os.chdir(paths.app_root())
    known = profiled_examples()
    if not names or set(names) - known.keys():
        known = examples() | known
    if unknown := set(names) - known.keys():
        raise SystemExit(f"No example is called {unknown.pop()}. Choose from: {', '.join(known)}.")
    for name in names or known:
        record(name, known[name])


if __name__ == "__main__":
    main(sys.argv[1:])

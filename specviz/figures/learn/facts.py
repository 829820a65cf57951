"""What the explainer takes from the catalogue and from published sources.

Its statements were checked in vLLM 0.35:

- Rejection sampling, with sampled and greedy drafts: v1/sample/rejection_sampler.py (0.32) and
  v1/worker/gpu/spec_decode/rejection_sampler_utils.py. It shows `standard`, not `block`.
- Drafts are greedy by default: config/speculative.py.
- The methods: mimo_mtp.py, gemma4_mtp.py, llama_eagle3.py and qwen3_dflash.py in
  model_executor/models/, and v1/worker/gpu/spec_decode/dspark/speculator.py; and the abstracts of
  arXiv 2503.01840 (EAGLE-3) and 2602.06036 (DFlash).
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from specviz import catalogue, methods, published, speculative_config
from specviz.analysis.compare import cost_model

# AMD's peak figures for the MI300X, and a dense model in 16 bits.
ROOFLINE = {
    "device": "MI300X",
    "bytes_per_s": 5.3e12,
    "operations_per_s": 1307.4e12,
    "parameters": 8e9,
    "bytes_per_parameter": 2,
}


def method_facts(name: str) -> dict[str, Any]:
    """Describe a method, with its config for the first target in the catalogue that has it."""
    method = methods.describe(name)
    target = next(target for target in catalogue.targets() if name in target.methods)
    served = target.settings(name, vendor=None)
    config = speculative_config.write(name, served["draft"], served["n"], served["speculative"])
    return {
        "name": name,
        "label": method.label,
        "colour": method.colour,
        "target": target.name,
        "config": config,
        "sweep": target.sweep_n(name),
    }


def published_case() -> dict[str, Any]:
    """Describe the published run that had high acceptance and yet was slow.

    Its cost model passes through that run and through the best run of the same sweep.
    """
    runs = (run for sweep in published.sweeps().values() for run in sweep)
    slowest = min(runs, key=lambda run: run.speedup)
    best = max(published.sweeps()[slowest[:3]], key=lambda run: run.output_tok_s)
    points = (slowest.n, slowest.speedup), (best.n, best.speedup)
    chance = cost_model.chance_of(1 + slowest.n * (slowest.acceptance_rate or 0), slowest.n)
    return {
        "model": asdict(cost_model.through(chance, *points)),
        "points": [{"n": n, "speedup": speedup} for n, speedup in points],
        "run": f"{methods.describe(best.method).label} on {best.target}, {best.dataset}",
        "hardware": best.hardware,
        "credit": catalogue.CREDIT._asdict(),
    }

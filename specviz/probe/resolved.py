"""The set-up as the worker resolved it, which can differ from what was asked."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from specviz import methods
from specviz.probe import interpreter
from specviz.redaction import model_name, scrub_environment

_RELEVANT_VARIABLE = re.compile(
    r"(VLLM|HIP|HSA|ROCM|ROCR|AITER|NCCL|RCCL|TRITON|PYTORCH|CUDA_VISIBLE|OMP_NUM)_"
)
_PER_PROCESS_VARIABLE = re.compile(r"_(PORT|IP|NAME|PATH|DIR|ROOT|SOCKET|HOME|ID|IDENT|RANK)(_|$)")


def _or_none(read: Callable[[], Any]) -> Any:
    """Return what `read` gives, or None where this vLLM lacks the field."""
    try:
        return read()
    except Exception:
        return None


def _flatten(groups: Any) -> Iterator[Any]:
    for group in groups or ():
        yield from _flatten(group) if isinstance(group, list | tuple) else [group]


def _backends(runner: Any, drafter: Any) -> tuple[str | None, str | None]:
    draft_groups = list(_flatten(
        getattr(drafter, "attn_groups", None) or getattr(drafter, "draft_attn_groups", None)
    ))  # fmt: skip
    draft_layers = {name for group in draft_groups for name in group.layer_names}
    target_groups = [g for g in _flatten(runner.attn_groups) if set(g.layer_names) - draft_layers]

    def names(groups: list[Any]) -> str | None:
        return ", ".join(sorted({group.backend.get_name() for group in groups})) or None

    return names(target_groups), names(draft_groups)


def _processor_name() -> str:
    found = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def architecture(properties: Any) -> str:
    if torch.version.hip:
        return str(properties.gcnArchName).partition(":")[0]
    return f"sm_{properties.major}{properties.minor}"


def _hardware(device: torch.device) -> dict[str, Any]:
    from vllm.platforms import current_platform

    if device.type == "cpu":
        return {"device": _or_none(_processor_name) or "CPU", "architecture": platform.machine()}
    properties = _or_none(lambda: torch.cuda.get_device_properties(device))
    return {
        "device": _or_none(lambda: current_platform.get_device_name(device.index or 0))
        or _or_none(lambda: properties.name),
        "architecture": _or_none(lambda: architecture(properties)),
    }


def _weights_gib(runner: Any, drafter: Any) -> float:
    """Target and drafter on this rank, shared tensors counted once."""
    if measured := getattr(runner, "model_memory_usage", 0):
        return round(float(measured) / 2**30, 3)
    models = [runner.get_model(), *filter(None, [getattr(drafter, "model", None)])]
    sizes = {}
    for module in (module for model in models for module in model.modules()):
        for parameter in module.parameters(recurse=False):
            if not parameter.numel():
                # CPU kernels repack weights and free the originals, which leaves nothing to count.
                raise LookupError
            sizes[parameter.data_ptr()] = parameter.nbytes
    return round(sum(sizes.values()) / 2**30, 3)


def speculation_of(config: Any) -> dict[str, Any]:
    """Return the method, drafter and N that a `VllmConfig` holds, in specviz's words."""
    spec = config.speculative_config
    if spec is None:
        return {"method": "baseline", "num_speculative_tokens": 0}
    draft, target = spec.draft_model_config, config.model_config
    # Under a streaming loader, a head inside the target is named after the target's weights.
    in_target = draft is None or draft.model in (target.model, getattr(target, "model_weights", ""))
    draft_name = draft_architecture = None
    if not in_target:
        draft_name = model_name(draft.model)
        draft_architecture = _or_none(lambda: draft.architectures[0])
    # A plugin's method keeps its name here; `method` is then the one that it extends, or None.
    method = getattr(spec, "custom_method", None) or spec.method
    return {
        # The architecture alone tells Gemma's assistant: a folder can have any name.
        "method": methods.name_for(method, draft_architecture),
        "num_speculative_tokens": spec.num_speculative_tokens,
        "draft_model": draft_name,
        "draft_architecture": draft_architecture,
        "draft_max_model_len": _or_none(lambda: draft.max_model_len),
        "draft_quantization": _or_none(lambda: draft.quantization),
        "draft_sample_method": getattr(spec, "draft_sample_method", None),
        "rejection_sample_method": getattr(spec, "rejection_sample_method", None),
        "adaptive_verification": getattr(spec, "enable_adaptive_verification", False),
        "n_per_batch_size": getattr(spec, "num_speculative_tokens_per_batch_size", None),
    }


def _is_miniature(config: Any) -> bool:
    models = [config.model_config, getattr(config.speculative_config, "draft_model_config", None)]
    found = [getattr(model, "hf_config", None) for model in models]
    found += [getattr(hf_config, "model", None) for hf_config in found]
    return any(getattr(hf_config, "specviz_miniature", False) for hf_config in found)


def read_setup(worker: Any, adapter: Any) -> dict[str, Any]:
    import vllm

    config, runner = worker.vllm_config, worker.model_runner
    model, parallel, scheduler = (
        config.model_config,
        config.parallel_config,
        config.scheduler_config,
    )
    target_backend, draft_backend = (
        _or_none(lambda: _backends(runner, adapter.drafter)) or (None,) * 2
    )
    environment = {
        name: value
        for name, value in sorted(os.environ.items())
        if _RELEVANT_VARIABLE.match(name) and not _PER_PROCESS_VARIABLE.search(name)
    }
    return {
        "model": model_name(model.model),
        **speculation_of(config),
        "vllm_version": vllm.__version__,
        "torch_version": str(torch.__version__),
        "rocm_version": torch.version.hip,
        "cuda_version": torch.version.cuda,
        "device_type": runner.device.type,
        **_hardware(runner.device),
        "runner": adapter.name,
        "interpreted": interpreter.is_on(),
        "miniature": _is_miniature(config),
        "target_attention_backend": target_backend,
        "draft_attention_backend": draft_backend,
        "graph_mode": _or_none(lambda: runner.compilation_config.cudagraph_mode.name),
        "compilation_mode": _or_none(lambda: runner.compilation_config.mode.name),
        "async_scheduling": bool(scheduler.async_scheduling),
        "tensor_parallel_size": parallel.tensor_parallel_size,
        "pipeline_parallel_size": parallel.pipeline_parallel_size,
        "dtype": str(model.dtype).removeprefix("torch."),
        "quantization": model.quantization,
        "max_model_len": model.max_model_len,
        "max_num_seqs": scheduler.max_num_seqs,
        "max_num_batched_tokens": scheduler.max_num_batched_tokens,
        "prefix_caching": config.cache_config.enable_prefix_caching,
        "weights_gib": _or_none(lambda: _weights_gib(runner, adapter.drafter)),
        "target_distribution": "raw",
        "drafter_distribution": adapter.drafter_distribution,
        "why_no_probs": adapter.why_no_probs,
        "probs_kernel": adapter.measurer.kernel_name,
        "why_no_triton": adapter.measurer.why_no_triton,
        "environment": scrub_environment(environment),
    }

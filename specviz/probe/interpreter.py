"""Lets vLLM's V2 runner work on a CPU, through Triton's interpreter."""

from __future__ import annotations

import os
from typing import Any


class _AlwaysActive:
    @staticmethod
    def is_active() -> bool:
        return True


def is_on() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def enable() -> None:
    """Call this before importing vLLM, which turns Triton off unless it has a "cpu" backend."""
    from triton.backends import Backend, backends

    backends.setdefault("cpu", Backend(compiler=None, driver=_AlwaysActive))
    _allow_integer_masks()
    _supply_log1p()


def use_torch_for_top_k() -> None:
    """The interpreter cannot run vLLM's top-k and top-p kernel, which has a twin in torch."""
    from vllm.v1.sample.ops import topk_topp_sampler as sampler

    def in_torch(logits: Any, k: Any, p: Any, *_: Any, **__: Any) -> Any:
        return sampler.apply_top_k_top_p_pytorch(logits, k, p)

    sampler.apply_top_k_top_p_triton = in_torch


def _supply_log1p() -> None:
    """The interpreter has no device library. vLLM needs log1p to resample a probabilistic draft."""
    import triton.language as tl
    from triton.language.extra import libdevice

    libdevice.log1p = lambda value: tl.log(1 + value)


def _allow_integer_masks() -> None:
    """The interpreter widens `scalar_test & vector_test` to integers, then refuses it as a mask.

    vLLM's grammar and n-gram kernels build their masks that way.
    """
    from triton.runtime.interpreter import InterpreterBuilder

    def with_boolean_mask(name: str, place: int) -> None:
        original = getattr(InterpreterBuilder, name)

        def access(builder: Any, *args: Any, **kwargs: Any) -> Any:
            args[place].data = args[place].data.astype(bool, copy=False)
            return original(builder, *args, **kwargs)

        setattr(InterpreterBuilder, name, access)

    with_boolean_mask("create_masked_load", 1)
    with_boolean_mask("create_masked_store", 2)

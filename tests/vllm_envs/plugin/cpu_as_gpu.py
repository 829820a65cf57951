"""A vLLM plugin, for tests only, that lets a CPU do what GPUs do by default."""

import importlib.util
import os


def install():
    from vllm.platforms.cpu import CpuPlatform

    update = CpuPlatform.check_and_update_config.__func__

    def keep_async_scheduling(cls, config):
        asked = config.scheduler_config.async_scheduling
        update(cls, config)
        if os.environ.get("TEST_ASYNC_SCHEDULING"):
            config.scheduler_config.async_scheduling = asked
        if os.environ.get("TEST_FORK"):
            # Spares a second import of vLLM, which is a third of a start.
            os.environ["VLLM_WORKER_MULTIPROC_METHOD"] = "fork"

    CpuPlatform.check_and_update_config = classmethod(keep_async_scheduling)
    _mend_0_24()
    _supply_top_k()


def _supply_top_k():
    """0.36 calls a CPU kernel for top-k and top-p, which the kernels borrowed from 0.32 lack."""
    if not importlib.util.find_spec("vllm._cpu_ops"):
        return
    from vllm import _cpu_ops

    def in_torch(logits, k, p):
        from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch

        apply_top_k_top_p_pytorch(logits, k, p)

    _cpu_ops.cpu_topk_topp_exact = in_torch


def _mend_0_24():
    """Its CPU sampler is given a keyword that it lacks, and its V2 grammar code needs a GPU."""
    import torch
    import vllm

    if vllm.__version__.startswith("0.24"):
        from vllm.utils.cpu_triton_utils import sample_recovered_tokens_kernel as kernel

        original = kernel.func
        kernel.func = lambda *args, USE_FP64_GUMBEL=None, **kwargs: original(*args, **kwargs)
        tensor = torch.tensor
        torch.tensor = lambda *args, pin_memory=False, **kwargs: tensor(*args, **kwargs)
        torch.Tensor.record_stream = lambda *_: None

# vLLM's official image, with specviz added and none of its own packages changed.
# See docs/setup.md. For NVIDIA GPUs: --build-arg VLLM_IMAGE=vllm/vllm-openai:TAG
ARG VLLM_IMAGE=vllm/vllm-openai-rocm:latest
FROM ${VLLM_IMAGE}

# The probe needs only what vLLM brings. py-spy is one program with no dependencies.
RUN --mount=type=bind,target=/specviz \
    python3 -m pip install --no-cache-dir --no-deps /specviz py-spy

# The entry point stays `vllm serve`, and the probe stays off until SPECVIZ_PROBE=1 is set.

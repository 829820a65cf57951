"""Lets a stock `vllm serve` run the V2 runner on a CPU, as `specviz serve` does for itself.

vLLM looks for Triton's CPU backend before it loads any plugin, so this runs as Python starts.
"""

import os

if os.environ.get("TEST_STOCK_INTERPRETER") and os.environ.get("TRITON_INTERPRET") == "1":
    from specviz.probe import interpreter

    interpreter.enable()

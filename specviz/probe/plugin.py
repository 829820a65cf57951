"""The entry point that vLLM calls in each of its processes, wherever specviz is installed.

Servers that never asked for the probe load this module too, so it imports almost nothing.
"""

import logging
import os

PROBE_VARIABLE = "SPECVIZ_PROBE"

# vLLM's own log handler prints only the loggers under its name.
logger = logging.getLogger("vllm.specviz")


def register() -> None:
    """Turn the probe on if the environment asks for it. It never stops vLLM from starting."""
    given = os.environ.get(PROBE_VARIABLE, "")
    value = given.strip().lower()
    if value in ("", "0", "false", "no", "off"):
        return
    if value not in ("1", "true", "yes", "on"):
        logger.warning("specviz: the probe is off. Set %s to 1, not %r.", PROBE_VARIABLE, given)
        return
    try:
        from specviz.probe import activation

        activation.turn_on()
    except Exception:
        logger.exception("specviz: the probe could not be loaded; serving goes on without it.")

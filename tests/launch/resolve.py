"""Has vLLM resolve launch commands, loading no weights. Runs under vLLM's interpreter.

Usage: resolve.py IN OUT. IN maps a name to the words after `vllm serve`; OUT maps each name to
what the probe reads from the config, or to vLLM's error.
"""

import json
import sys
from pathlib import Path

from specviz.probe import interpreter

if interpreter.is_on():
    interpreter.enable()


def main(asked, answered):
    from vllm.engine.arg_utils import EngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    from specviz.probe.resolved import speculation_of

    parser, found = EngineArgs.add_cli_args(FlexibleArgumentParser()), {}
    for name, words in json.loads(Path(asked).read_text()).items():
        try:
            arguments = EngineArgs.from_cli_args(parser.parse_args(["--model", *words]))
            found[name] = speculation_of(arguments.create_engine_config())
        except Exception as error:
            found[name] = {"error": str(error)}
    Path(answered).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])

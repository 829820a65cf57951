"""Stands in for a server that stops at once, and whose worker takes a while to free its GPU."""

import json
import os
import signal
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["SLOW_SERVER_FOLDER"])


def leave_slowly(*_):
    time.sleep(1.5)
    (FOLDER / "freed").touch()
    os._exit(0)


signal.signal(signal.SIGTERM, leave_slowly)
worker = os.fork()
if worker:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(40 + received))
    facts = {"server": os.getpid(), "worker": worker, "spool": os.environ["SPECVIZ_SPOOL"]}
    (FOLDER / "facts.partial").write_text(json.dumps(facts))
    (FOLDER / "facts.partial").rename(FOLDER / "facts.json")
time.sleep(120)

"""Takes keys out of a file before it is stored."""

from __future__ import annotations

import io

from specviz.importers.formats.packing import MAX_UNPACKED_BYTES, is_trace_file, unpack
from specviz.importers.formats.text import decode
from specviz.redaction import scrub_log


def without_secrets(data: bytes, name: str) -> bytes:
    """Return the file with its keys hidden. A trace, or a text with no key, is unchanged."""
    if is_trace_file(io.BytesIO(data)):
        return data
    text = decode(unpack(data, name, MAX_UNPACKED_BYTES), name)
    cleaned = scrub_log(text)
    return data if cleaned == text else cleaned.encode()

"""Moved to `specviz.runs.imported_figures`."""

from specviz.runs.imported_figures import acceptance_of, summarise

__all__ = ["acceptance_of", "summarise"]

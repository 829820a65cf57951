"""Parsers of prompt sets, of results tables and of other tools' output.

For a tool's output, start at `detection`. It gives the text to each module in `readers`, and they
return `imported.Imported` runs.
"""

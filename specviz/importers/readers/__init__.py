"""A module for each tool's output, found by looking in this folder.

Each has `read(pasted) -> list[Imported]`, which gives nothing for text that is not its own, and
`MARKS`: a reader runs only on text that holds one, and a large file keeps only such lines.
One that sets `ONLY_DESCRIBES` finds no figures, so its error does not hide those of the others.
One that sets `PREFERRED` is for a tool that copies vLLM's layout, and replaces another reader's
reading of the same figures. A reader of another engine's output names it in `served_by`.
"""

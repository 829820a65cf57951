"""The figures of the Traces page."""

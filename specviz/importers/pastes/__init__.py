"""Another tool's output as the readers get it: clean lines, JSON objects, and no keys."""

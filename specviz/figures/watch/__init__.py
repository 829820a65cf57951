"""A run over time, by engine and by kind of request."""

"""One way of serving for all loads: a method, and the N to draft at each batch size."""

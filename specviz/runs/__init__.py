"""The one model of runs. `run_set.load` turns any mix of inputs into a `RunSet` of `Run`s."""

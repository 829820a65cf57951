"""The figures and facts of one trace. Each rate is worked out here, in one place."""

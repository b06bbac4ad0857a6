"""Stock and queueing problems with published optima, written as simulators with `state_variables`."""

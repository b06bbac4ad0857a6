"""Timing and random models for the benchmark scripts."""

import time

import numpy as np


def measure_seconds(function, repeats=1, clock=time.process_time):
    """Return the minimum duration of `repeats` calls of `function`, by default in CPU seconds."""
    durations = []
    for _ in range(repeats):
        start_time = clock()
        function()
        durations.append(clock() - start_time)
    return min(durations)


def sample_outcomes(rng, n_states, n_actions, successor_count):
    """Return a random model's columns, with uniform successors, Dirichlet probabilities and standard normal rewards."""
    state, action, _ = np.indices((n_states, n_actions, successor_count)).reshape(3, -1)
    probability = rng.dirichlet(np.ones(successor_count), n_states * n_actions).ravel()
    next_state, reward = rng.integers(n_states, size=len(state)), rng.normal(size=len(state))
    return {"state": state, "action": action, "next_state": next_state, "probability": probability, "reward": reward}

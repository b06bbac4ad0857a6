"""Models for the solver's tests."""

import numpy as np

from rewardrate import MDP

STRUCTURES = ["dense", "sparse", "deterministic", "periodic", "absorbing", "ties", "rare"]


def build_model(rows, **options):
    """Build an MDP with integer labels from rows of (state, action, next state, probability, payoff)."""
    state, action, *columns = (np.array(column) for column in zip(*rows, strict=True))
    return MDP.from_outcomes(
        state, action, *columns, states=range(state.max() + 1), actions=range(action.max() + 1), **options
    )


def build_random_model(structure, seed, n_states=5, n_actions=2):
    """`seed` also selects costs, durations, masked actions and a reward offset of 1e9."""
    rng = np.random.default_rng([STRUCTURES.index(structure), seed])
    offset = 1e9 * (seed % 5 == 4)
    rows = []
    for state in range(n_states):
        for action in range(rng.integers(1, n_actions + 1) if seed % 2 else n_actions):
            outcome_counts = {"dense": n_states, "deterministic": 1, "rare": rng.integers(1, 4)}
            outcome_count = outcome_counts.get(structure, rng.integers(1, 3))
            next_states = rng.integers(n_states, size=outcome_count)
            probabilities = rng.dirichlet(np.ones(outcome_count))
            payoffs = rng.normal(size=outcome_count)
            if structure == "periodic":
                next_states = rng.choice(np.arange(1 - state % 2, n_states, 2), outcome_count)
            if structure == "absorbing":
                next_states = np.full(outcome_count, state) if state >= n_states - 2 else next_states
            if structure in ("ties", "rare"):
                probabilities = np.full(outcome_count, 1 / outcome_count)
                payoffs = np.full(outcome_count, rng.integers(3))
            if structure == "rare":
                probabilities[1:] = 10.0 ** -rng.choice([1, 6, 9, 9, 12], outcome_count - 1)
                probabilities[0] = 1 - probabilities[1:].sum()
            outcomes = zip(next_states, probabilities, payoffs + offset, strict=True)
            rows += [(state, action, *outcome) for outcome in outcomes]
    duration = rng.choice([0.01, 0.5, 1, 30], len(rows)) if seed % 3 == 2 else None
    objective = "cost" if seed % 4 == 3 else "reward"
    return build_model(rows, duration=duration, objective=objective, start=rng.dirichlet(np.ones(n_states)))


def build_river_swim(n_states, p_left, p_right, *, absorbing_goal=False, order=None, offset=0.0):
    """In the last state, action 1 has reward 1, and `absorbing_goal` adds a self-loop action with reward 1."""
    rows = []
    for s in range(n_states):
        reward = float(s == n_states - 1)
        rows.append((s, 0, max(s - 1, 0), 1, 0.005 * (s == 0)))
        rows += [(s, 1, max(s - 1, 0), p_left, reward), (s, 1, min(s + 1, n_states - 1), p_right, reward)]
        rows.append((s, 1, s, 1 - p_left - p_right, reward))
    rows += [(n_states - 1, 2, n_states - 1, 1, 1)] * absorbing_goal
    state_index = np.arange(n_states) if order is None else order
    return build_model([(state_index[s], a, state_index[t], p, r + offset) for s, a, t, p, r in rows])


def generate_random_rows(n_states, n_actions, successor_count, seed):
    """Return the rows of a model with random successors, which mixes quickly and whose factors fill in."""
    rng = np.random.default_rng(seed)
    pair = np.repeat(np.arange(n_states * n_actions), successor_count)
    probabilities = rng.dirichlet(np.ones(successor_count), n_states * n_actions).ravel()
    next_states, payoffs = rng.integers(n_states, size=len(pair)), rng.random(n_states * n_actions)[pair]
    return list(zip(pair // n_actions, pair % n_actions, next_states, probabilities, payoffs, strict=True))


def build_two_loop():
    rows = [(0, 0, 1, 1, 1), (0, 1, 5, 1, 0)]
    for state in range(1, 9):
        rows += [(state, action, 0 if state in (4, 8) else state + 1, 1, 2 * (state == 8)) for action in (0, 1)]
    return build_model(rows)


def build_random_walk(n_states, left_reward, right_reward):
    middle = n_states // 2
    rows = [(s, 0, s - 1, 1, 0) if s else (s, 0, middle, 1, left_reward) for s in range(n_states)]
    rows += [(s, 1, s + 1, 1, 0) if s < n_states - 1 else (s, 1, middle, 1, right_reward) for s in range(n_states)]
    return build_model(rows)


def build_access_control():
    """The version in chapter 5. A state is 4 × busy servers + the index of the customer's priority."""
    from scipy.stats import binom

    rows = []
    for busy_count, priority, accept in np.ndindex(11, 4, 2):
        served_count = accept * (busy_count < 10)
        state, reward = 4 * busy_count + priority, served_count * 2**priority
        occupied_count = busy_count + served_count
        for next_busy_count, probability in enumerate(binom.pmf(range(occupied_count + 1), occupied_count, 0.94)):
            rows += [(state, accept, 4 * next_busy_count + j, probability / 4, reward) for j in range(4)]
    return build_model(rows)

"""`FrozenPolicy.arrays` on real-valued states reproduces the policy's action values in NumPy alone."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.agents import DifferentialActorCritic

STATES = np.random.default_rng(0).uniform(-1, 1, (5, 3))  # within the pendulum's range


def train_and_export(agent):
    """Return the exported arrays and the action values of STATES, after a short uncompiled run on the pendulum."""
    learner = rr.run("pendulum", agent, steps=200, runs=1, compiled=False).learner()
    learner.compiled = False
    frozen = rr.freeze(learner, "pendulum")
    action_values = np.array([frozen.action_values(state) for state in STATES])
    assert np.ptp(action_values, axis=1).any()
    return frozen.arrays(), action_values


def compute_raw_scores(arrays):
    return np.column_stack([STATES, np.ones(len(STATES))]) @ arrays["weights"]


def compute_tile_scores(arrays, state, prefix=""):
    coding = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
    tilings = np.arange(len(coding["firsts"]))
    position = np.clip((state - coding["low"]) * coding["scale"], 0, coding["last_position"]).astype(int)
    cells = (position + np.outer(tilings, 2 * np.arange(len(state)) + 1) % len(tilings)) // len(tilings)
    rows = (coding["firsts"] + cells @ coding["strides"]) % 2**32 >> coding["hash_shift"]
    return coding["weights"][rows].sum(axis=0) + coding["bias"] * coding["weights"][-1]


@pytest.mark.parametrize("agent", [DifferentialActorCritic(alpha=0.001, actor_alpha=0.001), rr.Auto()], ids=repr)
def test_exported_raw_weights_reproduce_action_values(agent):
    arrays, action_values = train_and_export(agent.replace(features="raw"))
    assert compute_raw_scores(arrays) == pytest.approx(action_values)


def test_actor_critic_exports_tile_coded_preferences():
    arrays, action_values = train_and_export(DifferentialActorCritic(tilings=4, intervals=1))
    assert np.array([compute_tile_scores(arrays, state) for state in STATES]) == pytest.approx(action_values)


def test_auto_exports_fine_and_coarse_tile_codings():
    arrays, action_values = train_and_export(rr.Auto(features=rr.TileCoding(tilings=4, intervals=3)))
    scores = [sum(compute_tile_scores(arrays, state, prefix) for prefix in ("fine.", "coarse.")) for state in STATES]
    assert np.array(scores) == pytest.approx(action_values)


def test_scaling_exports_scores_proportional_to_action_values():
    arrays, action_values = train_and_export(rr.DifferentialQ(alpha=0.001, features="raw", scaling=True))
    scores = compute_raw_scores(arrays)
    assert scores / abs(scores).max() == pytest.approx(action_values / abs(action_values).max())

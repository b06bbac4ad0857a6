import numpy as np
import pytest

import rewardrate as rr
from rewardrate import tasks
from rewardrate.engine.model_simulator import ModelSimulator


@pytest.mark.parametrize("seed", range(5))
def test_alias_table_preserves_probabilities(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.random(12) * 10.0 ** -rng.integers(0, 13, 12)
    probabilities /= probabilities.sum()
    zeros = np.zeros(12, int)
    simulator = ModelSimulator(
        rr.MDP.from_outcomes(zeros, zeros, zeros, probabilities, np.arange(12), states=[0], actions=[0])
    )
    outcomes = simulator.reward.reshape(12, 4)[:, 2:].ravel().astype(int)
    thresholds = simulator.threshold[::4] / 2.0**64
    actual = np.bincount(outcomes, np.column_stack([thresholds, 1 - thresholds]).ravel()) / 12
    assert actual == pytest.approx(probabilities, rel=1e-5, abs=0)


def test_simulated_rate_matches_model():
    task = tasks.AccessControl(shift=-2, scale=3)
    mean, se = rr.run(task, rr.DifferentialQ(epsilon=1), steps=400_000, runs=16).metrics["reward"]
    assert abs(mean - rr.evaluate(task.model).rate) <= 4 * se


def test_prefetch_does_not_change_results():
    task, agent = tasks.RiverSwim(version=2021, states=10_000), rr.DifferentialTD()
    assert task.build()[0].prefetches
    compiled, interpreted = (
        rr.run(task, agent, steps=300, runs=1, measure="none", compiled=flag).learner() for flag in (True, False)
    )
    assert compiled.feature_handle == interpreted.feature_handle > 0

import numpy as np
import pytest

import rewardrate as rr


@pytest.fixture
def create_learner():
    """Return a function that builds an agent's learner for a task, started in state 0, for uncompiled use."""

    def build_and_start(agent, task):
        learner = agent.build(rr.tasks.load(task).build()[1])
        learner.start(0, rr.Stream(1))
        return learner

    return build_and_start


@pytest.fixture
def create_random_model():
    """Return a function that builds a fully connected MDP with 5 states and 2 actions. State 4 allows only action 1."""

    def build_model(timed=False, time_unit=1.0):
        rng = np.random.default_rng(7)
        P, R = rng.dirichlet(np.ones(5), (2, 5)), rng.uniform(0, 4, (5, 2))
        duration = time_unit * rng.uniform(0.01, 0.1, (2, 5, 5)) * rng.choice([1, 6], (2, 5, 1)) if timed else None
        return rr.MDP.from_arrays(P, R, duration=duration, allowed=np.arange(10).reshape(5, 2) != 8)

    return build_model


@pytest.fixture
def assert_matches_exact():
    """Return an assertion that the mean over runs is within 5 standard errors of `exact`, and those are below 2%."""

    def check_samples(samples, exact):
        is_finite = np.isfinite(exact)
        samples, exact = np.asarray(samples)[..., is_finite], np.asarray(exact)[is_finite]
        standard_error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
        np.testing.assert_array_less(standard_error, 0.02 * abs(exact).max())
        np.testing.assert_array_less(abs(samples.mean(axis=0) - exact), 5 * standard_error + 1e-9)

    return check_samples


@pytest.fixture
def assert_estimate_matches():
    """Return an assertion that an estimate is within 4 standard errors of the difference from `expected`."""

    def check_estimate(estimate, expected, expected_se=0.0):
        assert abs(estimate.mean - expected) <= 4 * np.hypot(estimate.se, expected_se)

    return check_estimate

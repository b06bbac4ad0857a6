"""The model of a compiled task is that of its compiled `step`, even where NumPy computes something else."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.enumeration.numpy_semantics import may_differ_when_interpreted


class Servers(rr.Task):
    n_actions = 1

    def setup(self):
        self.state_variables = {"first": range(2), "second": range(2)}
        self.is_up = np.ones(2, bool)

    def step(self, state, action, rng):
        return (rng.integers(2), rng.integers(2)), float(self.count_busy(state, rng))

    def is_busy(self, length):
        return length > 0


def create_task(count_busy):
    return type("Variant", (Servers,), {"count_busy": count_busy})()


def test_sum_of_comparisons_counts_them():
    task = create_task(lambda self, state, rng: (state[0] > 0) + (state[1] > 0))
    assert rr.solve(task).rate == pytest.approx(1)  # with `or`, it would be 0.75


def add_variables(self, state, rng):
    first, second = state[0] > 0, state[1] > 0
    return first + second


@pytest.mark.parametrize(
    ("count_busy", "expected"),
    [
        (add_variables, True),
        (lambda self, state, rng: rng.bernoulli(0.5) - (state[0] > 0), True),
        (lambda self, state, rng: self.is_busy(state[0]) + self.is_busy(state[1]), True),
        (lambda self, state, rng: ((state[0] > 0) & (state[1] > 0)) + (state[0] == 1), True),
        (lambda self, state, rng: -(state[0] > 0), True),
        (lambda self, state, rng: self.is_up[0] + self.is_up[1], True),
        (lambda self, state, rng: state[0] + rng.bernoulli(0.5) - (state[0] > 0), False),
        (lambda self, state, rng: 2.0 * (state[0] > 0) + 3.0 * (state[1] > 0), False),
        (lambda self, state, rng: max(state[0], 0) + min(state[1], 1), False),
    ],
)
def test_only_code_that_may_differ_must_be_compiled(count_busy, expected):
    task, _ = create_task(count_busy).build()
    assert may_differ_when_interpreted(task) == expected

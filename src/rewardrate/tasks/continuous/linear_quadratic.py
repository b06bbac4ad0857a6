"""A linear system with a quadratic cost, whose optimal policy and cost are known exactly."""

from typing import Annotated

import numpy as np

from rewardrate.common.arrays import Floats
from rewardrate.common.memory import make_readonly_view
from rewardrate.common.parameters import Bounds, Count, Positive
from rewardrate.engine.spaces import State
from rewardrate.engine.task import Task
from rewardrate.errors import InputError
from rewardrate.jit.random import Stream

SPECTRAL_RADIUS = 0.95  # of A: below 1, so that every policy with bounded actions has a finite cost
STATE_RANGE = 3.0  # `low` and `high`, in standard deviations of the uncontrolled state
ACTION_RANGE = 6.0  # the action bounds, in standard deviations of the optimal action
MAX_STATE_SIZE = 1000  # the Riccati equation takes cubic time


class LinearQuadratic(Task):
    """Control x′ = Ax + Bu + w, with Gaussian noise w, at a cost of |x|² + `action_cost` × |u|² per step.

    A is a random rotation scaled by 0.95, and B is random with unit columns; both are determined by `system_seed`. The
    action bounds are too wide to affect the optimum, which `compute_optimal_rate` gives.
    """

    state_size: Count = 3
    action_size: Count = 2
    action_cost: Positive = 1.0
    noise: Positive = 0.1
    system_seed: Annotated[int, Bounds(0)] = 0

    objective = "cost"

    def check_parameters(self) -> None:
        if not self.action_size <= self.state_size <= MAX_STATE_SIZE:
            raise InputError(
                f"state_size={self.state_size} must be from action_size={self.action_size} to {MAX_STATE_SIZE}"
            )

    def create_matrices(self) -> tuple[Floats, Floats]:
        """Return A, (state_size, state_size), and B, (state_size, action_size)."""
        rng = np.random.default_rng(self.system_seed)
        rotation = np.linalg.qr(rng.normal(size=(self.state_size, self.state_size))).Q
        inputs = rng.normal(size=(self.state_size, self.action_size))
        return SPECTRAL_RADIUS * rotation, inputs / np.linalg.norm(inputs, axis=0)

    def compute_optimal_gain(self) -> Floats:
        """Return the K of the optimal policy u = −Kx, from the Riccati equation: (action_size, state_size)."""
        from scipy.linalg import solve_discrete_are

        (a, b), r = self.create_matrices(), self.action_cost * np.eye(self.action_size)
        p = solve_discrete_are(a, b, np.eye(self.state_size), r)
        return np.asarray(np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a), float)

    def compute_optimal_rate(self) -> float:
        """Return the least long-run cost per step, before `scale` and `shift`."""
        gain = self.compute_optimal_gain()
        covariance = self._compute_covariance(gain)
        return float(np.trace(covariance) + self.action_cost * np.trace(gain @ covariance @ gain.T))

    def setup(self) -> None:
        self.a, self.b = map(make_readonly_view, self.create_matrices())
        gain = self.compute_optimal_gain()
        self.action_high = ACTION_RANGE * np.sqrt(np.diag(gain @ self._compute_covariance(gain) @ gain.T))
        self.high = STATE_RANGE * np.sqrt(np.diag(self._compute_covariance(0 * gain)))
        self.action_low, self.low = -self.action_high, -self.high
        self.next_state = np.zeros(self.state_size)

    def start(self, rng: Stream) -> State:
        self.next_state[:] = 0.0
        return self.next_state

    def step(self, state: State, action: Floats, rng: Stream) -> tuple[State, float]:
        cost = 0.0
        for j in range(self.action_size):
            cost += self.action_cost * action[j] ** 2
        for i in range(self.state_size):
            cost += state[i] ** 2
            self.next_state[i] = rng.normal(0.0, self.noise)
            for j in range(self.state_size):
                self.next_state[i] += self.a[i, j] * state[j]
            for j in range(self.action_size):
                self.next_state[i] += self.b[i, j] * action[j]
        return self.next_state, cost

    def _compute_covariance(self, gain: Floats) -> Floats:
        """Return the stationary covariance of the state under u = −`gain` x."""
        from scipy.linalg import solve_discrete_lyapunov

        a, b = self.create_matrices()
        return np.asarray(solve_discrete_lyapunov(a - b @ gain, self.noise**2 * np.eye(self.state_size)), float)

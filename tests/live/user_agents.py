"""User-defined agents and feature functions that the files in saved/format-1/extended need in order to load.

They stand for code outside this repository, so they use only documented names. Do not rename their attributes.
"""

from collections import deque

import numpy as np

import rewardrate as rr
from rewardrate.values.stores import Linear


def compute_real_features(state):
    return (1.0, state[0], state[1], state[0] * state[1])


def compute_finite_features(state):
    return (1.0, state / 7, state % 2)


class ExpectedSarsa(rr.Agent):
    """The example in docs/extending.md, unchanged."""

    alpha: float = 0.3
    eta: float = 0.01
    epsilon: float = 0.1

    def setup(self, spaces):
        tiles = spaces.features or rr.TileCoding()
        self.q = Linear(tiles.build(spaces), spaces.n_actions, n_states=None)
        self.rate = 0.0

    def values(self, state):
        return self.q.at(self.q.encode(state, 0))

    def act(self, state, rng):
        return rr.epsilon_greedy(self.values(state), self.epsilon, rng)

    def learn(self, step, rng):
        after = self.values(step.next_state)
        expected = (1 - self.epsilon) * after.max() + self.epsilon * after.mean()
        x = self.q.encode(step.state, 0)
        delta = step.reward - self.rate + expected - self.q.value(x, step.action)
        self.q.add(x, step.action, self.alpha * delta)
        self.rate += self.eta * self.alpha * delta


class SharedTilesAgent(rr.Agent):
    """Two `Linear`s share one tile coder. The other attributes are named like built-in ones of format 1."""

    def setup(self, spaces):
        tiles = rr.TileCoding(tilings=4, intervals=2).build(spaces)
        self.online = Linear(tiles, spaces.n_actions, n_states=None)
        self.lagged = Linear(tiles, spaces.n_actions, n_states=None)
        self.seen = 0  # step count
        self.summed = 0.0  # sum of |reward|
        self.unit = 1.0  # mean of |reward|
        self.sums = np.zeros(spaces.n_actions)  # sum of TD errors for each action
        self.x = 0  # slot that holds the current state
        self.caution = 1.0  # epsilon
        self.referee = 0  # previous action
        self.rate = 0.0

    def values(self, state):
        return self.online.at(self.online.encode(state, 3)) + 0.01 * self.sums

    def act(self, state, rng):
        self.online.encode(state, self.x)
        return rr.epsilon_greedy(self.values(state), self.caution, rng)

    def learn(self, step, rng):
        reward = step.reward / self.unit - 0.1 * (step.action != self.referee)
        next_value = self.lagged.at(self.lagged.encode(step.next_state, 2)).max()
        value = self.online.value(self.x, step.action)
        delta = reward - self.rate + next_value - value
        self.online.add(self.x, step.action, 0.3 * delta)
        self.lagged.add(self.x, step.action, 0.1 * (value - self.lagged.value(self.x, step.action)))
        self.rate += 0.02 * delta
        self.sums[step.action] += delta
        self.seen += 1
        self.summed += abs(step.reward)
        self.unit = (1 + self.summed) / (1 + self.seen)
        self.caution *= 0.99
        self.x, self.referee = 1 - self.x, step.action


class CountingLinear(Linear):
    """Divides each update by the fourth root of `seen`, the action's update count."""

    def __init__(self, tiles, n_actions):
        super().__init__(tiles, n_actions, n_states=None)
        self.seen = np.zeros(n_actions)

    def add_scaled(self, x, action, amount):
        self.seen[action] += 1
        self.add(x, action, amount / self.seen[action] ** 0.25)


class LinearSubclassAgent(ExpectedSarsa):
    def setup(self, spaces):
        self.q = CountingLinear(rr.TileCoding(tilings=4, intervals=2).build(spaces), spaces.n_actions)
        self.rate = 0.0

    def learn(self, step, rng):
        next_value = self.values(step.next_state).max()
        x = self.q.encode(step.state, 0)
        delta = step.reward - self.rate + next_value - self.q.value(x, step.action)
        self.q.add_scaled(x, step.action, self.alpha * delta)
        self.rate += self.eta * self.alpha * delta


class TunedSarsa(rr.Sarsa):
    """A built-in agent with other defaults."""

    alpha: float = 0.3
    eta: float = 0.2
    lam: float = 0.6
    epsilon: float = 0.3
    debias: bool = True


class UncompiledAgent(rr.Agent):
    """Keeps its state in Python collections and a NumPy generator."""

    compiled = False

    def setup(self, spaces):
        self.action_count = spaces.n_actions
        self.table = {}
        self.visited_states = set()
        self.rewards = []
        self.transitions = deque(maxlen=8)
        self.generator = np.random.default_rng(5)
        self.rate = 0.0

    def values(self, state):
        return np.array([self.table.get((int(state), action), 0.0) for action in range(self.action_count)])

    def act(self, state, rng):
        if self.generator.random() < 0.3:
            return rng.integers(self.action_count)
        return int(self.values(state).argmax())

    def learn(self, step, rng):
        self.visited_states.add(int(step.state))
        self.rewards.append(float(step.reward))
        self.rate = float(np.mean(self.rewards))
        self.transitions.append((int(step.state), int(step.action), float(step.reward), int(step.next_state)))
        state, action, reward, next_state = self.transitions[int(self.generator.random() * len(self.transitions))]
        value = self.table.get((state, action), 0.0)
        delta = reward - self.rate + 0.9 * self.values(next_state).max() - value
        self.table[state, action] = float(value + delta / len(self.visited_states))


class RandomSetupAgent(ExpectedSarsa):
    """`setup` draws the tile range and first weights from unseeded `np.random`, so only the file can restore them."""

    def setup(self, spaces):
        low = spaces.low - np.random.random(spaces.n_inputs)  # noqa: NPY002
        high = spaces.high + np.random.random(spaces.n_inputs)  # noqa: NPY002
        tiles = rr.TileCoding(tilings=4, intervals=4, low=tuple(low.tolist()), high=tuple(high.tolist()))
        self.q = Linear(tiles.build(spaces), spaces.n_actions, n_states=None)
        for state in np.random.uniform(low, high, (30, spaces.n_inputs)):  # noqa: NPY002
            for action in range(spaces.n_actions):
                self.q.add(self.q.encode(state, 0), action, np.random.normal())  # noqa: NPY002
        self.rate = 0.0

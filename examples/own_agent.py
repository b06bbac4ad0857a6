"""A user-defined agent, which is compiled like the built-in ones.

python own_agent.py
rewardrate run access-control own_agent.py:MyDifferentialQ alpha=0.025,0.1
"""

import numpy as np

import rewardrate as rr


class MyDifferentialQ(rr.Agent):
    alpha: float = 0.025
    eta: float = 0.125
    epsilon: float = 0.1

    def setup(self, spaces):
        self.q = np.zeros((spaces.n_states, spaces.n_actions))
        if spaces.allowed is not None:
            self.q[~spaces.allowed] = -np.inf
        self.rate = 0.0

    def act(self, state, rng):
        return rr.epsilon_greedy(self.q[state], self.epsilon, rng)

    def learn(self, step, rng):
        delta = step.reward - self.rate + self.q[step.next_state].max() - self.q[step.state, step.action]
        self.q[step.state, step.action] += self.alpha * delta
        self.rate += self.eta * self.alpha * delta

    def values(self, state):
        return self.q[state]


if __name__ == "__main__":
    print(rr.run(rr.tasks.AccessControl(), MyDifferentialQ(), steps=80_000, runs=30))

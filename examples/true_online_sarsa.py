"""Differential True Online Sarsa(λ) from `rewardrate.values`. It runs on tables, on tiles and with action masks."""

import rewardrate as rr


class MyTrueOnlineSarsa(rr.Agent):
    alpha: float = 0.1
    eta: float = 0.125
    lam: float = 0.8
    epsilon: float = 0.1
    handles_off_policy = False

    def setup(self, spaces):
        self.q = rr.values.DutchTraces(rr.values.create_values(spaces))
        self.x, self.action, self.rate, self.old_value = 0, 0, 0.0, 0.0

    def start(self, state, rng):
        self.q.clear()
        self.x = self.q.encode(state, 0)
        self.action = rr.epsilon_greedy(self.q.at(self.x), self.epsilon, rng)

    def act(self, state, rng):
        return self.action

    def learn(self, step, rng):
        x, value = self.x, self.q.value(self.x, step.action)
        self.x = self.q.encode(step.next_state, 1 - x)
        next_values = self.q.at(self.x)
        self.action = rr.epsilon_greedy(next_values, self.epsilon, rng)
        delta = step.reward - self.rate + next_values[self.action] - value
        self.q.update(x, step.action, self.lam, self.alpha, delta, value - self.old_value)
        self.rate, self.old_value = self.rate + self.eta * self.alpha * delta, next_values[self.action]

    def values(self, state):
        return self.q.at(self.q.encode(state, rr.values.QUERY_SLOT))


if __name__ == "__main__":
    print(rr.run("access-control", MyTrueOnlineSarsa(alpha=0.025), steps=80_000))

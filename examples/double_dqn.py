"""Differential Double DQN from public building blocks: rewardrate run pendulum double_dqn.py:DoubleDQN"""

import rewardrate as rr
from rewardrate.values import MLP, Adam, ReplayBuffer


class DoubleDQN(rr.Agent):
    alpha: float = 1 / 128

    def setup(self, spaces):
        self.q = MLP(spaces, (64, 64), spaces.n_actions, activation="tanh", batch=64)
        self.target, self.adam = self.q.create_target(), Adam(self.q.weights)
        self.replay, self.mask, self.rate, self.step_count = ReplayBuffer(spaces, 10_000), spaces.action_mask, 0.0, 0

    def initialize(self, rng):
        self.q.initialize_weights(rng)

    def values(self, state):
        return self.mask.apply_mask(self.q.predict(state), state)

    def act(self, state, rng):
        return rr.epsilon_greedy(self.values(state), 0.1, rng)

    def learn(self, step, rng):
        self.replay.add_step(step)
        if self.step_count % 128 == 0:
            self.target.copy_weights(self.q)
        self.step_count += 1
        if self.step_count % 32 == 0:
            replay, batch, rate = self.replay, self.replay.sample_indices(64, rng), self.rate
            target_q, next_q = [net.forward_indexed(replay.next_states, batch) for net in (self.target, self.q)]
            best_actions = [replay.apply_next_mask(next_q[i], j).argmax() for i, j in enumerate(batch)]
            q = self.q.forward_indexed(replay.states, batch)  # overwrites next_q
            for i, j in enumerate(batch):
                delta = replay.rewards[j] - rate + target_q[i, best_actions[i]] - q[i, replay.actions[j]]
                self.q.output_gradients[i, replay.actions[j]] = -2 * delta / len(batch)
                self.rate += self.alpha * delta / len(batch)
            self.q.backward()
            self.adam.step(self.q.weights, self.q.gradient, self.alpha)

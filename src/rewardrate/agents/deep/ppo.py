"""Proximal policy optimization for the average reward."""

from typing import Annotated

import numpy as np

from rewardrate.agents.deep.centering import ActorCriticParameters, RewardCentering
from rewardrate.agents.deep.lambda_selection import LambdaSelector
from rewardrate.agents.deep.minibatch_updates import ClippedActor, MinibatchSampler, ScaledCritic
from rewardrate.agents.factories import create_step_size
from rewardrate.common.arrays import Array, Floats
from rewardrate.common.memory import check_memory_capacity
from rewardrate.common.parameters import Bounds, Count, Positive, Probability
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Action, Spaces, State, Step
from rewardrate.jit.objects import JitObject, out_of_line
from rewardrate.jit.random import Stream
from rewardrate.values.networks.advantages import compute_mean, estimate_advantages, standardize_advantages
from rewardrate.values.networks.input_encoding import InputEncoder, create_input_encoder
from rewardrate.values.networks.mlp import MLP, Activation
from rewardrate.values.networks.policy_heads import create_policy_head

# ν, by `centering`. It biases the values of a task that mixes slowly, so it is small where R̄ absorbs the mean of δ.
VALUE_OFFSET_WEIGHTS = {"value": 0.01, "simple": 0.3}
_MAX_EPOCHS = 1000  # all passes run within one step, which Ctrl-C cannot interrupt
_BYTES_PER_STEP = 96  # in the arrays that hold one number per step of a rollout


class PPO(ActorCriticParameters):
    """Average-reward PPO (Ma et al., 2021), for discrete, masked and continuous actions.

    After every `rollout` steps, with τ a step's duration, η = `eta` and λ = `lam`:

        δₜ = Rₜ − R̄τₜ + γ V(Sₜ₊₁) − V(Sₜ)
        R̄ ← R̄ + η Σδ / Στ
        Aₜ = δₜ + γλ Aₜ₊₁                      with δ recomputed for the new R̄

    It then makes `epochs` passes over the rollout, in minibatches of at most `batch` steps, with Adam at the learning
    rate α. The critic fits Aₜ + V(Sₜ) − ν mean(V), whose last term keeps centered values near 0. The actor maximizes
    PPO's objective on the standardized A, with the probability ratio clipped to 1 ± `clip`. Each is a network whose
    `hidden` layers apply `activation`. α decays once per rollout. Observations and value targets are normalized.
    Without `lam`, each rollout chooses λ from 0.9 to 0.998: the higher, the more slowly V changes along it, and above
    0.95 only if later rewards offset earlier ones.
    """

    alpha: Positive = 1e-3
    eta: Probability = 0.5
    lam: Probability | None = None
    clip: Positive = 0.2
    rollout: Annotated[int, Bounds(2)] = 4096
    epochs: Annotated[int, Bounds(1, _MAX_EPOCHS)] = 5
    batch: Count = 128
    hidden: tuple[Count, ...] = (64, 64)
    activation: Activation = "tanh"

    def build(self, spaces: Spaces) -> Learner:
        byte_count = self.rollout * (_BYTES_PER_STEP + 2 * np.dtype(np.float32).itemsize * spaces.n_inputs)
        check_memory_capacity(byte_count, f"rollout={self.rollout}", requested_count=2, minimum_count=2)
        return PPOLearner(self, spaces)


class RolloutBuffer(JitObject):
    """The last `step_count` steps. `is_last` marks each step that its stream does not continue in the buffer."""

    state_fields = ("states", "next_states", "rewards", "durations", "terminals", "is_last", "step_count")

    def __init__(self, encoder: InputEncoder, capacity: int) -> None:
        self.encoder, self.step_count = encoder, 0
        self.states, self.next_states = encoder.allocate_storage(capacity), encoder.allocate_storage(capacity)
        self.rewards, self.durations = np.zeros(capacity), np.zeros(capacity)
        self.terminals, self.is_last = np.zeros(capacity, bool), np.zeros(capacity, bool)

    def add_step(self, step: Step) -> None:
        t = self.step_count
        self.encoder.store_state(self.states, t, step.state)
        self.encoder.store_state(self.next_states, t, step.next_state)
        self.rewards[t], self.durations[t], self.terminals[t] = step.reward, step.duration, step.terminal
        self.is_last[t], self.step_count = False, t + 1

    def end_stream(self) -> None:
        if self.step_count > 0:
            self.is_last[self.step_count - 1] = True


class PPOLearner(Learner):
    """The update of `PPO`. The actor and the critic share `encoder`."""

    def __init__(self, agent: PPO, spaces: Spaces) -> None:
        self.encoder, head = create_input_encoder(spaces, normalize=True), create_policy_head(spaces, agent.rollout)
        actor_network, critic_network = (
            MLP(self.encoder, agent.hidden, n_outputs, agent.activation, min(agent.batch, agent.rollout))
            for n_outputs in (head.n_outputs, 1)
        )
        self.actor = ClippedActor(actor_network, head, agent.clip, agent.entropy)
        self.critic, self.centering = ScaledCritic(critic_network), RewardCentering(agent, spaces)
        self.buffer = RolloutBuffer(self.encoder, agent.rollout)
        self.sampler, self.step_size = MinibatchSampler(agent.rollout, agent.batch), create_step_size(agent, spaces)
        self.eta, self.epochs = agent.eta, agent.epochs
        self.lam, self.adapts_lam, self.lambda_selector = agent.lam or 0.0, agent.lam is None, LambdaSelector()
        self.offset_weight = VALUE_OFFSET_WEIGHTS[agent.centering] if agent.eta > 0 and not spaces.episodic else 0.0
        self.rollout_values, self.next_values = np.zeros(agent.rollout), np.zeros(agent.rollout)
        self.advantages, self.decays, self.targets = (np.zeros(agent.rollout) for _ in range(3))

    def initialize(self, rng: Stream) -> None:
        self.actor.initialize_weights(rng)
        self.critic.initialize_weights(rng)

    def start(self, state: State, rng: Stream) -> None:
        self.buffer.end_stream()

    def act(self, state: State, rng: Stream) -> Action:
        return self.actor.sample_action(state, self.buffer.step_count, rng)

    def learn(self, step: Step, rng: Stream) -> None:
        self.encoder.record_state(step.state)
        self.centering.record_step(step)
        self.buffer.add_step(step)
        if self.buffer.step_count == len(self.advantages):
            self.buffer.end_stream()
            self.train_on_rollout(rng)
            self.buffer.step_count = 0

    def values(self, state: State) -> Floats:
        return self.actor.compute_values(state)

    def reward_rate(self) -> float:
        return self.centering.rate

    def export_arrays(self) -> dict[str, Array]:
        return self.actor.export_arrays()

    @out_of_line
    def train_on_rollout(self, rng: Stream) -> None:
        states, sampler, alpha = self.buffer.states, self.sampler, self.step_size.next_step_size(0, 0)
        sampler.shuffle_indices(rng)
        self.compute_state_values()
        self.update_rate()
        self.compute_advantages_and_targets()
        standardize_advantages(self.advantages)
        self.critic.update_scale(self.targets)
        for _ in range(self.epochs):
            sampler.shuffle_indices(rng)
            for batch_index in range(sampler.batch_count):
                indices = sampler.get_batch(batch_index)
                self.actor.train_on_batch(states, self.advantages, indices, alpha)
                self.critic.train_on_batch(states, self.targets, indices, alpha)

    def compute_state_values(self) -> None:
        buffer, values = self.buffer, self.rollout_values
        for batch_index in range(self.sampler.batch_count):
            self.critic.write_values(buffer.states, self.sampler.get_batch(batch_index), values)
        for t in range(buffer.step_count):
            is_last = buffer.is_last[t]
            self.next_values[t] = self.critic.compute_value(buffer.next_states[t]) if is_last else values[t + 1]

    def compute_td_error(self, t: int) -> float:
        reward, duration, terminal = self.buffer.rewards[t], self.buffer.durations[t], self.buffer.terminals[t]
        return self.centering.compute_td_error(reward, duration, terminal, self.rollout_values[t], self.next_values[t])

    def update_rate(self) -> None:
        buffer, total_error, total_weight = self.buffer, 0.0, 0.0
        for t in range(buffer.step_count):
            duration = buffer.durations[t]
            total_error += self.centering.compute_rate_error(self.compute_td_error(t), buffer.rewards[t], duration)
            total_weight += self.centering.compute_rate_weight(duration, buffer.terminals[t])
        self.centering.update_rate(total_error, total_weight, self.eta)

    def compute_advantages_and_targets(self) -> None:
        buffer, lam = self.buffer, self.lam
        if self.adapts_lam:
            self.lambda_selector.record_rewards(buffer.rewards, buffer.durations)
            lam = self.lambda_selector.choose_lambda(self.rollout_values, self.next_values)
        for t in range(buffer.step_count):
            self.advantages[t] = self.compute_td_error(t)
            discount = self.centering.compute_discount(buffer.durations[t])
            self.decays[t] = 0.0 if buffer.is_last[t] else discount * lam
        estimate_advantages(self.advantages, self.decays, self.advantages)
        offset = self.offset_weight * compute_mean(self.rollout_values)
        for t in range(buffer.step_count):
            self.targets[t] = self.advantages[t] + self.rollout_values[t] - offset

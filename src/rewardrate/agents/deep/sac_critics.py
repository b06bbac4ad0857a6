"""The critics of soft actor-critic, the centering of their targets, and the learned cost of a reset."""

import math
from typing import Final

import numpy as np

from rewardrate.common.arrays import Array, Bools, Floats
from rewardrate.engine.spaces import Step
from rewardrate.jit.objects import JitObject, out_of_line
from rewardrate.jit.random import Stream
from rewardrate.values.networks.mlp import MLP
from rewardrate.values.networks.optimizers import Adam
from rewardrate.values.networks.reward_normalization import RunningRewardNormalizer


class Critic(JitObject):
    """A `network` with one output, and a `target` network that follows it with the step size `tau`."""

    def __init__(self, network: MLP, tau: float) -> None:
        self.network, self.target, self.adam, self.tau = network, network.create_target(), Adam(network.weights), tau

    def initialize_weights(self, rng: Stream) -> None:
        self.network.initialize_weights(rng)
        self.target.copy_weights(self.network)

    @out_of_line
    def fit_targets(self, inputs: Array, targets: Floats, alpha: float) -> None:
        """Take one step on ½ mean((output − target)²)."""
        network, outputs = self.network, self.network.forward(inputs)
        for i in range(len(inputs)):
            network.output_gradients[i, 0] = (outputs[i, 0] - targets[i]) / len(inputs)
        network.backward()
        self.adam.step(network.weights, network.gradient, alpha)
        self.target.blend_weights(network, self.tau)


class RelativeValueCentering(JitObject):
    """The critics' target r + γ (V′ − ξ), where r is the standardized reward and the `offset` ξ follows mean V′.

    At the fixed point, mean V′ = mean r + γ (mean V′ − ξ) gives ξ = mean r for every γ. An R̄ that followed the TD error
    would not be identified, since a network that fits its targets has a mean TD error near 0 whatever R̄ is.

    For a step of duration τ, ξ is multiplied by τ over the mean duration. With γ < 1, a terminal state has the centered
    value of receiving 0 forever, which preserves the ordering of policies.
    """

    state_fields = ("offset", "has_terminated")
    is_timed: Final[bool]

    def __init__(self, gamma: float, eta: float, is_timed: bool) -> None:
        self.gamma, self.eta, self.is_timed = gamma, eta, is_timed
        self.normalizer = RunningRewardNormalizer(subtract_mean=eta > 0)
        self.ends_at_termination = gamma < 1 or eta == 0
        self.horizon = 1 / (1 - gamma) if gamma < 1 else 0.0  # at γ = 1, returns end only if nothing is subtracted
        self.offset, self.has_terminated = 0.0, False
        self.total_error = self.total_weight = 0.0  # of ξ, over the current batch

    def record_step(self, step: Step) -> None:
        self.normalizer.record_reward(step.reward, step.duration)
        self.has_terminated = self.has_terminated or step.terminal

    def compute_scale(self) -> float:
        """Return the rewards' deviation or, if a termination forfeits their mean, their root mean square."""
        normalizer = self.normalizer
        if self.ends_at_termination and self.has_terminated and normalizer.mean != 0:
            return math.sqrt(normalizer.variance + normalizer.mean**2)
        return normalizer.std

    def compute_relative_duration(self, duration: float) -> float:
        return duration / self.normalizer.mean_duration if self.is_timed and duration > 0 else duration

    def compute_target(self, reward: float, duration: float, terminal: bool, next_value: float) -> float:
        """Return a step's target, and add the step to the next `update_offset`."""
        scale, weight = self.compute_scale(), 1.0
        if terminal and self.ends_at_termination:
            next_value = -(self.normalizer.mean / scale + self.gamma * self.offset) * self.horizon
            weight += self.gamma * self.horizon  # the error's slope in ξ, so that any step size up to 1 is stable
        self.total_error += next_value - self.offset
        self.total_weight += weight
        offset = self.offset * self.compute_relative_duration(duration)
        return self.normalizer.center_reward(reward, duration) / scale + self.gamma * (next_value - offset)

    def update_offset(self, alpha: float) -> None:
        self.offset += self.eta * alpha * self.total_error / self.total_weight
        self.total_error = self.total_weight = 0.0

    def compute_rate(self, mean_reset_cost: float) -> float:
        """Return R̄ in the task's units, without the learned reset cost, of which ξ includes `mean_reset_cost`."""
        excess = self.compute_scale() * (self.offset + mean_reset_cost)
        mean_duration = self.normalizer.mean_duration
        return self.normalizer.mean + (excess / mean_duration if mean_duration > 0 else 0.0)


class ResetCost(JitObject):
    """The Lagrange multiplier c ≥ 0 of the constraint that at most the fraction `max_frequency` of steps terminate.

    `critic` learns the differential value C of the indicator d of termination, and so the policy's `frequency` ρ of it:

        C(S, A) is fitted to d − ρ + C⁻(S′, A′)
        ρ ← ρ + η α (mean C⁻(S′, A′) − ρ)

    c, in standard deviations of the reward, then takes an Adam step along ρ − `max_frequency`.
    """

    state_fields = ("cost", "frequency")

    def __init__(self, critic: Critic, max_frequency: float, eta: float) -> None:
        self.critic, self.max_frequency, self.eta, self.frequency = critic, max_frequency, eta, 0.0
        self.cost, self.gradient = np.zeros(1), np.zeros(1)
        self.adam, self.targets = Adam(self.cost), np.zeros(len(critic.network.outputs))

    def get_cost(self) -> float:
        return float(self.cost[0])

    def compute_mean_cost(self) -> float:
        return self.get_cost() * self.frequency

    def train_on_batch(self, inputs: Array, next_inputs: Array, terminals: Bools, indices: Array, alpha: float) -> None:
        next_values, total = self.critic.target.forward(next_inputs), 0.0
        for i, index in enumerate(indices):
            self.targets[i] = (1.0 if terminals[index] else 0.0) - self.frequency + next_values[i, 0]
            total += next_values[i, 0]
        self.critic.fit_targets(inputs, self.targets, alpha)
        self.frequency += self.eta * alpha * (total / len(indices) - self.frequency)
        self.gradient[0] = self.max_frequency - min(self.frequency, 1.0)
        self.adam.step(self.cost, self.gradient, alpha)
        self.cost[0] = max(self.cost[0], 0.0)

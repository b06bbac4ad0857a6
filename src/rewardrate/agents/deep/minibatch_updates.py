"""An actor and a critic that learn from minibatches of stored states, as in PPO."""

import math

import numpy as np

from rewardrate.common.arrays import Array, Floats, Ints
from rewardrate.common.memory import allocate_zeros
from rewardrate.engine.spaces import Action, State
from rewardrate.jit.objects import JitObject
from rewardrate.jit.random import Stream
from rewardrate.values.networks.advantages import compute_mean_square
from rewardrate.values.networks.mlp import MLP
from rewardrate.values.networks.optimizers import Adam, clip_gradient_norm
from rewardrate.values.networks.policy_heads import PolicyHead

HIDDEN_GAIN = 1.7  # about √3, at which a layer preserves the variance of its inputs
POLICY_OUTPUT_GAIN = 0.01  # the initial policy is nearly the same in every state
MAX_GRADIENT_NORM = 0.5
MAX_LOG_RATIO = 20.0  # keeps the squared gradient within float32
SCALE_STEP_SIZE = 0.2  # of the critic's running mean square of its targets, per call of `update_scale`


class MinibatchSampler(JitObject):
    """Splits the indices below `size` at random into `batch_count` nearly equal minibatches of at most `batch`."""

    def __init__(self, size: int, batch: int) -> None:
        self.indices = allocate_zeros((size,), "the rollout", np.int64)
        self.batch_count = math.ceil(size / batch)

    def shuffle_indices(self, rng: Stream) -> None:
        for i in range(len(self.indices)):  # the inside-out Fisher-Yates shuffle, which ignores the previous order
            j = rng.integers(i + 1)
            self.indices[i] = self.indices[j]
            self.indices[j] = i

    def get_batch(self, batch_index: int) -> Ints:
        size, count = len(self.indices), self.batch_count
        return self.indices[batch_index * size // count : (batch_index + 1) * size // count]


class ClippedActor(JitObject):
    """A policy that maximizes mean[min(ρA, clip(ρ, 1 ± `clip`) A) + `entropy`·H].

    ρ is a sample's probability over the one that it had when it was drawn. `head` stores the samples.
    """

    state_fields = ("log_probabilities",)

    def __init__(self, network: MLP, head: PolicyHead, clip: float, entropy: float) -> None:
        self.network, self.head, self.clip, self.entropy = network, head, clip, entropy
        self.optimizer, self.head_optimizer = Adam(network.weights), Adam(head.weights)
        self.log_probabilities = allocate_zeros((len(head.samples),), "the rollout")

    def initialize_weights(self, rng: Stream) -> None:
        self.network.initialize_weights(rng, HIDDEN_GAIN, POLICY_OUTPUT_GAIN)

    def sample_action(self, state: State, index: int, rng: Stream) -> Action:
        """Draw an action, and store it and its probability as sample `index`."""
        outputs = self.network.predict(state)
        action = self.head.sample_action(outputs, state, index, rng)
        self.log_probabilities[index] = self.head.compute_log_probability(outputs, index)
        return action

    def compute_values(self, state: State) -> Floats:
        return self.head.compute_values(self.network.predict(state), state)

    def compute_gradient(self, states: Array, advantages: Floats, indices: Ints) -> None:
        """Compute the gradient of the negated objective over the samples `indices`, in `network` and `head`."""
        outputs, weight = self.network.forward_indexed(states, indices), -1 / len(indices)
        for example in range(len(indices)):
            index = indices[example]
            log_ratio = self.head.compute_log_probability(outputs[example], index) - self.log_probabilities[index]
            ratio, advantage = math.exp(min(log_ratio, MAX_LOG_RATIO)), advantages[index]
            is_clipped = ratio > 1 + self.clip if advantage > 0 else ratio < 1 - self.clip
            factor = 0.0 if is_clipped else weight * ratio * advantage
            gradient = self.network.output_gradients[example]
            self.head.backward(outputs[example], index, factor, weight * self.entropy, gradient)
        self.network.backward()

    def train_on_batch(self, states: Array, advantages: Floats, indices: Ints, alpha: float) -> None:
        network, head = self.network, self.head
        self.compute_gradient(states, advantages, indices)
        clip_gradient_norm(network.gradient, MAX_GRADIENT_NORM)
        self.optimizer.step(network.weights, network.gradient, alpha * head.get_relative_std())
        self.head_optimizer.step(head.weights, head.gradient, alpha)
        head.finish_update()

    def export_arrays(self) -> dict[str, Array]:
        return self.network.export_arrays() | self.head.export_arrays()


class ScaledCritic(JitObject):
    """State values V = `scale` × output, fitted by least squares. `scale` is a running root mean square of the targets.

    The network therefore sees the same numbers for any scale of the rewards. V is 0 until `update_scale` is called.
    """

    state_fields = ("scale",)

    def __init__(self, network: MLP) -> None:
        self.network, self.optimizer, self.scale = network, Adam(network.weights), 0.0

    def initialize_weights(self, rng: Stream) -> None:
        self.network.initialize_weights(rng, HIDDEN_GAIN, 1.0)

    def compute_value(self, state: State) -> float:
        return float(self.scale * self.network.predict(state)[0])

    def write_values(self, states: Array, indices: Ints, values: Floats) -> None:
        """Set `values[i]` to the value of `states[i]`, for each i in `indices`."""
        outputs = self.network.forward_indexed(states, indices)
        for example in range(len(indices)):
            values[indices[example]] = self.scale * outputs[example, 0]

    def update_scale(self, targets: Floats) -> None:
        step_size = SCALE_STEP_SIZE if self.scale > 0 else 1.0
        self.scale = math.sqrt((1 - step_size) * self.scale * self.scale + step_size * compute_mean_square(targets))

    def compute_gradient(self, states: Array, targets: Floats, indices: Ints) -> None:
        """Compute the gradient of mean[(output − target/`scale`)²]/2 over `indices`, in `network`."""
        outputs = self.network.forward_indexed(states, indices)
        for example in range(len(indices)):
            error = outputs[example, 0] - targets[indices[example]] / self.scale
            self.network.output_gradients[example, 0] = error / len(indices)
        self.network.backward()

    def train_on_batch(self, states: Array, targets: Floats, indices: Ints, alpha: float) -> None:
        if self.scale != 0:
            self.compute_gradient(states, targets, indices)
            clip_gradient_norm(self.network.gradient, MAX_GRADIENT_NORM)
            self.optimizer.step(self.network.weights, self.network.gradient, alpha)

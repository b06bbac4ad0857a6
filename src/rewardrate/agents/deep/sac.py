"""Soft actor-critic for the average reward."""

from typing import Annotated, ClassVar, Final

import numpy as np

from rewardrate.agents.deep.sac_actor import SquashedGaussianActor
from rewardrate.agents.deep.sac_critics import Critic, RelativeValueCentering, ResetCost
from rewardrate.agents.factories import create_step_size
from rewardrate.agents.parameter_groups import StepSizeParameters
from rewardrate.common.arrays import Array, Floats
from rewardrate.common.parameters import Bounds, Count, NonNegative, Positive, Probability
from rewardrate.engine.agent import Learner
from rewardrate.engine.spaces import Spaces, State, Step
from rewardrate.errors import InputError
from rewardrate.jit.objects import out_of_line
from rewardrate.jit.random import Stream
from rewardrate.values.networks.input_encoding import create_input_encoder
from rewardrate.values.networks.mlp import MLP, Activation
from rewardrate.values.networks.replay_buffer import ReplayBuffer

PositiveFraction = Annotated[float, Bounds(0, 1, "(]")]


class SAC(StepSizeParameters):
    """RVI soft actor-critic (Hisaki & Ono, 2024), for continuous actions. At `gamma` = 1 it maximizes the reward rate.

    Actions are uniformly random for `warmup` steps. Then every `update_every` steps it samples a `batch` from the last
    `buffer` steps and, with Q⁻ the target networks, A′ drawn from π, and r the standardized reward,

        V′ = min(Q₁⁻, Q₂⁻)(S′, A′) − T (ln π(A′ | S′) + H)
        Q₁(S, A) and Q₂(S, A) are fitted to r + γ (V′ − ξ)
        ξ ← ξ + η α (mean V′ − ξ)

    The offset ξ is R̄ in standardized units. With `eta` = 0, rewards are only scaled and ξ is 0: that is plain SAC. The
    policy π, a Gaussian squashed by tanh, ascends min(Q₁, Q₂) − T ln π. The temperature T adapts to keep its entropy at
    H = `target_entropy` per action dimension, with the action bounds taken as ±1. Each fit is one Adam step with
    learning rate α, after which Q⁻ moves the fraction `tau` toward Q. `hidden` layers apply `activation`.
    `values` and a frozen policy give the deterministic action, from a running average of π's weights.

    At `gamma` = 1, a termination is a transition to the next start, at a learned cost that rises while more than the
    fraction `reset_rate` of steps terminate. This assumes that termination is a failure: on a task that terminates at
    its goal, the agent learns to avoid the goal. There, set `gamma` below 1, or `reset_rate=1` if the goal is rewarded.
    """

    handles_endings: ClassVar[bool] = True
    handles_discrete_actions: ClassVar[bool] = False
    handles_continuous_actions: ClassVar[bool] = True

    alpha: Positive = 1e-3
    gamma: Probability = 1.0
    eta: NonNegative = 10.0
    hidden: tuple[Count, ...] = (64, 64)
    activation: Activation = "relu"
    batch: Count = 128
    buffer: Count = 100_000
    warmup: Count = 100
    update_every: Count = 1
    tau: PositiveFraction = 0.005
    target_entropy: Annotated[float, Bounds(-8, 0.6)] = -0.5  # the uniform distribution has ln 2
    reset_rate: PositiveFraction = 0.001

    @property
    def is_differential(self) -> bool:
        """Whether the objective is the reward rate, and not a return that ends at termination.

        :meta private:
        """
        return self.gamma == 1 and self.eta > 0

    @property
    def handles_durations(self) -> bool:  # type: ignore[override]
        return self.is_differential

    def check_parameters(self) -> None:
        if self.eta * self.alpha > 1:
            raise InputError(
                f"eta × alpha is the step size of R̄ and must be at most 1; got eta={self.eta:g}, alpha={self.alpha:g}"
            )
        if self.reset_rate != SAC.reset_rate and not self.is_differential:
            raise InputError(
                f"reset_rate={self.reset_rate:g} has no effect with gamma={self.gamma:g} and eta={self.eta:g}; the "
                "reset cost is learned only at gamma=1 with eta > 0"
            )

    def build(self, spaces: Spaces) -> Learner:
        if self.reset_rate != SAC.reset_rate and not spaces.episodic:
            raise InputError(f"reset_rate={self.reset_rate:g} has no effect, since this task never terminates; omit it")
        return SACLearner(self, spaces)


class SACLearner(Learner):
    """The update of `SAC`. Each row of `inputs` is a critic's input: an encoded state, and an action from −1 to 1."""

    state_fields = ("step_count",)
    has_reset_cost: Final[bool]

    def __init__(self, agent: SAC, spaces: Spaces) -> None:
        self.encoder, self.batch_size = create_input_encoder(spaces, normalize=True), min(agent.batch, agent.buffer)
        input_count = self.encoder.size + spaces.action_size

        def create_critic() -> Critic:
            return Critic(MLP(input_count, agent.hidden, 1, agent.activation, self.batch_size), agent.tau)

        network = MLP(self.encoder, agent.hidden, 2 * spaces.action_size, agent.activation, self.batch_size)
        self.actor = SquashedGaussianActor(network, spaces, agent.target_entropy)
        self.critic1, self.critic2 = create_critic(), create_critic()
        self.centering = RelativeValueCentering(agent.gamma, agent.eta, spaces.timed)
        self.has_reset_cost = agent.is_differential and spaces.episodic
        if self.has_reset_cost:
            self.resets = ResetCost(create_critic(), agent.reset_rate, agent.eta)
        self.replay, self.step_size = ReplayBuffer(spaces, agent.buffer), create_step_size(agent, spaces)
        self.warmup, self.update_every, self.step_count = agent.warmup, agent.update_every, 0
        self.inputs, self.next_inputs = (np.zeros((self.batch_size, input_count), np.float32) for _ in range(2))
        self.targets = np.zeros(self.batch_size)

    def initialize(self, rng: Stream) -> None:
        self.actor.initialize_weights(rng)
        self.critic1.initialize_weights(rng)
        self.critic2.initialize_weights(rng)
        if self.has_reset_cost:
            self.resets.critic.initialize_weights(rng)

    def start(self, state: State, rng: Stream) -> None:
        if self.has_reset_cost:
            self.replay.link_restart(state)

    def act(self, state: State, rng: Stream) -> Floats:
        if self.step_count < self.warmup:
            return self.actor.sample_uniform_action(rng)
        return self.actor.sample_action(state, rng)

    def learn(self, step: Step, rng: Stream) -> None:
        # Training precedes storing, since the next state of a terminal step is known only at the next `start`.
        if self.step_count >= self.warmup and self.step_count % self.update_every == 0:
            self.train_on_batch(self.replay.sample_indices(self.batch_size, rng), rng)
        self.step_count += 1
        self.replay.add_step(step)
        self.encoder.record_state(step.state)
        self.centering.record_step(step)

    def values(self, state: State) -> Floats:
        return self.actor.compute_deterministic_action(state)

    def reward_rate(self) -> float:
        if self.has_reset_cost:
            return self.centering.compute_rate(self.resets.compute_mean_cost())
        return self.centering.compute_rate(0.0)

    def export_arrays(self) -> dict[str, Array]:
        return self.actor.export_arrays()

    @out_of_line
    def train_on_batch(self, indices: Array, rng: Stream) -> None:
        """Take one step on every network, from the steps at `indices` in the replay buffer."""
        replay, actor, alpha = self.replay, self.actor, self.step_size.next_step_size(0, 0)
        inputs, next_inputs = self.inputs[: len(indices)], self.next_inputs[: len(indices)]
        for i, index in enumerate(indices):
            self.encoder.write_inputs(inputs[i], replay.states[index])
            self.encoder.write_inputs(next_inputs[i], replay.next_states[index])
            actor.encode_action(replay.actions[index], inputs[i])
        actor.sample_batch(replay.next_states, indices, next_inputs, rng)
        self.compute_targets(indices, next_inputs, alpha)
        self.critic1.fit_targets(inputs, self.targets, alpha)
        self.critic2.fit_targets(inputs, self.targets, alpha)
        if self.has_reset_cost:  # noqa: SIM102 (a constant condition, so that `resets` need not exist)
            if self.centering.has_terminated:
                self.resets.train_on_batch(inputs, next_inputs, replay.terminals, indices, alpha)
        actor.sample_batch(replay.states, indices, inputs, rng)
        self.compute_action_gradients(inputs)
        actor.update_weights(alpha)

    def compute_targets(self, indices: Array, next_inputs: Array, alpha: float) -> None:
        """Fill `targets`, and update ξ."""
        replay, centering = self.replay, self.centering
        next_q1, next_q2 = self.critic1.target.forward(next_inputs), self.critic2.target.forward(next_inputs)
        for i, index in enumerate(indices):
            next_value = min(next_q1[i, 0], next_q2[i, 0]) + self.actor.compute_entropy_bonus(i)
            reward, terminal = replay.rewards[index], replay.terminals[index]
            self.targets[i] = centering.compute_target(reward, replay.get_duration(index), terminal, next_value)
            if self.has_reset_cost:
                self.targets[i] -= self.resets.get_cost() * terminal
        centering.update_offset(alpha)

    def compute_action_gradients(self, inputs: Array) -> None:
        """Set the actor's `action_gradients` to ∂min(Q₁, Q₂)/∂A at `inputs`."""
        network1, network2, gradients = self.critic1.network, self.critic2.network, self.actor.action_gradients
        q1, q2 = network1.forward(inputs), network2.forward(inputs)
        for i in range(len(inputs)):
            is_first = q1[i, 0] <= q2[i, 0]
            network1.output_gradients[i, 0], network2.output_gradients[i, 0] = is_first, not is_first
        network1.backward_inputs()
        network2.backward_inputs()
        for i in range(len(inputs)):
            network = network1 if q1[i, 0] <= q2[i, 0] else network2
            for j in range(gradients.shape[1]):
                gradients[i, j] = network.compute_input_gradient(i, self.encoder.size + j)

"""The speed of `streaming-actor-critic` against the same update in PyTorch, in CPU time on one thread.

    pip install ".[sb3]"
    python bench/streaming_speed.py

Both learn from the same recorded steps first, to confirm that their weights agree. Our time includes the task, and
PyTorch's does not. Every figure is the best of three.
"""

import math

import numpy as np
import torch
from helpers import measure_seconds
from torch.nn import functional

import rewardrate as rr
from rewardrate.agents.deep.streaming_actor_critic import HEAD_STEP_RATIO, REWARD_WINDOW, VALUE_SCALE
from rewardrate.engine.spaces import Step
from rewardrate.values.networks.policy_heads import INITIAL_LOG_STD, MAX_LOG_STD, MIN_LOG_STD
from rewardrate.values.networks.streaming import BOUND_DECAY, LEAKY_SLOPE

TASK = rr.tasks.ContinuousPendulum()
RECORDED_STEPS, COMPILED_STEPS = 300, 50_000
MIN_SPEEDUP = 20
MAX_RELATIVE_DIFFERENCE = 0.01  # of the two changes in the weights


class TorchWeights:
    """Tensors with their traces and bounds, updated by PyTorch's fused list operations."""

    def __init__(self, arrays):
        self.tensors = [torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in arrays]
        self.traces, self.bounds = ([torch.zeros_like(tensor) for tensor in self.tensors] for _ in range(2))

    def forward(self, x):
        for matrix, biases in zip(self.tensors[:-2:2], self.tensors[1:-2:2], strict=True):
            x = functional.leaky_relu(functional.layer_norm(torch.addmm(biases, x, matrix), biases.shape), LEAKY_SLOPE)
        return torch.addmm(self.tensors[-1], x, self.tensors[-2])

    @torch.no_grad()
    def step(self, gradients, decay, delta, alpha):
        torch._foreach_mul_(self.traces, decay)
        torch._foreach_add_(self.traces, gradients)
        updates = torch._foreach_mul(self.traces, delta)
        torch._foreach_mul_(self.bounds, BOUND_DECAY)
        torch._foreach_maximum_(self.bounds, torch._foreach_abs(updates))
        torch._foreach_addcdiv_(self.tensors, updates, torch._foreach_add(self.bounds, 1e-8), alpha)


def list_arrays(network):
    return [array.copy() for layer in network.get_layers(network.weights) for array in layer]


def record_steps(agent):
    """Return the initial weights of actor and critic, steps with unclipped actions, and the final weights."""
    simulator, spaces = TASK.build()
    learner, rng, steps = agent.build(spaces), rr.Stream(0), []
    learner.initialize(rng)
    initial_weights = list_arrays(learner.actor), list_arrays(learner.critic)
    state = np.array(simulator.start(rng))
    learner.start(state, rng)
    for _ in range(RECORDED_STEPS):
        action = learner.act(state, rng)
        next_state, reward = simulator.step(state, action, rng)
        steps.append(Step(state, learner.head.samples[0].copy(), reward, np.array(next_state), 1.0, False))
        learner.learn(steps[-1], rng)
        state = steps[-1].next_state
    return initial_weights, steps, (list_arrays(learner.actor), list_arrays(learner.critic))


def train_in_torch(agent, initial_weights, steps):
    """Return the weights of actor and critic after `steps`."""
    (actor, critic), head = map(TorchWeights, initial_weights), TorchWeights([[INITIAL_LOG_STD]])
    log_std, state_mean, state_variance = head.tensors[0], steps[0].state.copy(), np.zeros(len(steps[0].state))
    rate, reward_mean, reward_variance = steps[0].reward, 0.0, 0.0
    for count, (state, sample, reward, next_state, _, _) in enumerate(steps, 1):
        state_std = np.sqrt(np.where(state_variance > 0, state_variance, 1.0))
        x, next_x = torch.from_numpy(np.float32(([[state], [next_state]] - state_mean) / state_std).clip(-10, 10))
        mean = actor.forward(x)
        torch.normal(mean.detach(), log_std.detach().exp())  # for its cost; the recorded sample is used

        residual, window = reward - reward_mean, min(count, REWARD_WINDOW)
        reward_mean += residual / window
        reward_variance += (residual * (reward - reward_mean) - reward_variance) / window
        scale, value = VALUE_SCALE * (math.sqrt(reward_variance) or 1.0), critic.forward(x)
        with torch.no_grad():
            delta = (reward - rate) / scale + critic.forward(next_x).item() - value.item()
        rate += max(agent.eta * agent.alpha, 1 / count) * delta * scale

        z = (torch.from_numpy(np.float32(sample)) - mean) / log_std.exp()
        objective = (-z * z / 2 + (agent.entropy * np.sign(delta) - 1) * log_std).sum()
        gradients = torch.autograd.grad(objective + value.sum(), [*actor.tensors, *critic.tensors, log_std])
        relative_std, size = math.exp(min(log_std.item() - INITIAL_LOG_STD, 0)), len(actor.tensors)
        actor.step(gradients[:size], agent.lam, delta, agent.actor_alpha * math.sqrt(relative_std))
        critic.step(gradients[size:-1], agent.lam, delta, agent.alpha)
        head.step(gradients[-1:], agent.lam, delta, agent.actor_alpha * HEAD_STEP_RATIO)
        log_std.data.clamp_(MIN_LOG_STD, MAX_LOG_STD)

        residual = next_state - state_mean
        state_mean += residual / (count + 1)
        state_variance += (residual * (next_state - state_mean) - state_variance) / (count + 1)
    return [[tensor.detach().numpy() for tensor in network.tensors] for network in (actor, critic)]


def flatten_weights(networks):
    return np.concatenate([array.ravel() for arrays in networks for array in arrays])


def compare_speeds(agent):
    initial_weights, steps, final_weights = record_steps(agent)
    initial, ours = flatten_weights(initial_weights), flatten_weights(final_weights)
    theirs = flatten_weights(train_in_torch(agent, initial_weights, steps))
    difference = np.linalg.norm(ours - theirs) / np.linalg.norm(ours - initial)
    assert difference < MAX_RELATIVE_DIFFERENCE, difference
    torch_speed = len(steps) / measure_seconds(lambda: train_in_torch(agent, initial_weights, steps), 3)
    rr.run(TASK, agent, steps=10, runs=1)
    speed = COMPILED_STEPS / measure_seconds(lambda: rr.run(TASK, agent, steps=COMPILED_STEPS, runs=1, workers=1), 3)
    print(
        f"hidden={agent.hidden}: {speed:,.0f} steps/s; PyTorch {torch_speed:,.0f} ({speed / torch_speed:.0f}×); "
        f"target {MIN_SPEEDUP}×; the weight changes differ by {difference:.1e} of their norm"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for width in (64, 128):
        compare_speeds(rr.StreamingActorCritic(hidden=(width, width)))

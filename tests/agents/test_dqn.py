from pathlib import Path

import numpy as np
import pytest
import torch

import rewardrate as rr
from rewardrate.tasks import Pendulum, TwoLoop

DOUBLE_DQN_PATH = Path(__file__).parents[2] / "examples" / "double_dqn.py"


def copy_to_torch(learner, weights):
    return [
        [torch.tensor(array, requires_grad=True) for array in layer] for layer in learner.network.get_layers(weights)
    ]


def compute_outputs(layers, x, activation):
    for weights, biases in layers[:-1]:
        x = getattr(torch, activation)(x @ weights + biases)
    return x @ layers[-1][0] + layers[-1][1]


@pytest.mark.parametrize(
    ("activation", "hidden", "n_inputs", "debias"),
    [("tanh", (5, 18), 3, False), ("relu", (7,), 17, True), ("tanh", (), 2, False), ("relu", (70, 3), 2, False)],
)
def test_dqn_update_matches_pytorch(activation, hidden, n_inputs, debias):
    alpha, eta, gamma, batch = 0.01, 4, 0.9, 6
    agent = rr.DQN(alpha=alpha, eta=eta, gamma=gamma, hidden=hidden, activation=activation, debias=debias)
    agent = agent.replace(batch=batch, buffer=batch, update_every=batch)
    learner, rng = agent.build(rr.Spaces(3, None, n_inputs, np.zeros(n_inputs), np.ones(n_inputs))), rr.Stream(1)
    learner.initialize(rng)
    online, target = copy_to_torch(learner, learner.network.weights), copy_to_torch(learner, learner.network.weights)
    adam = torch.optim.Adam([array for layer in online for array in layer], lr=alpha)
    data_rng, rate = np.random.default_rng(0), 0.0
    for update in range(1, 4):
        shape = 2, batch, n_inputs
        states = (data_rng.normal(size=shape) * (data_rng.random(shape) < 0.7)).astype(np.float32)
        actions, rewards = data_rng.integers(3, size=batch), data_rng.normal(1, size=batch)
        for i in range(batch):
            learner.learn(rr.Step(states[0, i], actions[i], rewards[i], states[1, i], 1.0, False), rng)

        current_states, next_states = torch.tensor(states)
        next_values = compute_outputs(target, next_states, activation).detach().amax(1)
        td_targets = torch.tensor(rewards) - rate + gamma * next_values
        delta = td_targets - compute_outputs(online, current_states, activation)[range(batch), actions]
        rate_change = eta * alpha * delta.mean().item() / (1 - (1 - eta * alpha) ** update if debias else 1)
        rate += rate_change
        adam.zero_grad()
        ((delta - rate_change * debias) ** 2).mean().backward()
        adam.step()

        assert learner.reward_rate() == pytest.approx(rate, rel=1e-5)
        layers = zip(
            learner.network.get_layers(learner.network.gradient),
            learner.network.get_layers(learner.network.weights),
            strict=True,
        )
        for (gradients, weights), torch_layer in zip(layers, online, strict=True):
            for gradient, weight, reference in zip(gradients, weights, torch_layer, strict=True):
                assert gradient == pytest.approx(reference.grad.numpy(), abs=2e-6)
                if not debias:  # centering the errors leaves some gradients at rounding level, which Adam amplifies
                    assert weight == pytest.approx(reference.detach().numpy(), abs=2e-6)


def test_centering_improves_dqn_at_large_gamma_on_pendulum():
    agent = rr.DQN(alpha=1 / 64, gamma=0.99, eta=16, debias=True)
    centered = rr.run(Pendulum(), agent.replace(alpha=1 / 128), runs=4).metrics["reward"]
    uncentered = rr.run(Pendulum(), agent.replace(eta=0), runs=2).metrics["reward"]
    assert abs(centered.mean + 3.2) <= 4 * np.hypot(centered.se, 0.2)
    assert uncentered.mean < -8


def test_compiled_dqn_matches_uncompiled_up_to_rounding():
    agent = rr.DQN(hidden=(3, 3), batch=4, update_every=8, eta=1, debias=True)
    compiled = rr.run(Pendulum(), agent, steps=40, runs=1).learner()
    uncompiled = rr.run(Pendulum(), agent, steps=40, runs=1, compiled=False).learner()
    assert compiled.reward_rate() == pytest.approx(uncompiled.reward_rate(), rel=1e-5)
    assert compiled.network.gradient == pytest.approx(uncompiled.network.gradient, abs=1e-4)


def test_differential_dqn_converges_to_optimum_of_finite_task():
    agent = rr.DQN(gamma=1, eta=4, hidden=(16,), activation="relu", update_every=4, epsilon=0.5, decay=0.9998)
    result = rr.run(TwoLoop(), agent, steps=50_000, runs=2)
    assert result[0].samples("policy_rate") == pytest.approx([0.4, 0.4])
    assert result[0].samples("rate_estimate") == pytest.approx([0.4, 0.4], abs=0.01)


@pytest.mark.parametrize("params", [{"hidden": (10**6, 10**6)}, {"buffer": 10**12}])
def test_dqn_reports_required_memory_when_too_large(params):
    with pytest.raises(rr.InputError, match=r"would need [\d,.]+ GB"):
        rr.run(Pendulum(), rr.DQN(**params))


def test_double_dqn_example_is_short_and_finds_the_optimum_of_a_masked_task():
    assert len(DOUBLE_DQN_PATH.read_text(encoding="utf-8").splitlines()) < 40
    transitions = np.array([[[1.0, 0], [1, 0]], [[0, 1], [0, 1]]])  # action a leads to state a
    allowed = np.array([[True, True], [True, False]])
    model = rr.MDP.from_arrays(transitions, np.array([[0.5, 0], [2, 9]]), allowed=allowed)  # the cycle earns 1 a step
    setting = rr.run(model, f"{DOUBLE_DQN_PATH}:DoubleDQN", steps=100_000, runs=2)[0]
    assert setting.samples("policy_rate") == pytest.approx([1, 1])

"""Soft actor-critic: its update against a NumPy reference, and its learning on small tasks."""

import copy
import math

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.agents.deep.sac_actor import squash_sample
from rewardrate.agents.deep.sac_critics import RelativeValueCentering

SMALL = {"hidden": (5, 3), "batch": 4, "warmup": 6}
LOW, HIGH = np.array([-1.0, 2.0]), np.array([3.0, 2.5])
SPACES = rr.Spaces(0, None, 3, np.zeros(3), np.ones(3), action_low=LOW, action_high=HIGH)


class Cliff(rr.Task):
    """The reward is the action a. A step terminates with probability `risk` × a², and takes 1 + `delay` × a²."""

    risk: float = 0.0
    delay: float = 0.0

    action_low, action_high = 0.0, 1.0
    low, high = (0.0,), (1.0,)

    def setup(self):
        self.terminated, self.duration = False, 1.0

    def start(self, rng):
        return (rng.random(),)

    def step(self, state, action, rng):
        self.terminated = rng.random() < self.risk * action[0] ** 2
        self.duration = 1 + self.delay * action[0] ** 2
        return (rng.random(),), action[0]


def copy_layers(network):
    return [[array.astype(float) for array in layer] for layer in network.get_layers(network.weights)]


def compute_outputs(layers, x):
    for matrix, biases in layers[:-1]:
        x = np.tanh(x @ matrix + biases)
    return x @ layers[-1][0] + layers[-1][1]


def sample_actions(layers, states, noise):
    mean, log_std = np.split(compute_outputs(layers, states), 2, axis=1)
    actions = np.tanh(mean + np.exp(log_std) * noise)
    log_densities = -(noise**2) / 2 - log_std - math.log(math.tau) / 2 - np.log(1 - actions**2)
    return actions, log_densities.sum(axis=1)


def compute_minimum_value(critics, states, actions):
    return np.minimum(*(compute_outputs(layers, np.hstack([states, actions]))[:, 0] for layers in critics))


def assert_matches_finite_differences(network, layers, compute_loss):
    for gradients, arrays in zip(network.get_layers(network.gradient), layers, strict=True):
        for gradient, array in zip(gradients, arrays, strict=True):
            for index in np.ndindex(array.shape):
                losses, weight = [], array[index]
                for change in (1e-6, -1e-6, 0):
                    array[index] = weight + change
                    losses.append(compute_loss(layers))
                assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=3e-6)


@pytest.mark.parametrize(("gamma", "eta"), [(1, 10), (0.9, 10), (0.9, 0)])
def test_sac_gradients_match_finite_differences(gamma, eta):
    agent = rr.SAC(gamma=gamma, eta=eta, activation="tanh", hidden=(5, 3), batch=6, warmup=3, alpha=0.01, tau=0.1)
    learner, rng, data_rng = agent.build(SPACES), rr.Stream(1), np.random.default_rng(0)
    learner.initialize(rng)
    learner.critic2.network.get_layers(learner.critic2.network.weights)[-1][1][:] += 0.1
    states, next_states = data_rng.normal(2, 3, size=(2, 6, 3))
    actions, rewards = data_rng.uniform(LOW, HIGH, size=(6, 2)), data_rng.normal(5, 2, size=6)
    for transition in zip(states, actions, rewards, next_states, strict=True):
        learner.learn(rr.Step(*transition, 1.0, False), rng)
    before, noise_rng = copy.deepcopy(learner), copy.deepcopy(rng)
    learner.train_on_batch(np.arange(6), rng)

    next_noise, noise = np.reshape([noise_rng.normal() for _ in range(24)], (2, 6, 2))
    states, next_states = ((array - states.mean(axis=0)) / states.std(axis=0) for array in (states, next_states))
    rewards = (rewards - rewards.mean()) / rewards.std() if eta else rewards / np.sqrt(np.mean(rewards**2))
    policy, temperature, offset = copy_layers(before.actor.network), before.actor.temperature, before.centering.offset
    next_actions, next_log_densities = sample_actions(policy, next_states, next_noise)
    targets = [copy_layers(critic.target) for critic in (before.critic1, before.critic2)]
    next_values = compute_minimum_value(targets, next_states, next_actions) - temperature * (next_log_densities - 1)
    assert learner.centering.offset == pytest.approx(offset + eta * 0.01 * (next_values.mean() - offset), abs=1e-7)

    def compute_critic_loss(layers):
        values = compute_outputs(layers, np.hstack([states, 2 * (actions - LOW) / (HIGH - LOW) - 1]))[:, 0]
        return np.mean((rewards + gamma * (next_values - offset) - values) ** 2) / 2

    def compute_actor_loss(layers):
        sampled_actions, log_densities = sample_actions(layers, states, noise)
        critics = [copy_layers(critic.network) for critic in (learner.critic1, learner.critic2)]
        return np.mean(temperature * log_densities - compute_minimum_value(critics, states, sampled_actions))

    for new, old in [(learner.critic1, before.critic1), (learner.critic2, before.critic2)]:
        assert_matches_finite_differences(new.network, copy_layers(old.network), compute_critic_loss)
        assert new.target.weights == pytest.approx(0.9 * old.target.weights + 0.1 * new.network.weights, abs=1e-6)
    assert_matches_finite_differences(learner.actor.network, policy, compute_actor_loss)
    rate, old_average = 20 / (20 + 3), before.actor.averaged_network.weights  # 3 updates precede this one
    expected_average = old_average + rate * (learner.actor.network.weights - old_average)
    assert learner.actor.averaged_network.weights == pytest.approx(expected_average, abs=1e-6)
    entropy = -sample_actions(policy, states, noise)[1].mean()
    assert learner.actor.temperature_gradient == pytest.approx([entropy + 1], abs=1e-5)


@pytest.mark.parametrize(("update_count", "expected_rate"), [(0, 1), (60, 20 / 80), (10**6, 0.0005)])
def test_averaged_weights_follow_the_actor_at_a_decreasing_rate(update_count, expected_rate):
    actor = rr.SAC(**SMALL).build(SPACES).actor
    actor.network.weights[:], actor.averaged_network.weights[:], actor.update_count = 5, 1, update_count
    actor.update_averaged_weights()
    assert actor.averaged_network.weights == pytest.approx(1 + expected_rate * (5 - 1))
    assert actor.update_count == update_count + 1


def test_values_use_the_averaged_weights_and_exploration_does_not():
    learner, rng, state = rr.SAC(**SMALL).build(SPACES), rr.Stream(1), np.ones(3)
    learner.initialize(rng)
    actor = learner.actor
    assert actor.averaged_network.weights.tolist() == actor.network.weights.tolist()
    expected_sample = actor.sample_action(state, rr.Stream(2)).tolist()
    actor.averaged_network.weights[:] = 0
    assert learner.values(state) == pytest.approx((LOW + HIGH) / 2)
    assert actor.sample_action(state, rr.Stream(2)).tolist() == expected_sample


def test_squash_sample_is_finite_when_tanh_saturates():
    assert squash_sample(0.5) == pytest.approx((math.tanh(0.5), math.log(1 - math.tanh(0.5) ** 2)))
    assert squash_sample(-1000.0) == pytest.approx((-1, math.log(4) - 2000))


def test_centering_shifts_terminal_and_other_targets_equally():
    centering = RelativeValueCentering(0.9, 1.0, False)
    for reward in (1.0, 7.0):  # the mean is 4, and the root mean square 5
        centering.record_step(rr.Step(0, 0, reward, 0, 1.0, True))
    centering.offset = 0.5
    shift = (4 / 5 + 0.9 * 0.5) / (1 - 0.9)  # an uncentered value minus the centered one
    assert centering.compute_target(2.0, 1.0, True, 123.0) == pytest.approx(2 / 5 - shift)
    assert centering.compute_target(2.0, 1.0, False, 3 - shift) == pytest.approx(2 / 5 + 0.9 * 3 - shift)


def test_terminal_step_is_stored_with_the_next_start_only_for_the_reward_rate():
    spaces = rr.Spaces(0, None, 1, episodic=True, action_low=LOW, action_high=HIGH)
    for agent, expected in [(rr.SAC(), [5, 3]), (rr.SAC(gamma=0.9), [2, 3])]:
        learner, rng = agent.build(spaces), rr.Stream()
        for next_state, terminal in [(2.0, True), (3.0, False)]:  # a termination, then a truncation
            learner.learn(rr.Step(np.zeros(1), LOW, 0.0, np.array([next_state]), 1.0, terminal), rng)
            learner.start(np.array([5.0]), rng)
        assert learner.replay.next_states[:2, 0].tolist() == expected


def run_interpreted(task, agent):
    return rr.run(task, agent, steps=40, runs=1, bins=40, compiled=False)[0]


@pytest.mark.parametrize("gamma", [1, 0.9])
@pytest.mark.parametrize(("scale", "shift"), [(1, 100), (0.01, -100), (100, 0)])
def test_sac_is_invariant_to_reward_shift_and_scale(gamma, scale, shift):
    agent = rr.SAC(gamma=gamma, alpha=0.01, **SMALL)
    expected = run_interpreted(rr.tasks.ContinuousPendulum(), agent)
    actual = run_interpreted(rr.tasks.ContinuousPendulum(scale=scale, shift=shift), agent)
    for name in ("reward", "rate_estimate"):
        assert (actual.curves(name) - shift) / scale == pytest.approx(expected.curves(name), abs=1e-5)


@pytest.mark.usefixtures("disable_compilation")
def test_saved_live_sac_continues_unchanged(tmp_path):
    def run_steps(live, rng):
        actions = [live.start(rng.random(1))]
        for _ in range(15):
            terminated = rng.random() < 0.3
            action = live.step(rng.random(1), rng.normal(), duration=rng.uniform(1, 2), terminated=terminated)
            actions.append(np.copy(live.start(rng.random(1)) if terminated else action))
        return np.ravel(actions[1:]).tolist(), live.reward_rate, live.values([0.5]).tolist()

    live = rr.LiveAgent(rr.SAC(alpha=0.05, decay=0.99, buffer=20, **SMALL), Cliff())
    run_steps(live, np.random.default_rng(0))
    live.save(tmp_path / "agent")
    loaded = rr.LiveAgent.load(tmp_path / "agent")
    assert run_steps(loaded, np.random.default_rng(1)) == run_steps(live, np.random.default_rng(1))


@pytest.mark.usefixtures("disable_compilation")
def test_exported_arrays_reproduce_the_frozen_policy():
    setting = run_interpreted(rr.tasks.LinearQuadratic(), rr.SAC(activation="tanh", **SMALL))
    policy, state = rr.freeze(setting), np.array([0.3, -50.0, 0.1])
    a = policy.arrays()
    inputs = np.clip((state - a["input_mean"]) * a["input_scale"], -a["input_limit"], a["input_limit"])
    outputs = np.tanh(compute_outputs([(a[f"weights_{i}"], a[f"biases_{i}"]) for i in range(3)], inputs))
    expected = a["action_low"] + (outputs + 1) / 2 * (a["action_high"] - a["action_low"])
    assert a["output_activation"] == "tanh"
    assert policy.action(state) == pytest.approx(expected, abs=1e-6)


def run_on_cliff(task, **parameters):
    """Return the setting and its final deterministic action. All calls share one compilation."""
    agent = rr.SAC(hidden=(16,), batch=64, alpha=0.003).replace(**parameters)
    setting = rr.run(task, agent, steps=20_000, runs=1, bins=2)[0]
    return setting, setting.learner().values(np.array([0.5]))[0]


def test_reset_cost_holds_terminations_at_reset_rate():
    setting, action = run_on_cliff(Cliff(risk=0.4), reset_rate=0.1)  # 0.4 a² = 0.1
    assert action == pytest.approx(0.5, abs=0.15)
    assert setting.curves("reward")[0, -1] == pytest.approx(0.5, abs=0.05)
    assert setting.samples("rate_estimate") == pytest.approx([action], abs=0.05)
    assert run_on_cliff(Cliff(risk=0.4), reset_rate=1)[1] > 0.85


def test_sac_maximizes_reward_per_unit_of_time():
    setting, action = run_on_cliff(Cliff(delay=4))  # a/(1 + 4a²) has its maximum 0.25 at 0.5
    assert action == pytest.approx(0.5, abs=0.05)
    assert setting.samples("rate_estimate") == pytest.approx([0.25], abs=0.01)


def test_sac_run_that_overflows_is_diverged():
    assert rr.run(Cliff(), rr.SAC(hidden=(16,), batch=64, alpha=1e6, eta=1e-6), steps=500, runs=1)[0].diverged


@pytest.mark.parametrize(
    ("task", "parameters", "message"),
    [
        ("pendulum", {}, "needs continuous actions"),
        ("continuous-pendulum", {"hidden": (10**6, 10**6)}, r"hidden=\(1000000, 1000000\).* would need [\d,.]+ GB"),
        ("continuous-pendulum", {"buffer": 10**12}, "the replay buffer would need"),
        ("continuous-pendulum", {"reset_rate": 0.1}, "never terminates"),
        ("continuous-pendulum", {"reset_rate": 0.1, "gamma": 0.9}, "has no effect with gamma=0.9"),
        ("continuous-pendulum", {"alpha": 0.5}, "must be at most 1"),
        (Cliff(), {"gamma": 0.9}, "ignores step durations"),
    ],
)
def test_sac_rejects_invalid_input(task, parameters, message):
    with pytest.raises(rr.InputError, match=message):
        rr.run(task, rr.SAC(**parameters))


def test_live_sac_is_rejected_if_its_networks_fit_in_memory_only_separately(monkeypatch):
    monkeypatch.setattr("rewardrate.common.memory.read_free_memory", lambda: 170e6)
    agent = rr.SAC(hidden=(1500, 1500), batch=1, buffer=10)  # each network is checked for 150 MB
    with pytest.raises(rr.InputError, match="the agent or task would need"):
        rr.LiveAgent(agent, Cliff())

"""Checks single updates against values computed from the equations."""

import inspect

import numpy as np
import pytest
import torch
from stable_baselines3.common.buffers import ReplayBuffer

from rewardrate.sb3.discounting import compute_offset_weights

OFF_POLICY_ALGORITHMS = ["DQN", "SAC", "TD3"]


def test_offset_weights_match_worked_example():
    # One step, three steps (1 + 0.9 + 0.81), and both with a termination (1 / 0.1).
    weights = compute_offset_weights(np.array([0, 0, 1, 1]), 0.9, discounts=np.array([0.9, 0.729, 0.9, 0.729]))
    assert weights == pytest.approx([1, 2.71, 10, 10])


def set_constant_output(network, value):
    """Make every output of a value network the same constant."""
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.weight.zero_()
                layer.bias.fill_(value)


def run_one_update(model, offset, value=2.0, next_value=4.0, batch_size=32):
    """Train once from known values, with no step penalty, and return the batch that the training loop received."""
    network_name = "q_net" if hasattr(model, "q_net") else "critic"
    set_constant_output(getattr(model, network_name), value)
    set_constant_output(getattr(model, network_name + "_target"), next_value)
    model.reward_offset, model._is_penalty_allowed, model._step_penalty = offset, False, 0.0
    batches = []

    def record_batch(*_):
        scopes = (call.frame.f_locals for call in inspect.stack(0))
        batches.append(next(scope["replay_data"] for scope in scopes if "replay_data" in scope))

    with getattr(model, network_name + "_target").register_forward_hook(record_batch):
        model.train(gradient_steps=1, batch_size=batch_size)
    return batches[0]


@pytest.mark.parametrize(
    ("algorithm", "offset", "error"),
    # δ = R − R̄ + γ Q⁻ − Q = 1 − R̄ + 0.5 × 4 − 2, which DQN's Huber loss clips to [−1, 1].
    [("DQN", 0.25, 0.75), ("DQN", -5, 1), ("DQN", 5, -1), ("TD3", 0.25, 0.75), ("TD3", -5, 6)],
)
def test_offset_update_uses_td_error(algorithm, offset, error, make_env, make_model):
    model = make_model(algorithm, make_env(algorithm, shift=1, slope=0), gamma=0.5, gradient_steps=0).learn(64)
    run_one_update(model, offset)
    assert model.reward_offset == pytest.approx(offset + 0.01 * error)


def test_sac_td_error_includes_entropy(make_env, make_model, monkeypatch):
    model = make_model("SAC", make_env("SAC", shift=1, slope=0), gamma=0.5, gradient_steps=0, ent_coef=0.2).learn(64)
    action_log_prob = model.actor.action_log_prob
    monkeypatch.setattr(
        model.actor,
        "action_log_prob",
        lambda observations: (action_log_prob(observations)[0], torch.full((len(observations),), -3.0)),
    )
    run_one_update(model, offset=0.25)
    assert model.reward_offset == pytest.approx(0.25 + 0.01 * (1 - 0.25 + 0.5 * (4 + 0.2 * 3) - 2))


@pytest.mark.parametrize("algorithm", OFF_POLICY_ALGORITHMS)
def test_simple_centering_updates_offset_in_float64(algorithm, make_env, make_model):
    model = make_model(
        algorithm, make_env(algorithm, shift=100, slope=0), centering="simple", eta=1e-9, gradient_steps=0
    ).learn(64)
    run_one_update(model, offset=99.0)
    assert model.reward_offset - 99 == pytest.approx(1e-9, rel=1e-4)


@pytest.mark.parametrize("algorithm", OFF_POLICY_ALGORITHMS)
def test_rewards_are_stored_raw_and_centered_when_sampled(algorithm, make_env, make_model):
    model = make_model(algorithm, make_env(algorithm, shift=100, slope=0, time_limit=5)).learn(100)
    assert (run_one_update(model, offset=97.0).rewards == 3).all()
    assert (run_one_update(model, offset=101.0).rewards == -1).all()
    assert (model.replay_buffer.sample(100).rewards == 100).all()


def test_off_policy_update_weights_offset_at_termination(make_env, make_model):
    model = make_model("TD3", make_env("TD3", shift=1, slope=0, terminates=True), gamma=0.9, gradient_steps=0).learn(64)
    batch = run_one_update(model, offset=0.5, batch_size=256)
    terminal_fraction = batch.dones.mean().item()
    assert 0 < terminal_fraction < 1
    assert batch.rewards.numpy() == pytest.approx(np.where(batch.dones, 1 - 0.5 * 10, 1 - 0.5))
    mean_error = terminal_fraction * (1 - 5 - 2) + (1 - terminal_fraction) * (1 - 0.5 + 0.9 * 4 - 2)
    mean_weight = terminal_fraction * 10 + 1 - terminal_fraction
    assert model.reward_offset == pytest.approx(0.5 + 0.01 * mean_error / mean_weight)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_n_step_return_subtracts_offset_at_every_step(gamma, make_env, make_model):
    # The time limit truncates returns to one, two or three steps.
    model = make_model("DQN", make_env("DQN", shift=100, slope=0, time_limit=4), gamma=gamma, n_steps=3).learn(64)
    returns = run_one_update(model, offset=98.0).rewards.numpy()
    assert np.unique(returns.round(3)) == pytest.approx(2 * np.cumsum([1, gamma, gamma**2]))
    assert (run_one_update(model, offset=100.0).rewards.abs() < 1e-3).all()
    assert (model.replay_buffer.rewards[:32] == 100).all()


def test_custom_buffer_is_centered_and_disables_n_steps(make_env, make_model):
    class CustomBuffer(ReplayBuffer):
        pass

    with pytest.warns(UserWarning, match="n_steps=3` is ignored"):
        model = make_model("DQN", make_env("DQN", shift=100, slope=0), n_steps=3, replay_buffer_class=CustomBuffer)
    assert (run_one_update(model.learn(64), offset=98.0).rewards == 2).all()
    assert type(model.replay_buffer) is CustomBuffer


@pytest.mark.parametrize("terminates", [False, True])
def test_initial_offset_is_mean_reward_over_mean_weight(algorithm, terminates, make_env, make_model):
    env = make_env(algorithm, shift=100, terminates=terminates, time_limit=25)
    terminations = []

    def record_terminations(variables, _):
        terminations.extend(
            done and not info["TimeLimit.truncated"]
            for done, info in zip(variables["dones"], variables["infos"], strict=True)
        )
        return True

    model = make_model(algorithm, env, eta=1e-12).learn(64, record_terminations)
    assert any(terminations) == terminates
    assert model.reward_offset == pytest.approx(
        np.mean(env.get_attr("rewards")) / np.where(terminations, 100, 1).mean()
    )


@pytest.mark.parametrize(
    ("centering", "offset"),
    # From R̄ = 1 with R = 3 and V = 10: δ = 3 − 1 + 9 − 10 = 1 at every step, including truncations, and R − R̄ = 2.
    [("value", 1 + 0.5 * 1), ("simple", 1 + 0.5 * 2)],
)
def test_ppo_excludes_truncation_bootstrap_from_reward(centering, offset, make_env, make_model):
    env = make_env("PPO", shift=3, slope=0, time_limit=4)
    model = make_model("PPO", env, gamma=0.9, gae_lambda=0, centering=centering)
    set_constant_output(model.policy.value_net, 10.0)
    model.reward_offset = 1.0
    model.learn(64)
    assert model.reward_rate == 3
    assert model.reward_offset == pytest.approx(offset)
    assert model.rollout_buffer.advantages == pytest.approx(3 - offset + 9 - 10, abs=1e-5)


def test_ppo_update_weights_offset_at_termination(make_env, make_model):
    model = make_model("PPO", make_env("PPO", shift=3, slope=0, terminates=True), gamma=0.9, gae_lambda=0)
    set_constant_output(model.policy.value_net, 10.0)
    model.reward_offset = 1.0
    model.learn(64)
    terminated = np.vstack([model.rollout_buffer.episode_starts[1:], model._last_episode_starts])
    terminal_fraction = terminated.mean()
    assert 0 < terminal_fraction < 1
    mean_error = terminal_fraction * (3 - 10 - 10) + (1 - terminal_fraction) * 1
    offset = 1 + 0.5 * mean_error / (terminal_fraction * 10 + 1 - terminal_fraction)
    assert model.reward_offset == pytest.approx(offset)
    assert model.rollout_buffer.rewards == pytest.approx(3 - offset * np.where(terminated, 10, 1))

"""The classes as replacements for Stable-Baselines3's: results without centering, saving, logging and validation."""

import json
import math
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize
from torch.nn.utils import parameters_to_vector

import rewardrate.sb3
from rewardrate.errors import InputError


def get_weights(model):
    return parameters_to_vector(model.policy.parameters()).detach()


@pytest.mark.parametrize("disabling_kwargs", [{"centering": None}, {"eta": 0}])
def test_disabled_centering_matches_stable_baselines(algorithm, disabling_kwargs, make_env, make_model):
    def learn_weights(**kwargs):
        return get_weights(
            make_model(
                algorithm, VecNormalize(make_env(algorithm, terminates=True, time_limit=9)), gamma=1, **kwargs
            ).learn(128)
        )

    assert torch.equal(learn_weights(**disabling_kwargs), learn_weights(library=stable_baselines3))


def test_positional_arguments_match_stable_baselines():
    model = rewardrate.sb3.DQN("MlpPolicy", "CartPole-v1", 0.125, 500)
    assert (model.learning_rate, model.buffer_size, model.centering) == (0.125, 500, "value")
    assert isinstance(model, stable_baselines3.DQN)


def test_dict_observations_match_box_observations(algorithm, make_env, make_model):
    plain, as_dict = (
        make_model(algorithm, make_env(algorithm, shift=100, as_dict=flag)).learn(128) for flag in (False, True)
    )
    assert torch.equal(get_weights(plain), get_weights(as_dict))
    assert plain.reward_offset == as_dict.reward_offset > 100


def test_learn_in_two_calls_matches_one_call(algorithm, make_env, make_model):
    one_call = make_model(algorithm, make_env(algorithm)).learn(192)
    two_calls = make_model(algorithm, make_env(algorithm)).learn(128).learn(64, reset_num_timesteps=False)
    assert torch.equal(get_weights(one_call), get_weights(two_calls))
    assert (one_call.reward_offset, one_call.reward_rate) == (two_calls.reward_offset, two_calls.reward_rate)


def test_loaded_model_resumes_exactly(algorithm, make_env, make_model, tmp_path):
    model = make_model(algorithm, make_env(algorithm, shift=100), centering="simple", eta=0.25).learn(128)
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        data = json.loads(archive.read("data"))
    assert data["reward_offset"] == model.reward_offset != float(np.float32(model.reward_offset))
    assert "rewardrate" not in json.dumps([entry[":type:"] for entry in data.values() if ":type:" in str(entry)])

    loaded = type(model).load(tmp_path / "model", make_env(algorithm, shift=100))
    assert loaded.reward_rate == model.reward_rate
    if algorithm != "PPO":
        model.save_replay_buffer(tmp_path / "replay")
        loaded.load_replay_buffer(tmp_path / "replay")
    for instance in (model, loaded):
        instance.set_env(make_env(algorithm, shift=100))
        instance.set_random_seed(1)
        instance.learn(64, reset_num_timesteps=False)
    assert torch.equal(get_weights(model), get_weights(loaded))
    assert model.reward_offset == loaded.reward_offset


def test_saved_models_are_interchangeable_with_stable_baselines(algorithm, make_env, make_model, tmp_path):
    centered = make_model(algorithm, make_env(algorithm, shift=100)).learn(64)
    centered.save(tmp_path / "centered")
    assert torch.equal(
        get_weights(getattr(stable_baselines3, algorithm).load(tmp_path / "centered")), get_weights(centered)
    )

    make_model(algorithm, make_env(algorithm, shift=100), library=stable_baselines3).learn(64).save(tmp_path / "plain")
    loaded = type(centered).load(tmp_path / "plain", make_env(algorithm, shift=100), eta=1e-9).learn(64)
    assert 0 < loaded.reward_offset < 1e-6  # its values were learned with R̄ = 0, so R̄ must not jump to 100


def test_reward_rate_averages_recent_raw_rewards(algorithm, make_env, make_model):
    env = make_env(algorithm, shift=100, time_limit=5)
    model = make_model(algorithm, VecNormalize(env), centering=None, rate_window=20)
    assert math.isnan(model.reward_rate)
    model.learn(64)
    assert model.reward_rate == pytest.approx(np.array(env.get_attr("rewards"))[:, -10:].mean())


def test_rate_and_offset_are_logged_without_episodes(algorithm, make_env, make_model, tmp_path):
    model = make_model(
        algorithm, make_env(algorithm, shift=7, slope=0), **({} if algorithm == "PPO" else {"log_steps": 64})
    )
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(192).learn(64, log_interval=None)
    model.logger.close()
    log = pd.read_csv(tmp_path / "progress.csv")
    assert log["time/total_timesteps"].tolist() == [64, 128, 192]
    assert log["rollout/reward_rate"].tolist() == [7, 7, 7]
    assert log["train/reward_offset"].iloc[-1] == pytest.approx(7, abs=0.5)


def test_callback_is_initialized_once_and_can_stop_training(algorithm, make_env, make_model):
    class StopCallback(BaseCallback):
        init_count = 0

        def _init_callback(self):
            self.init_count += 1

        def _on_step(self):
            return self.n_calls < 10

    callback = StopCallback()
    model = make_model(algorithm, make_env(algorithm)).learn(1000, callback)
    assert (model.num_timesteps, callback.init_count) == (20, 1)


def test_reward_normalization_is_rejected(algorithm, make_env, make_model):
    with pytest.raises(InputError, match=r"grows with any shift.*norm_reward=False"):
        make_model(algorithm, VecNormalize(make_env(algorithm)))
    model = make_model(algorithm, VecNormalize(make_env(algorithm), norm_reward=False)).learn(64)
    model.set_env(VecNormalize(make_env(algorithm)))
    with pytest.raises(InputError, match="norm_reward=False"):
        model.learn(64)


def test_vec_normalize_scale_grows_with_shift_and_at_gamma_one(make_env):
    def measure_scale(shift, gamma, steps):
        env = VecNormalize(make_env("DQN", shift=shift), gamma=gamma)
        env.reset()
        for _ in range(steps):
            env.step(np.ones(2, int))
        return env.ret_rms.var**0.5

    assert measure_scale(shift=100, gamma=0.99, steps=200) > 20 * measure_scale(shift=0, gamma=0.99, steps=200)
    assert measure_scale(shift=0, gamma=1, steps=800) == pytest.approx(
        4 * measure_scale(shift=0, gamma=1, steps=200), rel=0.05
    )


def test_gamma_one_accepts_truncation_and_rejects_termination(algorithm, make_env, make_model):
    assert math.isfinite(make_model(algorithm, make_env(algorithm, time_limit=5), gamma=1).learn(128).reward_offset)
    with pytest.raises(InputError, match=r"rewardrate\.gym\.Continuing"):
        make_model(algorithm, make_env(algorithm, terminates=True), gamma=1).learn(128)


def test_gamma_one_rejects_termination_in_loaded_buffer(make_env, make_model):
    model = make_model("DQN", make_env("DQN"), gamma=1)
    model.replay_buffer = make_model("DQN", make_env("DQN", terminates=True)).learn(64).replay_buffer
    with pytest.raises(InputError, match="an episode terminated"):
        model.learn(64)


def test_non_finite_reward_is_rejected(make_env, make_model):
    with pytest.raises(InputError, match="rewards must be finite"):
        make_model("DQN", make_env("DQN", shift=math.nan)).learn(64)


@pytest.mark.parametrize(
    "kwargs",
    [{"centering": "valu"}, {"eta": -1}, {"eta": math.nan}, {"gamma": 1.01}, {"rate_window": 0}, {"log_steps": 0.5}],
)
def test_invalid_parameter_is_named_in_error(kwargs):
    with pytest.raises(InputError, match=f"{next(iter(kwargs))} must be"):
        rewardrate.sb3.DQN("MlpPolicy", gymnasium.make("CartPole-v1"), buffer_size=10, **kwargs)


def test_import_without_stable_baselines_gives_install_command():
    script = "import sys; sys.modules['stable_baselines3'] = None; import rewardrate.sb3"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'stable-baselines3" in process.stderr


@pytest.mark.parametrize("calls_super", [False, True])
def test_overridden_method_is_centered_once(algorithm, calls_super, make_env, make_model):
    name = "collect_rollouts" if algorithm == "PPO" else "train"
    base_class = getattr(rewardrate.sb3, algorithm)
    method = getattr(base_class if calls_super else getattr(stable_baselines3, algorithm), name)
    subclass = type("Subclass", (base_class,), {name: lambda *args, **kwargs: method(*args, **kwargs)})
    library = SimpleNamespace(**{algorithm: subclass})
    model = make_model(algorithm, make_env(algorithm, shift=100), library=library).learn(80)
    expected = make_model(algorithm, make_env(algorithm, shift=100)).learn(80)
    assert model.reward_offset == expected.reward_offset
    assert torch.equal(get_weights(model), get_weights(expected))


def test_train_that_bypasses_sample_is_rejected(make_env, make_model):
    class CustomDQN(rewardrate.sb3.DQN):
        def train(self, **kwargs):
            self.q_net(self.replay_buffer._get_samples(np.arange(4)).observations)

    with pytest.raises(InputError, match=r"CustomDQN\.train .* self\.replay_buffer\.sample"):
        make_model("DQN", make_env("DQN"), library=SimpleNamespace(DQN=CustomDQN)).learn(64)


@pytest.mark.parametrize(("saved_n_steps", "n_steps"), [(3, 3), (3, 1), (1, 5)])
def test_load_applies_new_gamma_and_n_steps(saved_n_steps, n_steps, make_env, make_model, tmp_path):
    make_model("DQN", make_env("DQN"), n_steps=saved_n_steps).save(tmp_path / "model")
    loaded = rewardrate.sb3.DQN.load(tmp_path / "model", make_env("DQN"), gamma=0.5, n_steps=n_steps).learn(64)
    discounts = loaded.replay_buffer.sample(200).discounts
    assert discounts is None if n_steps == 1 else discounts.min() == 0.5**n_steps


def test_explicit_n_step_buffer_uses_gamma_of_model(make_env, make_model):
    kwargs = {"replay_buffer_class": NStepReplayBuffer, "gamma": 0.5}
    assert make_model("DQN", make_env("DQN"), **kwargs).replay_buffer.gamma == 0.5
    with pytest.raises(InputError, match=r"replay_buffer_kwargs has gamma=0\.9"):
        make_model("DQN", make_env("DQN"), replay_buffer_kwargs={"gamma": 0.9}, **kwargs)


def test_second_learn_call_adds_no_termination(make_env, make_model):
    kwargs = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    model = make_model("DQN", make_env("DQN"), gamma=1, **kwargs).learn(64)
    with pytest.warns(UserWarning, match="will be truncated"):
        model.learn(64)
    assert not model.replay_buffer.dones.any()


def test_n_step_return_does_not_span_reset_between_learn_calls(make_env, make_model):
    buffer = make_model("DQN", make_env("DQN"), gamma=0.5, n_steps=3).learn(20).learn(20).replay_buffer
    assert buffer._get_samples(np.array([7, 8, 9, 10])).discounts.ravel().tolist() == [0.125, 0.25, 0.5, 0.125]

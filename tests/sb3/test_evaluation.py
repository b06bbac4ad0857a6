import gymnasium
import numpy as np
import pandas as pd
import pytest
import stable_baselines3
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward
from stable_baselines3.common.callbacks import StopTrainingOnRewardThreshold
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rewardrate.errors import InputError
from rewardrate.sb3 import DQN, RateEvalCallback, evaluate_rate
from rewardrate.sb3.evaluation import _estimate_rate


def test_rate_interval_matches_worked_example():
    # Twenty batches with alternating means 0 and 2: their variance is 20/19, so se = 1/√19, and t(19) = 2.093.
    estimate = _estimate_rate(np.repeat([0.0, 2.0] * 10, 2)[:, None], np.ones((40, 1)))
    assert (estimate.rate, estimate.se) == pytest.approx((1, 19**-0.5))
    assert estimate.interval == pytest.approx((1 - 0.48017, 1 + 0.48017), abs=1e-5)


@pytest.mark.parametrize("env_count", [1, 3, 32])
def test_rate_interval_has_nominal_coverage_for_correlated_rewards(env_count):
    # Rewards of 0 or 1 that persist for 20 steps on average.
    flips = np.random.default_rng(0).random((400, 9000 // env_count, env_count)) < 0.05
    flips[:, 0] = np.random.default_rng(1).random((400, env_count)) < 0.5
    intervals = [_estimate_rate(run, np.ones_like(run)).interval for run in flips.cumsum(axis=1) % 2.0]
    assert np.mean([low < 0.5 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.035)  # 3 se


def test_evaluate_rate_averages_raw_rewards_after_burn_in(make_env, make_model):
    env = make_env("DQN", env_count=3, shift=100, time_limit=7)
    estimate = evaluate_rate(make_model("DQN", make_env("DQN")), VecNormalize(env), steps=302)
    rewards = np.array(env.get_attr("rewards"))
    assert rewards.shape == (3, 100)
    assert estimate.rate == pytest.approx(rewards[:, 10:].mean())


def test_evaluate_rate_is_reproducible_with_seed(make_env, make_model):
    model, env = make_model("TD3", make_env("TD3")), make_env("TD3", time_limit=3)
    assert (
        evaluate_rate(model, env, 40, seed=1) == evaluate_rate(model, env, 40, seed=1) != evaluate_rate(model, env, 40)
    )


def test_evaluate_rate_accepts_environment_id():
    model = DQN("MlpPolicy", "Acrobot-v1", buffer_size=10)
    assert str(evaluate_rate(model, "Acrobot-v1", 40)) == "-1 per step (95% interval -1 to -1)"


@pytest.mark.parametrize("wrapped", [False, True])
def test_evaluate_rate_normalizes_observations_as_in_training(wrapped, make_env, make_model, monkeypatch):
    train_env = VecNormalize(make_env("DQN"), norm_reward=False)
    train_env.obs_rms.mean[:], train_env.obs_rms.var[:] = 5, 1
    model = make_model("DQN", train_env)
    observations = []
    monkeypatch.setattr(
        model, "predict", lambda observation, *_: (observations.append(observation) or np.ones(2, int), None)
    )
    env = VecNormalize(make_env("DQN")) if wrapped else make_env("DQN")
    evaluate_rate(model, env, 100)
    assert observations[-1] == pytest.approx(1 - 5)
    assert not wrapped or env.training


def test_callback_evaluates_on_schedule_and_saves_best_model(make_env, make_model, tmp_path):
    model = make_model("DQN", make_env("DQN", env_count=3), learning_rate=0.01)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    callback = RateEvalCallback(make_env("DQN"), 40, every=100, seed=0, best_model_save_path=tmp_path / "best")
    model.learn(300, callback)
    model.logger.close()
    steps, estimates = zip(*callback.history, strict=True)
    assert steps == (102, 201, 300)
    log = pd.read_csv(tmp_path / "progress.csv")
    assert log["eval/reward_rate_low"].tolist() == pytest.approx([estimate.interval[0] for estimate in estimates])
    best = DQN.load(tmp_path / "best" / "best_model")
    assert evaluate_rate(best, make_env("DQN"), 40, seed=0).rate == max(estimate.rate for estimate in estimates)


def test_callback_stops_at_threshold_and_does_not_change_learning(algorithm, make_env, make_model):
    stop_callback = StopTrainingOnRewardThreshold(99)
    callback = RateEvalCallback(make_env(algorithm, shift=100), 40, every=70, callback_after_eval=stop_callback)
    assert make_model(algorithm, make_env(algorithm)).learn(1000, callback).num_timesteps == 70
    evaluated_model = make_model(algorithm, make_env(algorithm)).learn(
        128, RateEvalCallback(make_env(algorithm), 40, every=70)
    )
    assert evaluated_model.reward_offset == make_model(algorithm, make_env(algorithm)).learn(128).reward_offset


def test_callback_rejects_training_environment():
    env = gymnasium.make("CartPole-v1")
    with pytest.raises(InputError, match="create a separate one"):
        DQN("MlpPolicy", env, buffer_size=10).learn(10, RateEvalCallback(env))


def test_evaluate_rate_rejects_too_few_steps(make_env, make_model):
    with pytest.raises(InputError, match=r"steps must be .* 40, not 10"):
        evaluate_rate(make_model("DQN", make_env("DQN")), make_env("DQN"), steps=10)


def test_run_shorter_than_mixing_time_has_no_interval():
    ramp = np.arange(400.0)[:, None]
    estimate = _estimate_rate(ramp, np.ones_like(ramp))
    assert estimate.interval == (-np.inf, np.inf)
    assert str(estimate) == "199.5 per step (the run is too short for an interval; increase steps)"


def test_rate_excludes_normalize_reward_and_outer_wrappers(make_env, make_model):
    base_envs = make_env("DQN", shift=100, terminates=True).envs
    env = DummyVecEnv([lambda base=base: ClipReward(NormalizeReward(base, gamma=0.9), -1, 1) for base in base_envs])
    model = make_model("DQN", env, centering=None).learn(64)
    assert model.reward_rate == pytest.approx(np.mean([base.rewards for base in base_envs]))
    rate = evaluate_rate(model, env, 100).rate
    assert rate == pytest.approx(np.mean([base.rewards[-45:] for base in base_envs]))
    with pytest.raises(InputError, match=r"NormalizeReward divides.*remove the wrapper"):
        make_model("PPO", env)


def test_evaluate_rate_uses_training_statistics_of_normalize_observation(make_env, make_model, monkeypatch, tmp_path):
    train_env, eval_env = (NormalizeObservation(base) for base in make_env("DQN").envs)
    train_env.obs_rms.mean[:] = 5
    model, observations = make_model("DQN", train_env), []
    monkeypatch.setattr(model, "predict", lambda observation, *_: (observations.append(observation) or [1], None))
    original_statistics = eval_env.obs_rms
    evaluate_rate(model, eval_env, 40)
    assert observations[-1] == pytest.approx(1 - 5)
    assert eval_env.obs_rms is original_statistics
    with pytest.raises(InputError, match="apply that wrapper"):
        evaluate_rate(model, eval_env.env, 40)
    with pytest.raises(InputError, match="use VecNormalize"):
        model.learn(10, RateEvalCallback(eval_env, best_model_save_path=tmp_path))


def test_callback_saves_normalization_of_best_model(make_env, make_model, tmp_path):
    callback = RateEvalCallback(make_env("TD3"), 40, every=40, seed=0, best_model_save_path=tmp_path)
    model = make_model("TD3", VecNormalize(make_env("TD3"), norm_reward=False)).learn(120, callback)
    env = VecNormalize.load(tmp_path / "best_vecnormalize.pkl", make_env("TD3"))
    assert evaluate_rate(type(model).load(tmp_path / "best_model"), env, 40, seed=0).rate == callback.best_mean_reward

    make_model("TD3", make_env("TD3")).learn(40, RateEvalCallback(env, 40, every=40, best_model_save_path=tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["best_model.zip"]


class InfoMaskEnv(gymnasium.Env):
    """A cycle whose only allowed action equals the state and pays 1. A masked action pays 10."""

    observation_space = action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {"action_mask": np.int8([1, 0, 0, 0])}

    def step(self, action):
        reward, self.state = 1 if action == self.state else 10, self.state + 1
        return self.state, reward, self.state == 3, False, {"action_mask": np.int8(np.arange(4) == self.state)}


class MethodMaskEnv(InfoMaskEnv):
    def step(self, action):
        return *super().step(action)[:4], {}

    def action_masks(self):
        return np.arange(4) == self.state


class MaskableModel(stable_baselines3.DQN):
    """Has the `predict` signature of sb3-contrib's MaskablePPO, and selects the first allowed action."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False, action_masks=None):
        return np.argmax(action_masks, axis=1), state


@pytest.mark.parametrize("env_class", [InfoMaskEnv, MethodMaskEnv])
def test_evaluate_rate_passes_action_masks(env_class):
    model = MaskableModel("MlpPolicy", env_class(), buffer_size=1)
    assert evaluate_rate(model, DummyVecEnv([env_class] * 2), 80).rate == 1

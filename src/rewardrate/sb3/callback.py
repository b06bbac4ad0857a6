"""Periodic evaluation of the reward rate during training."""

import math
from pathlib import Path

from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.callbacks import BaseCallback, EventCallback
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from rewardrate.common.parameters import Count, validate_parameter
from rewardrate.errors import InputError
from rewardrate.sb3.environments import has_wrapper
from rewardrate.sb3.evaluation import RateEstimate, evaluate_rate, to_vec_env, validate_steps


class RateEvalCallback(EventCallback):
    """Call `evaluate_rate` during training, and log it as `eval/reward_rate` with `_low` and `_high`.

    Args:
        eval_env: An environment other than the one trained on.
        steps: The number of steps per evaluation.
        every: Training steps between evaluations, counted over all the training environments.
        deterministic: Whether the policy acts without exploring.
        seed: If given, every evaluation starts from it, so that they differ only by the policy.
        best_model_save_path: The directory in which to save the model with the highest rate, as best_model.zip.
            The training environment's `VecNormalize`, if any, is saved with it as best_vecnormalize.pkl.
        callback_after_eval: Called after each evaluation, such as `StopTrainingOnRewardThreshold`.

    Attributes:
        history: The training step and the `RateEstimate` of each evaluation.
        best_mean_reward: The highest rate so far, under the name that Stable-Baselines3's stopping callbacks read.
    """

    def __init__(
        self,
        eval_env: GymEnv | str,
        steps: int = 10_000,
        every: int = 10_000,
        *,
        deterministic: bool = True,
        seed: int | None = None,
        best_model_save_path: str | Path | None = None,
        callback_after_eval: BaseCallback | None = None,
    ) -> None:
        super().__init__(callback_after_eval)
        self.eval_env = to_vec_env(eval_env)
        self.steps = validate_steps(steps, self.eval_env)
        self.every = validate_parameter("every", every, Count)
        self.deterministic = deterministic
        self.seed = seed
        self.best_model_save_path = best_model_save_path
        self.history: list[tuple[int, RateEstimate]] = []
        self.best_mean_reward = -math.inf

    def _init_callback(self) -> None:
        if _get_env_ids(self.eval_env) & _get_env_ids(self.training_env):
            raise InputError(
                "eval_env is the training environment, which evaluation would reset; create a separate one"
            )
        if self.best_model_save_path is not None:
            if has_wrapper(self.training_env, NormalizeObservation):
                raise InputError(
                    "best_model_save_path cannot save the statistics of NormalizeObservation, which the saved model "
                    "would need; use VecNormalize(env, norm_reward=False) instead of that wrapper"
                )
            Path(self.best_model_save_path).mkdir(parents=True, exist_ok=True)

    def _on_step(self) -> bool:
        if self.num_timesteps % self.every >= self.model.n_envs:  # this step reached no multiple of `every`
            return True
        estimate = evaluate_rate(
            self.model, self.eval_env, self.steps, deterministic=self.deterministic, seed=self.seed
        )
        self.history.append((self.num_timesteps, estimate))
        self._log_estimate(estimate)
        if estimate.rate > self.best_mean_reward:
            self.best_mean_reward = estimate.rate
            if self.best_model_save_path is not None:
                self._save_model(Path(self.best_model_save_path))
        return self._on_event()

    def _save_model(self, directory: Path) -> None:
        self.model.save(directory / "best_model.zip")
        normalizer, normalizer_path = self.model.get_vec_normalize_env(), directory / "best_vecnormalize.pkl"
        if normalizer is None:
            normalizer_path.unlink(missing_ok=True)  # it belongs to the model that was just overwritten
        else:
            normalizer.save(str(normalizer_path))

    def _log_estimate(self, estimate: RateEstimate) -> None:
        self.logger.record("eval/reward_rate", estimate.rate)
        self.logger.record("eval/reward_rate_low", estimate.interval[0])
        self.logger.record("eval/reward_rate_high", estimate.interval[1])
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)


def _get_env_ids(envs: VecEnv) -> set[int]:
    """Return the `id` of each object that holds an environment's state."""
    base_env = envs.unwrapped
    return {id(env.unwrapped) for env in base_env.envs} if isinstance(base_env, DummyVecEnv) else {id(base_env)}

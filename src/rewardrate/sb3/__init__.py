"""Stable-Baselines3's DQN, PPO, SAC and TD3 with reward centering, and evaluation by reward per step."""

from importlib.util import find_spec

if find_spec("stable_baselines3") is None:
    raise ModuleNotFoundError(
        "rewardrate.sb3 needs Stable-Baselines3; install it with: pip install 'stable-baselines3>=2.9,<3'",
        name="stable_baselines3",
    )

from rewardrate.sb3.callback import RateEvalCallback
from rewardrate.sb3.evaluation import RateEstimate, evaluate_rate
from rewardrate.sb3.off_policy import DQN, SAC, TD3
from rewardrate.sb3.on_policy import PPO

__all__ = ["DQN", "PPO", "SAC", "TD3", "RateEstimate", "RateEvalCallback", "evaluate_rate"]

"""Trains SAC or PPO on Pendulum in one library, and prints its CPU time and return as JSON. `deep_speed.py` runs it.

    python bench/deep_trainers.py LIBRARY ALGORITHM

Each `prepare_` function does the compiling, and returns two functions: one trains, and the other converts its result
to the deterministic policy.
"""

import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from deep_common import (
    EPISODE_STEPS,
    HIDDEN,
    LEARNING_RATE,
    MAX_TORQUE,
    PEER_ENV_COUNT,
    SETTINGS,
    compute_pendulum_return,
)

RLTOOLS_HEADER = """
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
template <typename T, typename TI>
using ENVIRONMENT_FACTORY = rl_tools::rl::environments::Pendulum<rl_tools::rl::environments::pendulum::Specification<
    T, TI, rl_tools::rl::environments::pendulum::DefaultParameters<T>>>;
"""


def read_cpu_seconds():
    """Return the CPU time of this process and of its finished children, such as a C++ compiler."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def prepare_rewardrate(algorithm, steps, gamma, through_gymnasium=False, **parameters):
    """The agent keeps its default γ = 1, which costs at least as much as the peers' `gamma`."""
    import rewardrate as rr

    agent = rr.agents.load(algorithm, alpha=LEARNING_RATE, hidden=(HIDDEN, HIDDEN), activation="relu", **parameters)
    task = "gym:Pendulum-v1" if through_gymnasium else rr.tasks.ContinuousPendulum(reset_every=EPISODE_STEPS)
    rr.run(task, agent, steps=EPISODE_STEPS, runs=1, workers=1)
    return lambda: rr.run(task, agent, steps=steps, runs=1, workers=1), rr.freeze


def prepare_rewardrate_gymnasium(algorithm, **settings):
    return prepare_rewardrate(algorithm, through_gymnasium=True, **settings)


def prepare_sb3(algorithm, steps, gamma, batch, warmup=None, rollout=None, epochs=None):
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    network = {"net_arch": [HIDDEN, HIDDEN], "activation_fn": torch.nn.ReLU}
    options = {"learning_rate": LEARNING_RATE, "batch_size": batch, "gamma": gamma, "policy_kwargs": network, "seed": 0}
    if algorithm == "sac":
        model = stable_baselines3.SAC("MlpPolicy", "Pendulum-v1", learning_starts=warmup, buffer_size=steps, **options)
    else:
        env, options["n_steps"] = make_vec_env("Pendulum-v1", PEER_ENV_COUNT), rollout // PEER_ENV_COUNT
        model = stable_baselines3.PPO("MlpPolicy", env, n_epochs=epochs, **options)
    return lambda: model.learn(steps), lambda trained: lambda state: trained.predict(state, deterministic=True)[0]


def prepare_ajax(algorithm, steps, gamma, batch, warmup=None, rollout=None, epochs=None):
    """Ajax compiles inside `train`, so `COMPILATION_TIMER` receives the events that JAX reports."""
    os.environ["AJAX_NO_COMPILE_CACHE"] = "1"
    import ajax
    import jax

    options = {"gamma": gamma}
    for network in ("actor", "critic"):
        options |= {f"{network}_architecture": (str(HIDDEN), "relu") * 2, f"{network}_learning_rate": LEARNING_RATE}
    if algorithm == "sac":
        options |= dict.fromkeys(("learning_starts", "policy_update_start", "alpha_update_start"), warmup)
        model = ajax.SAC(
            "Pendulum-v1", alpha_learning_rate=LEARNING_RATE, batch_size=batch, buffer_size=steps, **options
        )
    else:
        options |= {"n_envs": PEER_ENV_COUNT, "n_steps": rollout // PEER_ENV_COUNT, "num_minibatches": rollout // batch}
        model = ajax.PPO("Pendulum-v1", n_epochs=epochs, log_std_init=math.log(1 / MAX_TORQUE), **options)
    jax.monitoring.register_scalar_listener(lambda event, *_, **__: COMPILATION_TIMER.record_event(event, 1))
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: COMPILATION_TIMER.record_event(event, -1)
    )

    def create_policy(trained):
        actor = trained[0].actor_state
        weights = jax.tree.map(lambda array: array[0], actor.params)
        compute_mean = jax.jit(lambda state: actor.apply_fn(weights, state[None]).mean()[0])
        return lambda state: MAX_TORQUE * np.asarray(compute_mean(state))

    return lambda: jax.block_until_ready(model.train(seed=0, n_timesteps=steps, logging_config=None)), create_policy


def prepare_rltools(algorithm, steps, gamma, batch, warmup=None, rollout=None, epochs=None):
    import rltools

    options = {"GAMMA": gamma, "OPTIMIZER_ALPHA": LEARNING_RATE, "EPISODE_STEP_LIMIT": EPISODE_STEPS}
    options |= {"ACTOR_HIDDEN_DIM": HIDDEN, "CRITIC_HIDDEN_DIM": HIDDEN, "enable_evaluation": False}
    if algorithm == "sac":
        options |= {
            "STEP_LIMIT": steps,
            "ACTOR_BATCH_SIZE": batch,
            "CRITIC_BATCH_SIZE": batch,
            "N_WARMUP_STEPS": warmup,
        }
    else:
        options |= {
            "TOTAL_STEP_LIMIT": steps,
            "BATCH_SIZE": batch,
            "N_EPOCHS": epochs,
            "N_ENVIRONMENTS": PEER_ENV_COUNT,
        }
        options["ON_POLICY_RUNNER_STEPS_PER_ENV"] = rollout // PEER_ENV_COUNT
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "environment.h").write_text(RLTOOLS_HEADER)
        environment = {"path": directory, "action_dim": 1, "observation_dim": 3}
        module = getattr(rltools, algorithm.upper())(environment, force_recompile=True, **options)

    def train_agent():
        loop = module.State(0)
        while not loop.step():
            pass
        return loop

    return train_agent, lambda loop: lambda state: MAX_TORQUE * loop.action(state).clip(-1, 1)


class CompilationTimer:
    """Sums the CPU time inside JAX's compilation events, which may nest."""

    def __init__(self):
        self.depth, self.seconds = 0, 0.0

    def record_event(self, event, depth_change):
        if event.startswith("/jax/core/compile/"):
            was_compiling, self.depth = self.depth > 0, self.depth + depth_change
            self.seconds += (was_compiling - (self.depth > 0)) * read_cpu_seconds()


COMPILATION_TIMER = CompilationTimer()
LIBRARIES = {
    "rewardrate": prepare_rewardrate,
    "rewardrate-gymnasium": prepare_rewardrate_gymnasium,
    "ajax": prepare_ajax,
    "rltools": prepare_rltools,
    "sb3": prepare_sb3,
}


def measure_training(library, algorithm):
    settings, start_time = SETTINGS[algorithm], read_cpu_seconds()
    train_agent, create_policy = LIBRARIES[library](algorithm, **settings)
    prepared_time = read_cpu_seconds()
    trained = train_agent()
    end_time = read_cpu_seconds()
    training_seconds = end_time - prepared_time - COMPILATION_TIMER.seconds
    return {
        "steps_per_second": settings["steps"] / training_seconds,
        "startup_seconds": end_time - start_time - training_seconds,
        "return": compute_pendulum_return(create_policy(trained)),
    }


if __name__ == "__main__":
    print(json.dumps(measure_training(*sys.argv[1:])), flush=True)

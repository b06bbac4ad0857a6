"""The settings and the scoring that the deep agents' benchmarks share. Peers import it, so it needs only Gymnasium."""

import gymnasium

HIDDEN, LEARNING_RATE = 64, 1e-3
SAC = {"steps": 10_000, "batch": 100, "warmup": 100, "gamma": 0.99}
PPO = {"steps": 73 * 4096, "rollout": 4096, "batch": 256, "epochs": 2, "gamma": 0.9}
SETTINGS = {"sac": SAC, "ppo": PPO}
PEER_ENV_COUNT = 4  # the peers' PPO splits a rollout among this many environments
EPISODE_STEPS, MAX_TORQUE = 200, 2.0
EVALUATION_SEEDS = range(1000, 1050)


def compute_pendulum_return(policy):
    """Return the mean return of a deterministic `policy` on Pendulum-v1, from a fixed set of start states."""
    env, total_reward = gymnasium.make("Pendulum-v1"), 0.0
    for seed in EVALUATION_SEEDS:
        observation = env.reset(seed=seed)[0]
        for _ in range(EPISODE_STEPS):
            observation, reward, *_ = env.step(policy(observation))
            total_reward += float(reward)
    return total_reward / len(EVALUATION_SEEDS)

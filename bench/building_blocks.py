"""Time users' True Online Sarsa and Double DQN against the built-in agents: python bench/building_blocks.py

The users' agents, from examples/, are bounds-checked. The target is 1.5 times the built-in's time a step.
"""

import runpy
from functools import partial
from pathlib import Path

from helpers import measure_seconds

import rewardrate as rr

EXAMPLES = Path(__file__).parents[1] / "examples"
SARSA_STEPS = {"access-control": 5_000_000, "catcher": 1_000_000, "puck-world": 400_000}
DQN_STEPS = {"pendulum": 100_000, "catch": 100_000, "access-control": 100_000}
SHORT_STEPS, RUN_COUNT, REPEAT_COUNT = 1000, 4, 3


def measure_step_nanoseconds(task, agent, long_steps):
    """Return the CPU time of one more step, which excludes compiling, solving and fingerprinting."""
    run_agent = partial(rr.run, task, agent, runs=RUN_COUNT, workers=1)
    short_run, long_run = (
        measure_seconds(partial(run_agent, steps=steps), REPEAT_COUNT) for steps in (SHORT_STEPS, long_steps)
    )
    return 1e9 * (long_run - short_run) / ((long_steps - SHORT_STEPS) * RUN_COUNT)


def compare_agents(user_agent, built_in_agent, steps_by_task):
    print(f"{type(user_agent).__name__}\n{'CPU ns per step':16}{'built-in':>10}{'example':>10}{'ratio':>8}")
    for task, steps in steps_by_task.items():
        built_in, example = (measure_step_nanoseconds(task, agent, steps) for agent in (built_in_agent, user_agent))
        print(f"{task:16}{built_in:10.1f}{example:10.1f}{example / built_in:8.2f}", flush=True)


if __name__ == "__main__":
    sarsa = runpy.run_path(str(EXAMPLES / "true_online_sarsa.py"))["MyTrueOnlineSarsa"]()
    compare_agents(sarsa, rr.agents.TrueOnlineSarsa(**sarsa.params), SARSA_STEPS)
    double_dqn = runpy.run_path(str(EXAMPLES / "double_dqn.py"))["DoubleDQN"]()
    compare_agents(double_dqn, rr.DQN(gamma=1, eta=1), DQN_STEPS)

"""The speed of options, planning, the baselines and log replay, on a small and a large task.

python bench/options_and_planning.py [--states 10000]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from helpers import measure_seconds, sample_outcomes

import rewardrate as rr
from rewardrate import agents
from rewardrate.experiments.config.trial import RunConfig, Trial
from rewardrate.experiments.execution.task_instance import TaskInstance
from rewardrate.experiments.execution.trial_runner import TrialRunner
from rewardrate.mdp.options import Option
from rewardrate.tasks.replay import Replay

N_ACTIONS, SUCCESSOR_COUNT, SMALL_N_STATES = 4, 10, 50
STEPS, LOG_ROW_COUNT = 10**6, 10**6
TILE_CODING_AGENTS = "differential-q", "r-learning", "differential-actor-critic"
REPEAT_OPTIONS = [Option(f"repeat {action}", lambda state, action=action: action, stop=0.25) for action in range(2)]
AGENTS = {
    "differential-q": rr.DifferentialQ(),
    "differential-q, centered": rr.DifferentialQ(centered=True),
    "r-learning": agents.RLearning(),
    "relative-q": agents.RelativeQ(),
    "differential-actor-critic": agents.DifferentialActorCritic(),
    "differential-q-planning": agents.DifferentialQPlanning(),
    "differential-td-planning": agents.DifferentialTDPlanning(),
    "differential-dyna-q (11 updates)": agents.DifferentialDynaQ(),
    "inter-option-q": agents.InterOptionQ(options=REPEAT_OPTIONS),
    "intra-option-q": agents.IntraOptionQ(options=REPEAT_OPTIONS),
}


def build_random_model(n_states, has_durations=False):
    rng = np.random.default_rng(0)
    columns = sample_outcomes(rng, n_states, N_ACTIONS, SUCCESSOR_COUNT)
    duration = rng.uniform(1, 9, len(columns["state"])) if has_durations else None
    return rr.MDP.from_outcomes(*columns.values(), states=range(n_states), actions=range(N_ACTIONS), duration=duration)


def build_random_log(n_states):
    rng = np.random.default_rng(0)
    states, actions = rng.integers(n_states, size=LOG_ROW_COUNT + 1), rng.integers(N_ACTIONS, size=LOG_ROW_COUNT)
    rewards = rng.random(LOG_ROW_COUNT)
    return pd.DataFrame({"state": states[:-1], "action": actions, "next_state": states[1:], "reward": rewards})


def measure_speed(task, agent):
    """Return, as text, the loop's millions of steps per second and the seconds of a complete `rr.run`."""
    trial = Trial(rr.tasks.load(task), agent, RunConfig(steps=STEPS, measure="none"))
    task_instance = TaskInstance(trial.task)
    runner = TrialRunner(trial, task_instance)
    one_step_runner = TrialRunner(replace(trial, config=trial.config.replace(steps=1)), task_instance)
    one_step_runner.run_batch([0])  # compiles
    batch_seconds = measure_seconds(lambda: runner.run_batch([0]))
    loop_seconds = batch_seconds - measure_seconds(lambda: one_step_runner.run_batch([0]))
    total_seconds = measure_seconds(lambda: rr.run(task, agent, steps=STEPS, runs=1, measure="none", progress=False))
    return f"{STEPS / loop_seconds / 1e6:.3g} | {total_seconds:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=10_000)
    state_counts = SMALL_N_STATES, parser.parse_args().states
    models = [build_random_model(n_states) for n_states in state_counts]
    duration_models = [build_random_model(n_states, has_durations=True) for n_states in state_counts]
    log_task = Replay(build_random_log(SMALL_N_STATES))
    cases = [(name, agent, models) for name, agent in AGENTS.items()]
    cases.append(("differential-q, durations", rr.DifferentialQ(), duration_models))
    cases.append((f"differential-q, a log of {SMALL_N_STATES} states", rr.DifferentialQ(), [log_task]))
    cases += [(f"{name}, puck-world", AGENTS[name], ["puck-world"]) for name in TILE_CODING_AGENTS]
    rr.run(models[0], "differential-q", steps=1, runs=1)  # imports the solver
    for name, agent, tasks in cases:
        print(name, *(measure_speed(task, agent) for task in tasks), sep=" | ", flush=True)


if __name__ == "__main__":
    main()

"""Known models, and logs simulated from them, for bench/logs.py."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numba
import numpy as np
from helpers import sample_outcomes

import rewardrate as rr
from rewardrate.mdp import Log

EXAMPLES = Path(__file__).parents[1] / "examples"


@dataclass(frozen=True)
class Case:
    """A family of logs.

    `options` are keyword arguments of `simulate_log`. `policy` is given to `evaluate_log`; None means the optimum.
    Logs for which `shows_rare_event` is False are skipped, because no method can infer the event's cost from them.
    """

    name: str
    mdp: rr.MDP
    row_count: int
    options: dict = field(default_factory=dict)
    policy: dict | None = None
    shows_rare_event: Callable[[Log], bool] = lambda _: True


@numba.njit
def _sample_trajectory(pair_start, outcome_start, next_state, probability, start_state, row_count, period, seed):
    """Return the outcome indices of uniformly random actions, resetting to `start_state` every `period` rows."""
    sample_uniform = np.random.random
    np.random.seed(seed)  # noqa: NPY002 (Numba's own generator)
    outcomes, state = np.empty(row_count, np.int64), start_state
    for row in range(row_count):
        state = state if row % period else start_state
        pair = pair_start[state] + int(sample_uniform() * (pair_start[state + 1] - pair_start[state]))
        outcome, remainder = outcome_start[pair], sample_uniform()
        while remainder > probability[outcome] and outcome + 1 < outcome_start[pair + 1]:
            remainder -= probability[outcome]
            outcome += 1
        outcomes[row], state = outcome, next_state[outcome]
    return outcomes


def simulate_log(mdp, row_count, seed, noise_std=0.0, restart_period=None):
    model_arrays = mdp.pair_start, mdp.outcome_start, mdp.next_state, mdp.probability
    outcome = _sample_trajectory(*model_arrays, int(mdp.start.argmax()), row_count, restart_period or row_count, seed)
    pair = np.repeat(np.arange(mdp.n_pairs), np.diff(mdp.outcome_start))[outcome]
    rng = np.random.default_rng(seed)
    reward = mdp.reward[outcome] + noise_std * rng.normal(size=row_count)
    duration = None if mdp.duration is None else mdp.duration[outcome] * rng.exponential(size=row_count)
    transitions = mdp.pair_state[pair], mdp.pair_action[pair], mdp.next_state[outcome]
    return Log(mdp.states, mdp.actions, *transitions, reward, duration, mdp.objective)


def build_random_model(n_states, n_actions, successor_count):
    columns = sample_outcomes(np.random.default_rng(0), n_states, n_actions, successor_count)
    return rr.MDP.from_outcomes(*columns.values(), states=range(n_states), actions=range(n_actions))


def build_tied_model(n_states, n_actions):
    """Return a model in which every policy has rate 0: the worst case for selection bias."""
    mdp = build_random_model(n_states, n_actions, 5)
    return replace(mdp, reward=np.zeros_like(mdp.reward))


def build_rare_loss_model():
    """Return a model whose two actions differ slightly in the probability of a large cost."""

    def list_outcomes(_, loss_probability):
        return [(loss_probability, 0, 500), (1 - loss_probability, 0, 1)]

    return rr.explore(list_outcomes, 0, [0.004, 0.005], objective="cost")


def build_irreversible_model():
    """Return a model whose first step enters one of two absorbing states, with rates 1 and 0."""

    def list_outcomes(state, action):
        if state != "start":
            return [(1, state, state)] * (action == "a")
        probability = {"a": 0.5, "b": 0.52, "c": 0.48, "d": 0.5}[action]
        return [(probability, 1, 0), (1 - probability, 0, 0)]

    return rr.explore(list_outcomes, "start", "abcd")


def build_queue_model():
    """Return a queue with 30 lengths that mixes slowly, so that long queues are rarely logged."""

    def list_outcomes(length, action):
        service, price = {"slow": (0.3, 0), "fast": (0.4, 6)}[action]
        transitions = (0.33, min(length + 1, 29)), (service, max(length - 1, 0)), (0.67 - service, length)
        return [(probability, next_length, length + price) for probability, next_length in transitions]

    return rr.explore(list_outcomes, 0, ["slow", "fast"], objective="cost")


def build_rare_cost_model():
    """Return a model in which the worse action costs nothing except in one step of 500."""
    outcomes = {"inspect": [(1, 0, 1)], "skip": [(0.998, 0, 0), (0.002, 0, 1000)]}
    return rr.explore(lambda _, action: outcomes[action], 0, list(outcomes), objective="cost")


def build_rare_failure_model():
    """Return a model in which most logs show the failure only under the action `cheap`."""
    outcomes = {
        ("up", "cheap"): [(0.998, "up", 1), (0.002, "down", 1)],
        ("up", "safe"): [(0.9998, "up", 2), (0.0002, "down", 2)],
        ("down", "fix"): [(1, "up", 1500)],
    }
    return rr.explore(lambda *pair: outcomes.get(pair, []), "up", ["cheap", "safe", "fix"], objective="cost")


def build_regime_model():
    """Return a model that switches between two cost levels once in 500 steps, under either action."""

    def list_outcomes(level, surcharge):
        return [(0.998, level, level + surcharge), (0.002, 6 - level, level + surcharge)]

    return rr.explore(list_outcomes, 1, [0, 0.3], objective="cost")


def build_river_model():
    """Return a chain of 6 states whose large reward is at the rarely visited upstream end."""

    def list_outcomes(position, action):
        downstream, upstream = max(position - 1, 0), min(position + 1, 5)
        if action == "drift":
            return [(1, downstream, 0.05 * (position == 0))]
        reward = float(position == 5)
        return [(0.4, upstream, reward), (0.5, position, reward), (0.1, downstream, reward)]

    return rr.explore(list_outcomes, 0, ["drift", "swim"])


def build_wear_model():
    """Return a machine with 12 wear levels, whose failure probability grows exponentially with the level."""

    def list_outcomes(level, action):
        if action == "service":
            return [(0.7, max(level - 1, 0), 20), (0.3, level, 20)]
        failure, wear = 0.001 * 1.5**level, {"gentle": 0.3, "hard": 0.6}[action]
        cost = level + 6 * (action == "gentle")
        return [(failure, 0, 800), (wear, min(level + 1, 11), cost), (1 - failure - wear, level, cost)]

    return rr.explore(list_outcomes, 0, ["gentle", "hard", "service"], objective="cost")


def build_route_model():
    """Return a hub with 8 nearly tied routes, whose random delays occur after the choice."""

    def list_outcomes(state, route):
        if state == "hub":
            return [(1, route, 0)]
        return [(0.5, "hub", 1 + 0.02 * state), (0.45, state, 2), (0.05, state, 20)] * (route == 0)

    return rr.explore(list_outcomes, "hub", range(8), objective="cost")


def build_heavy_tail_model():
    """Return a random model with 5 states whose costs have a Pareto-like tail: 3 ** k with probability ∝ 5 ** −k."""
    rng = np.random.default_rng(1)
    transitions, scales = rng.dirichlet(np.ones(5), (5, 3)), rng.uniform(1, 2, (5, 3))
    tail = 0.2 ** np.arange(6) / (0.2 ** np.arange(6)).sum()

    def list_outcomes(state, action):
        return [
            (transitions[state, action, next_state] * tail[power], next_state, scales[state, action] * 3**power)
            for next_state, power in np.ndindex(5, 6)
        ]

    return rr.explore(list_outcomes, 0, range(3), objective="cost")


def build_grid_model():
    """Return a slippery 6 × 6 grid with a reward in the far corner, which resets the position."""

    def list_outcomes(cell, intended_move):
        if cell == (5, 5):
            return [(1, (0, 0), 10)]
        return [
            (0.7 if move == intended_move else 0.1, tuple(np.clip(np.add(cell, move), 0, 5).tolist()), 0)
            for move in moves
        ]

    moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    return rr.explore(list_outcomes, (0, 0), moves)


def has_two_states(log):
    return np.ptp(log.state) > 0


def generate_tuning_cases():
    """Yield the cases on which the method and its constants were chosen."""
    yield Case("random 10 × 3", build_random_model(10, 3, 4), 500, {"noise_std": 1})
    yield Case("random 10 × 3", build_random_model(10, 3, 4), 20_000, {"noise_std": 1})
    yield Case("random 100 × 4", build_random_model(100, 4, 8), 10_000, {"noise_std": 1})
    yield Case("tied 1 × 30", build_tied_model(1, 30), 3_000, {"noise_std": 1})
    yield Case("tied 100 × 3", build_tied_model(100, 3), 20_000, {"noise_std": 1})
    yield Case("rare losses", build_rare_loss_model(), 3_000)
    yield Case("irreversible choice", build_irreversible_model(), 2_000, {"restart_period": 4})
    yield Case("machine", rr.read_mdp(EXAMPLES / "machine.csv"), 2_000)
    yield Case("pumps, with durations", rr.read_mdp(EXAMPLES / "pumps.csv"), 2_000)
    yield Case("access-control", rr.tasks.AccessControl().model, 20_000)
    yield Case("inventory", rr.tasks.Inventory().model, 50_000)
    yield Case("maintenance", rr.tasks.Maintenance().model, 20_000)
    yield Case("two-queues", rr.tasks.TwoQueues(places=4).model, 20_000)
    yield Case("slow queue", build_queue_model(), 10_000)
    yield Case("rare cost", build_rare_cost_model(), 1_000, {}, {0: "skip"}, lambda log: log.reward.min() == -1000)
    yield Case("rare failure", build_rare_failure_model(), 3_000, shows_rare_event=has_two_states)
    yield Case("rare regime switch", build_regime_model(), 1_000, shows_rare_event=has_two_states)


def generate_held_out_cases():
    """Yield the cases that were first run after the method and its constants were fixed."""
    yield Case("river", build_river_model(), 5_000)
    yield Case("wear", build_wear_model(), 4_000)
    yield Case("routes", build_route_model(), 3_000)
    yield Case("heavy tail", build_heavy_tail_model(), 1_500)
    yield Case("grid", build_grid_model(), 8_000)

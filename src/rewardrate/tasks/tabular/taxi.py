import itertools

import numpy as np

from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask, Outcomes, tabulate_mdp

GRID_SIZE = 5
SITES = (0, 0), (4, 0), (0, 4), (3, 4)
ABOARD = len(SITES)  # a passenger's location is a site index or ABOARD
WALLS = {(1, 0), (1, 1), (0, 3), (0, 4), (2, 3), (2, 4)}  # cells with a wall on their right
MOVES = {"north": (0, -1), "west": (-1, 0), "south": (0, 1), "east": (1, 0)}
PICK_UP, DROP_OFF = 4, 5
DELIVERY_REWARD, INVALID_ACTION_REWARD = 20, -10
# (x, y, passenger, goal) by state index
STATES = list(itertools.product(range(GRID_SIZE), range(GRID_SIZE), range(ABOARD + 1), range(len(SITES))))


class Taxi(FiniteTask):
    """Deliver successive passengers on a 5 × 5 grid: +20 per delivery, −10 per invalid pick-up or drop-off."""

    def declare(self) -> MDP:
        is_waiting = np.array([passenger != ABOARD for _, _, passenger, _ in STATES])
        states = [
            f"({x}, {y}), {'aboard' if passenger == ABOARD else f'at {passenger}'}, to {goal}"
            for x, y, passenger, goal in STATES
        ]
        return tabulate_mdp(states, (*MOVES, "pick up", "drop off"), _list_outcomes, is_waiting / is_waiting.sum())


def _encode_state(x: int, y: int, passenger: int, goal: int) -> int:
    return ((GRID_SIZE * x + y) * (ABOARD + 1) + passenger) * len(SITES) + goal


def _list_outcomes(state: int, action: int) -> Outcomes:
    x, y, passenger, goal = STATES[state]
    if action == PICK_UP and passenger != ABOARD and SITES[passenger] == (x, y):
        return [(1, _encode_state(x, y, ABOARD, goal), 0)]
    if action == DROP_OFF and passenger == ABOARD and SITES[goal] == (x, y):
        requests = list(itertools.product(range(len(SITES)), repeat=2))  # (passenger, goal)
        return [(1 / len(requests), _encode_state(x, y, *request), DELIVERY_REWARD) for request in requests]
    if action in (PICK_UP, DROP_OFF):
        return [(1, state, INVALID_ACTION_REWARD)]
    dx, dy = list(MOVES.values())[action]
    is_inside = 0 <= x + dx < GRID_SIZE and 0 <= y + dy < GRID_SIZE
    is_blocked = not is_inside or (dx != 0 and (min(x, x + dx), y) in WALLS)
    return [(1, state if is_blocked else _encode_state(x + dx, y + dy, passenger, goal), 0)]

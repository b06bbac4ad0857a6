from typing import Annotated

import numpy as np

from rewardrate.common.parameters import Bounds, Probability
from rewardrate.engine.spaces import OptionSpaces, Spaces
from rewardrate.engine.task import Simulator
from rewardrate.errors import InputError
from rewardrate.mdp.model import MDP
from rewardrate.mdp.options import Option
from rewardrate.tasks.finite import FiniteTask, Outcomes, tabulate_mdp

Cell = tuple[int, int]
Coordinate = Annotated[int, Bounds(1, 11)]

GRID = """\
#############
#aaaaa#bbbbb#
#aaaaa#bbbbb#
#aaaaaNbbbbb#
#aaaaa#bbbbb#
#aaaaa#bbbbb#
##W####bbbbb#
#ccccc###E###
#ccccc#ddddd#
#ccccc#ddddd#
#cccccSddddd#
#ccccc#ddddd#
#############"""
CELLS = {
    (row, column): symbol
    for row, line in enumerate(GRID.split())
    for column, symbol in enumerate(line)
    if symbol != "#"
}
ROOMS = {"a": ("north-west", "NW"), "b": ("north-east", "NE"), "c": ("south-west", "SW"), "d": ("south-east", "SE")}
HALLWAYS = {"N": "north", "E": "east", "S": "south", "W": "west"}
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
START = 1, 1


class FourRooms(FiniteTask):
    """A gridworld of four rooms with hallway options; entering the goal gives a reward of 1 and resets to the start.

    States are (row, column) cells, and the start is (1, 1). With probability `slip`, a move goes in one of the other
    three directions. A move into a wall leaves the state unchanged.
    """

    goal: tuple[Coordinate, Coordinate] = (9, 9)
    slip: Probability = 0.0

    def check_parameters(self) -> None:
        if self.goal not in CELLS or self.goal == START:
            raise InputError(
                f"goal={self.goal} is {'the start' if self.goal == START else 'a wall'}; choose another cell"
            )

    def declare(self) -> MDP:
        cells = [cell for cell in CELLS if cell != self.goal]
        state_by_cell = {cell: state for state, cell in enumerate(cells)} | {self.goal: cells.index(START)}

        def list_outcomes(state: int, action: int) -> Outcomes:
            for direction, move in enumerate(MOVES):
                next_cell = _apply_move(cells[state], move)
                probability = 1 - self.slip if direction == action else self.slip / 3
                yield probability, state_by_cell[next_cell], next_cell == self.goal

        return tabulate_mdp(cells, tuple(MOVES), list_outcomes, np.array([cell == START for cell in cells], float))

    def options(self) -> tuple[Option, ...]:
        """Return two options per room: a shortest path to each hallway, from the room or its other hallway.

        They also terminate at the start, so that an option whose path crosses the goal does not loop forever.
        """
        return tuple(
            Option(
                f"{name} room to {HALLWAYS[hallway]} hallway",
                self._find_shortest_path_policy(room + hallways, hallway),
                stop=[START],
            )
            for room, (name, hallways) in ROOMS.items()
            for hallway in hallways
        )

    def build(self) -> tuple[Simulator, Spaces]:
        simulator, spaces = super().build()
        return simulator, OptionSpaces(**vars(spaces), options=self.options())

    def _find_shortest_path_policy(self, symbols: str, hallway: str) -> dict[Cell, str]:
        """Return the first move toward `hallway` from each cell with one of `symbols`, by breadth-first search."""
        queue = [cell for cell, symbol in CELLS.items() if symbol == hallway]
        policy: dict[Cell, str] = {}
        for row, column in queue:
            for move, (row_offset, column_offset) in MOVES.items():
                cell = row - row_offset, column - column_offset
                if CELLS.get(cell, "#") in symbols and cell not in queue:
                    queue.append(cell)
                    policy[cell] = move
        return {cell: move for cell, move in policy.items() if cell != self.goal}


def _apply_move(cell: Cell, move: str) -> Cell:
    next_cell = cell[0] + MOVES[move][0], cell[1] + MOVES[move][1]
    return next_cell if next_cell in CELLS else cell

"""Move a paddle along the bottom row of a grid to catch falling balls."""

from typing import Final, Literal

import numpy as np

from rewardrate.engine.spaces import State
from rewardrate.engine.task import Task
from rewardrate.jit.random import Stream
from rewardrate.values.tile_coding import TileCoding

ROW_COUNT, COLUMN_COUNT = 10, 5
CELL_COUNT = ROW_COUNT * COLUMN_COUNT
NO_BALL = -1
SPAWN_PROBABILITY = 0.1  # of a new ball, per step
WIND_OFFSETS = 0, -1, 1  # columns per step: none, left, right
WIND_COUNT = len(WIND_OFFSETS)


class CatchBase(Task):
    """The dynamics of all Catch tasks. Actions are left, stay and right; the reward is +1 per catch and −1 per miss."""

    n_actions = 3
    n_inputs = CELL_COUNT

    def setup(self) -> None:
        self.low, self.high = np.zeros(self.n_inputs), np.ones(self.n_inputs)
        self.features: object = "raw"
        self.ball_columns = np.full(ROW_COUNT - 1, NO_BALL)  # one for each row above the paddle
        self.paddle_column = 0
        self.inputs = np.zeros(self.n_inputs)

    def start(self, rng: Stream) -> State:
        for row in range(ROW_COUNT - 1):
            self.ball_columns[row] = NO_BALL
        self.paddle_column, self.ball_columns[0] = COLUMN_COUNT // 2, rng.integers(COLUMN_COUNT)
        return self.get_observation()

    def step(self, state: State, action: int, rng: Stream) -> tuple[State, float]:
        self.paddle_column = min(max(self.paddle_column + action - 1, 0), COLUMN_COUNT - 1)
        landing_column = self.apply_wind(self.ball_columns[-1])
        for row in range(ROW_COUNT - 2, 0, -1):
            self.ball_columns[row] = self.apply_wind(self.ball_columns[row - 1])
        self.ball_columns[0] = rng.integers(COLUMN_COUNT) if rng.random() < SPAWN_PROBABILITY else NO_BALL
        self.advance_schedule(rng)
        observation = self.get_observation()
        return observation, 0.0 if landing_column == NO_BALL else 1.0 if landing_column == self.paddle_column else -1.0

    def apply_wind(self, column: int) -> int:
        return column

    def advance_schedule(self, rng: Stream) -> None:
        """Count one step toward the next change of a nonstationary variant."""

    def get_input_index(self, cell: int) -> int:
        """Return the index of a grid cell in the observation."""
        return cell

    def get_observation(self) -> State:
        return self.encode_grid()

    def encode_grid(self) -> State:
        for i in range(len(self.inputs)):
            self.inputs[i] = 0
        self.inputs[self.get_input_index(CELL_COUNT - COLUMN_COUNT + self.paddle_column)] = 1
        for row in range(ROW_COUNT - 1):
            if self.ball_columns[row] != NO_BALL:
                self.inputs[self.get_input_index(row * COLUMN_COUNT + self.ball_columns[row])] = 1
        return self.inputs


class Catch(CatchBase):
    """Catch balls that fall through a 10 × 5 grid; a new ball appears with probability 0.1 per step (chapter 5).

    With `observation="reals"` the state is the paddle's column and the lowest ball's column and row. With "bits" it is
    the 50 cells of the grid.
    """

    observation: Literal["reals", "bits"] = "reals"

    uses_coordinates: Final[bool] = True

    def setup(self) -> None:
        self.uses_coordinates = self.observation == "reals"  # type: ignore[misc]
        self.n_inputs = 3 if self.uses_coordinates else CELL_COUNT
        super().setup()
        if self.uses_coordinates:
            self.features = TileCoding(tilings=16, intervals=3, bias=True)

    def get_observation(self) -> State:
        if not self.uses_coordinates:
            return self.encode_grid()
        lowest_row = column = 0
        for row in range(ROW_COUNT - 1):
            if self.ball_columns[row] != NO_BALL:
                lowest_row, column = row, self.ball_columns[row]
        coordinates = self.paddle_column / COLUMN_COUNT, column / COLUMN_COUNT, lowest_row / ROW_COUNT
        self.inputs[0], self.inputs[1], self.inputs[2] = coordinates
        return self.inputs


class WindyCatch(CatchBase):
    """Catch with a wind that is resampled every 100,000 steps and observed as three more bits: none, left, right."""

    n_inputs = CELL_COUNT + WIND_COUNT
    change_interval = 100_000

    def setup(self) -> None:
        super().setup()
        self.wind_index, self.steps_until_change = 0, self.change_interval

    def apply_wind(self, column: int) -> int:
        return column if column == NO_BALL else (column + WIND_OFFSETS[self.wind_index]) % COLUMN_COUNT

    def advance_schedule(self, rng: Stream) -> None:
        self.steps_until_change -= 1
        if self.steps_until_change == 0:
            self.wind_index, self.steps_until_change = rng.integers(WIND_COUNT), self.change_interval

    def get_observation(self) -> State:
        inputs = self.encode_grid()
        inputs[CELL_COUNT + self.wind_index] = 1
        return inputs


class DancingCatch(CatchBase):
    """Catch in which two of the 50 observation bits are swapped every 10,000 steps."""

    change_interval = 10_000

    def setup(self) -> None:
        super().setup()
        self.steps_until_change = self.change_interval
        self.permutation = np.arange(CELL_COUNT)

    def get_input_index(self, cell: int) -> int:
        return int(self.permutation[cell])

    def advance_schedule(self, rng: Stream) -> None:
        self.steps_until_change -= 1
        if self.steps_until_change == 0:
            i, j = rng.integers(CELL_COUNT), rng.integers(CELL_COUNT)
            self.permutation[i], self.permutation[j] = self.permutation[j], self.permutation[i]
            self.steps_until_change = self.change_interval
